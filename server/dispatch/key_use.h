/* Which of a request's arguments are keys, and what it does with each: Redis's key flags. They decide whether a user
 * needs the right to read a key, to write it, both, or either. */
#pragma once

#include "common/containers/slice.h"

struct command;
struct known_command;

enum {
    /* One of these says what happens to the stored value: it is read, changed, overwritten or removed. */
    KEY_RO = 1 << 0,
    KEY_RW = 1 << 1,
    KEY_OW = 1 << 2,
    KEY_RM = 1 << 3,
    KEY_ACCESS = 1 << 4, /* the user learns something of the value */
    KEY_UPDATE = 1 << 5,
    KEY_INSERT = 1 << 6,
    KEY_DELETE = 1 << 7,
    KEY_VARIES = 1 << 8,      /* a request's options may narrow it */
    KEY_INCOMPLETE = 1 << 9,  /* only for COMMAND: a search by the key specification may go wrong */
    KEY_IS_CHANNEL = 1 << 10, /* only for COMMAND: it is a shard channel */
};

/* The combinations that rows use. */
enum {
    KEY_INSPECTED = KEY_RO, /* only its existence, type or size is revealed: EXISTS, LLEN */
    KEY_READ = KEY_RO | KEY_ACCESS,
    KEY_READ_AND_UPDATED = KEY_RW | KEY_ACCESS | KEY_UPDATE, /* INCR */
    KEY_UPDATED = KEY_RW | KEY_UPDATE,                       /* HSET */
    KEY_ADDED_TO = KEY_RW | KEY_INSERT,                      /* LPUSH */
    KEY_REMOVED_FROM = KEY_RW | KEY_DELETE,                  /* HDEL */
    KEY_POPPED = KEY_RW | KEY_ACCESS | KEY_DELETE,           /* LPOP: the user gets what is removed */
    KEY_CREATED = KEY_OW | KEY_INSERT,                       /* SETNX */
    KEY_REPLACED = KEY_OW | KEY_UPDATE,                      /* MSET */
    KEY_DELETED = KEY_RM | KEY_DELETE,                       /* DEL */
};

/* Indexed by the number of a flag's bit. */
extern const char *const key_flag_names[];

/* What a command does with its keys. A row that leaves `first` out gets the most that its flags allow: KEY_READ with
 * READS, and otherwise KEY_READ_AND_UPDATED. */
typedef struct key_use {
    unsigned first, others; /* for the first key and for the rest; `others` is 0 if all are used alike */

    /* Optional: the flags of the first key in one request, if they depend on its options. */
    unsigned (*narrow)(const slice *args, size_t count);

    /* Optional: the position behind the option KEYS, or 0. The arguments from there on replace an empty first key. */
    size_t (*find_key_list)(const slice *args, size_t count);

    /* Optional: the position of the one key that `others` is for, if an option names it, or 0 if none does. */
    size_t (*find_other)(const slice *args, size_t count);

    /* Only for COMMAND: the options that those two look for, ending with NULL, and where the search starts. */
    const char *const *keywords;
    int keywords_from;
} key_use;

/* The row's `key_use`, with the defaults filled in. */
key_use command_key_use(const struct command *row);

/* Keys with the same flags: every `step`th argument from `first` to before `end`. */
typedef struct key_run {
    size_t first, end, step;
    unsigned flags;
} key_run;

typedef struct request_keys {
    key_run runs[2];
    size_t run_count; /* none is empty */
} request_keys;

/* The request must have the right arity. If its `numkeys` argument is invalid, the keys that it counts are left out. */
request_keys request_find_keys(const struct known_command *known, const slice *args, size_t count);
