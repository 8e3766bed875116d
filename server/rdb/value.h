/* Reads one value in any of its RDB encodings, a member at a time. A string is one member. Faults go to the input. */
#pragma once

#include "server/rdb/pack.h"
#include "server/store/change.h"

typedef struct rdb_value {
    rdb_input *input;
    rdb_kind kind;
    value_type type;
    uint64_t parts_left; /* members, or packs of them */
    rdb_pack pack;
    buffer name, scratch;
} rdb_value;

/* A reader serves for any number of values in turn. */
rdb_value rdb_value_reader(rdb_input *input, meter *meter);
void rdb_value_free(rdb_value *value);

/* NULL for a kind that can be read. For any other, what it is, such as "a stream". */
const char *rdb_unsupported_kind(uint8_t kind, unsigned version);

/* For a kind that can be read, with the input at the value's first byte. */
void rdb_value_begin(rdb_value *value, rdb_kind kind);

/* Returns false at the end or at a fault. The member is valid until the next call. */
bool rdb_value_next(rdb_value *value, member *member);

/* Adds a member that has been read to a key, which the first one creates. One that is there already is a fault. */
void rdb_value_put(rdb_value *value, const member *member, key_ref *ref, int64_t deadline_ms);
