#include "server/dispatch/categories.h"

const char *const category_names[CATEGORY_COUNT] = {
    "@keyspace", "@read",   "@write",       "@set",       "@sortedset",  "@list",        "@hash",
    "@string",   "@bitmap", "@hyperloglog", "@geo",       "@stream",     "@pubsub",      "@admin",
    "@fast",     "@slow",   "@blocking",    "@dangerous", "@connection", "@transaction", "@scripting",
};

const command_group_info command_groups[] = {
    [GROUP_GENERIC] = {"generic", ACL_KEYSPACE},
    [GROUP_STRING] = {"string", ACL_STRING, &string_operations},
    [GROUP_BITMAP] = {"bitmap", ACL_BITMAP, &string_operations},
    [GROUP_HYPERLOGLOG] = {"hyperloglog", ACL_HYPERLOGLOG, &string_operations},
    [GROUP_GEO] = {"geo", ACL_GEO, &sorted_set_operations},
    [GROUP_HASH] = {"hash", ACL_HASH, &hash_operations},
    [GROUP_LIST] = {"list", ACL_LIST, &list_operations},
    [GROUP_SET] = {"set", ACL_SET, &set_operations},
    [GROUP_SORTED_SET] = {"sorted-set", ACL_SORTEDSET, &sorted_set_operations},
    [GROUP_STREAM] = {"stream", ACL_STREAM, &stream_operations},
    [GROUP_PUBSUB] = {"pubsub", ACL_PUBSUB},
    [GROUP_CONNECTION] = {"connection", ACL_CONNECTION},
    [GROUP_TRANSACTIONS] = {"transactions", ACL_TRANSACTION},
    [GROUP_SCRIPTING] = {"scripting", ACL_SCRIPTING},
    [GROUP_SERVER] = {"server"},
};

unsigned category_named(slice name) {
    for (unsigned i = 0; i < CATEGORY_COUNT; i++)
        if (slice_is(name, category_names[i] + strlen("@"))) return 1U << i;
    return 0;
}

static unsigned adjust(unsigned categories, const command *row) {
    return (categories | row->categories) & ~row->not_categories;
}

unsigned command_categories(const known_command *known) {
    const command *row = known->row;
    /* A command that only holds subcommands is not in its group's category. */
    unsigned found = row->run ? command_group_of(known)->category : 0;
    if (command_only_reads(row)) found |= ACL_READ;
    if (row->flags & WRITES) found |= ACL_WRITE;
    if (row->flags & ADMIN) found |= ACL_ADMIN | ACL_DANGEROUS;
    if (row->flags & FAST) found |= ACL_FAST;
    if (row->flags & BLOCKS) found |= ACL_BLOCKING;
    if (known->parent) found = adjust(found, known->parent->row);
    found = adjust(found, row);
    return found & ACL_FAST ? found : found | ACL_SLOW;
}
