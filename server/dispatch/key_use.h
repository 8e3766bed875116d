/* Which of a request's arguments are keys, and what it does with each: Redis's key flags. They decide whether a user
 * needs the right to read a key, to write it, both, or either. */
#pragma once

#include "common/containers/slice.h"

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
    KEY_VARIES = 1 << 8, /* a request's options may narrow it */
};

extern const char *const key_flag_names[];

typedef struct key_use {
    unsigned first, others; /* `others` is 0 if all keys are used alike */
    unsigned (*narrow)(const slice *args, size_t count);
    bool is_sort; /* it reads keys that it does not name, and `others` is for the one behind STORE */
} key_use;

/* For `known_command.key_use`. */
key_use command_key_use(const struct known_command *known);

/* The arguments from `first` to before `end`. */
typedef struct key_run {
    size_t first, end, step;
    unsigned flags;
} key_run;

typedef struct request_keys {
    key_run runs[2];
    size_t run_count; /* none is empty */
} request_keys;

/* For a request of the right arity. A count of keys that is wrong gives none. */
request_keys request_find_keys(const struct known_command *known, const slice *args, size_t count);
