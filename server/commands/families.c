#include "server/commands/families.h"

#include "server/commands/data.h"

void register_data_commands(dispatcher *dispatcher) {
    static const command_family *const families[] = {
        &string_commands,
        &substring_commands,
        &counter_commands,
        &increx_commands,
        &comparison_commands,
        &lcs_commands,
        &bitmap_commands,
        &bitfield_commands,
        &hyperloglog_commands,
        &sorted_set_commands,
        &sorted_range_commands,
        &sorted_pop_commands,
        &sorted_combining_commands,
        &geo_member_commands,
        &geo_search_commands,
        &hash_commands,
        &hash_ttl_commands,
        &set_commands,
        &set_algebra_commands,
        &sort_commands,
        &object_commands,
        &blocking_sorted_set_commands,
        &list_end_commands,
        &list_commands,
        &blocking_list_commands,
        &stream_adding_commands,
        &stream_deleting_commands,
        &stream_range_commands,
        &stream_reading_commands,
        &stream_pending_commands,
        &xgroup_commands,
        &xinfo_commands,
        &key_commands,
        &ttl_commands,
        &select_commands,
        &database_commands,
        &module_commands,
        &lolwut_commands,
        &routing_commands,
    };
    for (size_t i = 0; i < COUNT_OF(families); i++) dispatcher_register(dispatcher, families[i], NULL);
}
