#include "server/dispatch/traits.h"

#include "common/invariant.h"

enum {
    IN_KEYSPACE = 1 << 0,
    IN_READ = 1 << 1,
    IN_WRITE = 1 << 2,
    IN_SET = 1 << 3,
    IN_SORTEDSET = 1 << 4,
    IN_LIST = 1 << 5,
    IN_HASH = 1 << 6,
    IN_STRING = 1 << 7,
    IN_BITMAP = 1 << 8,
    IN_HYPERLOGLOG = 1 << 9,
    IN_GEO = 1 << 10,
    IN_STREAM = 1 << 11,
    IN_PUBSUB = 1 << 12,
    IN_ADMIN = 1 << 13,
    IN_FAST = 1 << 14,
    IN_SLOW = 1 << 15,
    IN_BLOCKING = 1 << 16,
    IN_DANGEROUS = 1 << 17,
    IN_CONNECTION = 1 << 18,
    IN_TRANSACTION = 1 << 19,
    IN_SCRIPTING = 1 << 20,
};

const char *const category_names[CATEGORY_COUNT] = {
    "@keyspace", "@read",   "@write",       "@set",       "@sortedset",  "@list",        "@hash",
    "@string",   "@bitmap", "@hyperloglog", "@geo",       "@stream",     "@pubsub",      "@admin",
    "@fast",     "@slow",   "@blocking",    "@dangerous", "@connection", "@transaction", "@scripting",
};

static const struct {
    const char *name;
    unsigned category;
} families[] = {
    {"generic", IN_KEYSPACE},
    {"set", IN_SET},
    {"sorted-set", IN_SORTEDSET},
    {"list", IN_LIST},
    {"hash", IN_HASH},
    {"string", IN_STRING},
    {"bitmap", IN_BITMAP},
    {"hyperloglog", IN_HYPERLOGLOG},
    {"pubsub", IN_PUBSUB},
    {"connection", IN_CONNECTION},
    {"transactions", IN_TRANSACTION},
    {"scripting", IN_SCRIPTING},
};

/* FAST in a row says how Lapse runs a command, which is not always how Redis does. */
static const struct {
    unsigned added, removed;
    const char *names;
} judgements[] = {
    {IN_FAST, 0, "exists lastsave mget publish spop spublish touch unlink"},
    {0, IN_FAST, "psetex set setex"},
    {IN_DANGEROUS, 0, "info keys restore"},
    {IN_ADMIN | IN_DANGEROUS, 0, "lastsave role"},
    {IN_SET | IN_SORTEDSET | IN_LIST | IN_DANGEROUS, IN_KEYSPACE, "sort sort_ro"},
    {IN_CONNECTION, IN_BLOCKING,
     "wait command command|count command|docs command|getkeys command|getkeysandflags command|help command|info "
     "command|list"},
    {0, IN_PUBSUB, "pubsub|help"},
};

bool name_is_among(slice name, const char *list) {
    for (size_t length; *list; list += length + (list[length] == ' ')) {
        length = strcspn(list, " ");
        if (length == name.length && strncasecmp(list, name.data, length) == 0) return true;
    }
    return false;
}

unsigned category_named(slice name) {
    for (unsigned i = 0; i < CATEGORY_COUNT; i++)
        if (slice_is(name, category_names[i] + strlen("@"))) return 1U << i;
    return 0;
}

static bool is_in(const known_command *known, const char *family) { return strcmp(known->family->name, family) == 0; }

/* A command that only holds subcommands belongs nowhere itself. */
static bool works_in(const known_command *known, const char *family) { return known->row->run && is_in(known, family); }

unsigned command_classify(const known_command *known) {
    unsigned flags = known->row->flags, found = 0;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (works_in(known, families[i].name)) found |= families[i].category;
    if (flags & READS && !(flags & RUNS_SCRIPT)) found |= IN_READ;
    if (flags & WRITES) found |= IN_WRITE;
    if (flags & ADMIN) found |= IN_ADMIN | IN_DANGEROUS;
    if (flags & FAST) found |= IN_FAST;
    if (flags & BLOCKS) found |= IN_BLOCKING;
    bool is_about_databases = is_in(known, "server") && flags & (READS | WRITES) && !known->row->keys.first;
    if (is_about_databases) found |= IN_KEYSPACE | (flags & WRITES ? IN_DANGEROUS : 0);

    for (size_t i = 0; i < COUNT_OF(judgements); i++)
        if (name_is_among(slice_of(known->name), judgements[i].names))
            found = (found | judgements[i].added) & ~judgements[i].removed;
    return found & IN_FAST ? found : found | IN_SLOW;
}

static void add_if(traits *traits, bool applies, const char *name) {
    if (!applies) return;
    INVARIANT(traits->count < TRAIT_LIMIT);
    traits->names[traits->count++] = name;
}

traits traits_named(unsigned bits, const char *const *names) {
    traits traits = {0};
    for (; bits; bits >>= 1, names++) add_if(&traits, bits & 1, *names);
    return traits;
}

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
    add_if(&traits, known->categories & IN_FAST, "fast");
    add_if(&traits, flags & BEFORE_AUTH, "no_auth");
    add_if(&traits, flags & RUNS_SCRIPT, "no_mandatory_keys");
    add_if(&traits, flags & NOT_IN_MULTI, "no_multi");
    add_if(&traits, known->row->keys.counted_at || known->key_use.is_sort, "movablekeys");
    add_if(&traits, flags & WHILE_BUSY, "allow_busy");
    return traits;
}
