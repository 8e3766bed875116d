#include "server/commands/traits.h"

#include "common/invariant.h"

static void add_if(traits *traits, bool applies, const char *name) {
    if (!applies) return;
    INVARIANT(traits->count < TRAIT_LIMIT);
    traits->names[traits->count++] = name;
}

static bool is_in(const known_command *known, const char *family) { return strcmp(known->family->name, family) == 0; }

/* A command that only holds subcommands belongs nowhere itself. */
static bool works_in(const known_command *known, const char *family) { return known->row->run && is_in(known, family); }

traits command_flags(const known_command *known) {
    unsigned flags = known->row->flags;
    traits traits = {0};
    add_if(&traits, flags & WRITES, "write");
    add_if(&traits, flags & READS, "readonly");
    add_if(&traits, flags & GROWS, "denyoom");
    add_if(&traits, flags & ADMIN, "admin");
    add_if(&traits, works_in(known, "pubsub"), "pubsub");
    add_if(&traits, flags & NOT_IN_SCRIPT, "noscript");
    add_if(&traits, flags & BLOCKS, "blocking");
    add_if(&traits, flags & WHILE_LOADING, "loading");
    add_if(&traits, flags & WHILE_LOADING, "stale");
    add_if(&traits, flags & FAST, "fast");
    add_if(&traits, flags & BEFORE_AUTH, "no_auth");
    add_if(&traits, flags & RUNS_SCRIPT, "no_mandatory_keys");
    add_if(&traits, flags & NOT_IN_MULTI, "no_multi");
    add_if(&traits, known->row->keys.counted_at, "movablekeys");
    add_if(&traits, flags & WHILE_BUSY, "allow_busy");
    return traits;
}

traits command_categories(const known_command *known) {
    unsigned flags = known->row->flags;
    bool is_about_databases = is_in(known, "server") && (flags & (READS | WRITES)) && !known->row->keys.first;
    traits traits = {0};
    add_if(&traits, works_in(known, "generic") || is_about_databases, "@keyspace");
    add_if(&traits, (flags & READS) && !(flags & RUNS_SCRIPT), "@read");
    add_if(&traits, flags & WRITES, "@write");
    add_if(&traits, works_in(known, "set"), "@set");
    add_if(&traits, works_in(known, "sorted-set"), "@sortedset");
    add_if(&traits, works_in(known, "list"), "@list");
    add_if(&traits, works_in(known, "hash"), "@hash");
    add_if(&traits, works_in(known, "string"), "@string");
    add_if(&traits, works_in(known, "bitmap"), "@bitmap");
    add_if(&traits, works_in(known, "hyperloglog"), "@hyperloglog");
    add_if(&traits, works_in(known, "pubsub"), "@pubsub");
    add_if(&traits, flags & ADMIN, "@admin");
    add_if(&traits, true, flags & FAST ? "@fast" : "@slow");
    add_if(&traits, flags & BLOCKS, "@blocking");
    add_if(&traits, (flags & ADMIN) || (is_about_databases && (flags & WRITES)), "@dangerous");
    add_if(&traits, works_in(known, "connection"), "@connection");
    add_if(&traits, works_in(known, "transactions"), "@transaction");
    add_if(&traits, works_in(known, "scripting"), "@scripting");
    return traits;
}

traits command_key_flags(const known_command *known) {
    unsigned flags = known->row->flags;
    bool may_write = (flags & (WRITES | RUNS_SCRIPT)) && !(flags & READS);
    return may_write ? (traits){{"RW", "access", "update"}, 3} : (traits){{"RO", "access"}, 2};
}
