/* One row per command. Arity checks, admission, prefetching, COMMAND and the reference page all come from it. */
#pragma once

#include "common/basics.h"
#include "proto/event.h"

typedef struct call call;

enum {
    WRITES = 1 << 0,
    READS = 1 << 1, /* it reads keys, and writes none */
    GROWS = 1 << 2, /* room is made before it runs, or it is refused with OOM */
    FAST = 1 << 3,  /* it takes constant time, so the clock is not read again after it */
    ADMIN = 1 << 4,
    BLOCKS = 1 << 5,
    RUNS_SCRIPT = 1 << 6,
    NOT_IN_SCRIPT = 1 << 7,
    NOT_IN_MULTI = 1 << 8,
    NOT_QUEUED = 1 << 9, /* it runs at once inside MULTI */
    BEFORE_AUTH = 1 << 10,
    WHILE_LOADING = 1 << 11,    /* it needs no data */
    WHILE_BUSY = 1 << 12,       /* it runs while a script is over its time, so it must leave the store alone */
    WHILE_SUBSCRIBED = 1 << 13, /* in RESP2 */
    MAY_REPLICATE = 1 << 14,    /* it changes no key's meaning, but may make a record */
    GROWS_TO_SIZE = 1 << 15,    /* it makes its key's string reach some length, so several such do not add up */
};

/* Which arguments are keys: `first` to `last`, which counts from the end if negative, in steps of `step`; and then, if
 * `counted_at` is set, as many as that argument says, right behind it. */
typedef struct key_positions {
    int8_t first, last, step, counted_at;
} key_positions;

/* clang-format off */
#define KEY_AT(position) {(position), (position), 1}
#define KEYS_BETWEEN(first, last) {(first), (last), 1}
#define KEYS_FROM(first) {(first), -1, 1}
#define KEYS_IN_PAIRS_FROM(first) {(first), -1, 2}
#define KEYS_COUNTED_AT(position) {.counted_at = (position)}
/* clang-format on */

typedef struct command {
    const char *name; /* in lower case */
    void (*run)(call *call);
    int arity; /* the number of words, with the name; if negative, the least number */
    key_positions keys;
    unsigned flags;
    event event; /* what its first change is announced as; call_label says otherwise */

    /* With GROWS, for a command that can add much more than the size of its arguments: how much. It must not reply. */
    size_t (*growth_bytes)(const call *call);

    /* With GROWS, for one that writes only on a condition: whether that fails. It must not reply either. */
    bool (*is_declined)(const call *call);

    /* Chosen by the second word. They get HELP without a row, and `run` is only for the command on its own. */
    const struct command *subcommands;
    const char *summary;

    /* What replicas need to apply its records, if that is not 0: see replication/feature_level.h. */
    unsigned feature_level;
} command;

/* The position of an argument that is most likely a key, or 0. */
static inline size_t command_first_key(const command *row) {
    return (size_t)(row->keys.first ? row->keys.first : row->keys.counted_at ? row->keys.counted_at + 1 : 0);
}

static inline bool command_only_reads(const command *row) { return (row->flags & (READS | RUNS_SCRIPT)) == READS; }

/* Whether a pause of writes holds it back. */
static inline bool command_may_write(const command *row) {
    return row->flags & (WRITES | MAY_REPLICATE) || (row->flags & (RUNS_SCRIPT | READS)) == RUNS_SCRIPT;
}

typedef struct command_family {
    const char *name;    /* as COMMAND DOCS groups them: "string", "generic", "pubsub"… */
    const command *rows; /* ends in an empty one, as subcommands do */
} command_family;
