/* A command's row: the only place that describes the command. Arity checks, admission, ACL checks, eviction,
 * prefetching, the slow log, COMMAND and the reference page all read it. */
#pragma once

#include "common/basics.h"
#include "proto/event.h"
#include "server/dispatch/key_use.h"

typedef struct call call;

enum {
    WRITES = 1 << 0,
    READS = 1 << 1, /* reads keys, and writes none */
    GROWS = 1 << 2, /* may add data: keys are evicted before it runs, or it is refused with OOM */
    FAST = 1 << 3,  /* takes constant time, so the clock is not read again after it */
    ADMIN = 1 << 4,
    BLOCKS = 1 << 5,
    RUNS_SCRIPT = 1 << 6,
    NOT_IN_SCRIPT = 1 << 7,
    NOT_IN_MULTI = 1 << 8,
    NOT_QUEUED = 1 << 9, /* runs at once inside MULTI */
    BEFORE_AUTH = 1 << 10,
    WHILE_LOADING = 1 << 11,      /* needs no data */
    WHILE_BUSY = 1 << 12,         /* runs while a script is past busy-reply-threshold, so it must not touch the store */
    WHILE_SUBSCRIBED = 1 << 13,   /* allowed on a RESP2 connection that has subscriptions */
    MAY_REPLICATE = 1 << 14,      /* changes nothing that a read can see, but may send a record to replicas */
    GROWS_TO_SIZE = 1 << 15,      /* extends a string to a given length, so the growth of several does not add up */
    RUNS_TRANSACTION = 1 << 16,   /* runs the commands that were queued since MULTI */
    UNDOABLE = 1 << 17,           /* a transaction can be undone after it, although it has NOT_IN_SCRIPT or ADMIN */
    READS_UNNAMED_KEYS = 1 << 18, /* may read keys that are not among its arguments, as SORT BY does */
    SENTINEL_HEARTBEAT = 1 << 19, /* Sentinel sends its hello with it, which no pause delays */
    KEEPS_CACHING_CHOICE = 1 << 20, /* neither it nor its subcommands are the "next command" of CLIENT CACHING */
    LOCKS_KEYS = 1 << 21,       /* holds back writers of its keys until it has ended: see server/clients/key_locks.h */
    NONDETERMINISTIC = 1 << 22, /* a read whose reply can change without a write, so clients must not cache it */
    SHARDED = 1 << 23,          /* COMMAND describes its channels like keys, since a cluster routes by them */
    NEEDS_PRIMARY = 1 << 24,    /* a replica that forwards writes forwards it too, although it writes nothing */
    SAME_ON_ANY_NODE = 1 << 25, /* it uses no keys, and may go to the primary as a part of a transaction */
    TAKES_CURSOR = 1 << 26,     /* it goes to the primary from a replica that keeps its data in another order */
    UNCOUNTED_READ = 1 << 27,   /* its lookup is neither a hit nor a miss, and makes no key hot */
};

/* The ACL categories, in Redis's order. */
enum {
    ACL_KEYSPACE = 1 << 0,
    ACL_READ = 1 << 1,
    ACL_WRITE = 1 << 2,
    ACL_SET = 1 << 3,
    ACL_SORTEDSET = 1 << 4,
    ACL_LIST = 1 << 5,
    ACL_HASH = 1 << 6,
    ACL_STRING = 1 << 7,
    ACL_BITMAP = 1 << 8,
    ACL_HYPERLOGLOG = 1 << 9,
    ACL_GEO = 1 << 10,
    ACL_STREAM = 1 << 11,
    ACL_PUBSUB = 1 << 12,
    ACL_ADMIN = 1 << 13,
    ACL_FAST = 1 << 14,
    ACL_SLOW = 1 << 15,
    ACL_BLOCKING = 1 << 16,
    ACL_DANGEROUS = 1 << 17,
    ACL_CONNECTION = 1 << 18,
    ACL_TRANSACTION = 1 << 19,
    ACL_SCRIPTING = 1 << 20,
};

/* Which arguments are keys: `first` to `last`, which counts from the end if negative, in steps of `step`. If
 * `counted_at` is set, it is the position of a `numkeys` argument, and that many keys follow it: each with a value
 * behind it, if `counts_pairs` is set. If `streams_from` is set, the keys are the first half of the words after the
 * option STREAMS, which is at that position or later. */
typedef struct key_positions {
    int8_t first, last, step, counted_at;
    bool counts_pairs;
    int8_t streams_from;
} key_positions;

/* clang-format off */
#define KEY_AT(position) {(position), (position), 1}
#define KEYS_BETWEEN(first, last) {(first), (last), 1}
#define KEYS_FROM(first) {(first), -1, 1}
#define KEYS_IN_PAIRS_FROM(first) {(first), -1, 2}
#define KEYS_COUNTED_AT(position) {.counted_at = (position)}
#define KEYS_IN_PAIRS_COUNTED_AT(position) {.counted_at = (position), .counts_pairs = true}
#define KEYS_AFTER_STREAMS_FROM(position) {.streams_from = (position)}
/* clang-format on */

/* Which arguments ACL checks as pub/sub channels: none, the first, all, or all as patterns. */
typedef enum channel_arguments { CHANNELS_NONE, CHANNELS_FIRST, CHANNELS_ALL, CHANNELS_PATTERNS } channel_arguments;

/* Which databases ACL checks. */
typedef enum database_arguments {
    DATABASES_CURRENT,   /* the session's, if the command uses keys at all */
    DATABASES_SELECTED,  /* only the one in its argument, which becomes the session's */
    DATABASES_NAMED,     /* only those in its arguments */
    DATABASES_AFTER_KEY, /* the session's, and the one in the argument behind its key */
    DATABASES_AFTER_DB,  /* the session's, and any behind the option DB, which follows two keys */
    DATABASES_ALL,
} database_arguments;

typedef struct command {
    const char *name; /* in lower case */
    void (*run)(call *call);
    int arity; /* the number of words, including the name; -N means at least N */
    key_positions keys;
    unsigned flags;
    event event; /* the keyspace event of its first change, unless the handler sets another with call_label */

    /* The feature level that replicas need to apply its records, or 0: see replication/feature_level.h. */
    unsigned feature_level;

    key_use key_use; /* decides which rights a user needs to the keys */
    channel_arguments channels;
    database_arguments databases;

    /* ACL categories to add to, and remove from, those that follow from the group and the flags. Subcommands inherit
     * both. For example, FAST says how Lapse runs a command, while ACL_FAST has to be what Redis says. */
    unsigned categories, not_categories;

    /* Arguments that MONITOR and the slow log hide: all from position `secret_from` on, unless that is 0, and those for
     * which `is_secret` is true. It must not assume valid syntax: a mistyped command must not reveal a password. */
    unsigned secret_from;
    bool (*is_secret)(const call *call, size_t index);

    /* With GROWS, if the command can add much more than the size of its arguments: how much. It must not reply. */
    size_t (*growth_bytes)(const call *call);

    /* With GROWS, if the command writes only on a condition: whether the condition fails. It must not reply. */
    bool (*condition_fails)(const call *call);

    /* Chosen by the second word; HELP is added automatically. `run` is then only for the name on its own. */
    const struct command *subcommands;
    const char *summary;
} command;

/* The position of the first key, if the request has any keys. It is 0 for a command that takes none. */
static inline size_t command_first_key(const command *row) {
    return (size_t)(row->keys.first ? row->keys.first : row->keys.counted_at ? row->keys.counted_at + 1 : 0);
}

static inline bool command_only_reads(const command *row) { return (row->flags & (READS | RUNS_SCRIPT)) == READS; }

/* Whether CLIENT PAUSE WRITE delays the command. */
static inline bool command_may_write(const command *row) {
    return row->flags & (WRITES | MAY_REPLICATE) || (row->flags & (RUNS_SCRIPT | READS)) == RUNS_SCRIPT;
}

/* The groups of COMMAND DOCS. Each has a row in `command_groups`. */
typedef enum command_group {
    GROUP_GENERIC,
    GROUP_STRING,
    GROUP_BITMAP,
    GROUP_HYPERLOGLOG,
    GROUP_GEO,
    GROUP_HASH,
    GROUP_LIST,
    GROUP_SET,
    GROUP_SORTED_SET,
    GROUP_STREAM,
    GROUP_PUBSUB,
    GROUP_CONNECTION,
    GROUP_TRANSACTIONS,
    GROUP_SCRIPTING,
    GROUP_SERVER,
} command_group;

/* The rows of one file, which are registered together. Several families may be in one group. */
typedef struct command_family {
    command_group group;
    const command *rows; /* ends with an empty row, as `subcommands` does */
} command_family;
