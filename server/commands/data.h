/* The families that register_data_commands registers, and helpers that their handlers share. */
#pragma once

#include "server/dispatch/call.h"

extern const command_family string_commands, substring_commands, counter_commands, lcs_commands;
extern const command_family comparison_commands, increx_commands, lolwut_commands, module_commands;
extern const command_family sorted_set_commands, sorted_range_commands, sorted_pop_commands, sorted_combining_commands;
extern const command_family bitmap_commands, bitfield_commands, hyperloglog_commands;
extern const command_family hash_commands, hash_ttl_commands, set_commands, set_algebra_commands;
extern const command_family geo_member_commands, geo_search_commands;
extern const command_family stream_adding_commands, stream_deleting_commands, stream_range_commands,
    stream_reading_commands, stream_pending_commands, xgroup_commands, xinfo_commands;
extern const command_family key_commands, ttl_commands, sort_commands, object_commands;
extern const command_family list_commands, list_end_commands, blocking_list_commands, blocking_sorted_set_commands;
extern const command_family database_commands, select_commands, routing_commands;

/* The key's string, which is empty if there is no such key. The key must have passed call_has_type. */
static inline slice key_ref_string(const key_ref *key) {
    if (!key->entry) return SLICE("");
    return entry_is_compressed(key->entry) ? (slice){key->plain, entry_string_length(key->entry)}
                                           : entry_string(key->entry);
}

static inline int64_t key_ref_deadline_ms(const key_ref *key) {
    return key->entry ? entry_deadline_ms(key->entry) : NEVER;
}

/* Gives an existing key a deadline, or deletes the key if the deadline has passed. */
static inline void key_ref_expire_at(key_ref *key, int64_t deadline_ms) {
    if (deadline_ms <= store_dead_by_ms(key->store))
        store_delete(key, DELETED_BY_COMMAND);
    else
        store_set_deadline(key, deadline_ms);
}
