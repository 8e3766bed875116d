/* Reads and writes one value in the RDB format, through the codec of its type.
 *
 * A value is read a part at a time, such as a member, so that a large one does not hold up the loop. A fault is noted
 * in the input. The codecs are in types/, apart from the types' other operations, so that the store knows nothing of
 * RDB. */
#pragma once

#include "server/rdb/input.h"
#include "server/store/change.h"

/* A reader. It serves for any number of values in turn. */
typedef struct rdb_value {
    rdb_input *input;
    const struct rdb_codec *codec; /* NULL before the first value */
    uint8_t kind;
    unsigned version;
    unsigned feature_level; /* that the value needs: see replication/feature_level.h */
    uint64_t parts_read;
    void *state;          /* the codec's own, with the part that was read last; zeroed before each value */
    buffer name, scratch; /* for the codec to read strings into */
    buffer notes;         /* for what it must keep between parts */
    buffer state_memory;
} rdb_value;

/* How values are written. */
typedef struct rdb_style {
    const moment *now; /* a value is written as a client sees it then */
    rdb_target target;
    bool has_key; /* between the kind and the value, as in a file */
    /* Needed if a value may be compressed. `damage` starts as an empty text, and then names a key that did not decode.
     */
    const dictionary_set *dictionaries;
    char *damage;
} rdb_style;

enum { RDB_DAMAGE_BYTES = 256 };

/* Writes a compressed value of this entry as a plain string. If it is damaged, the payload is of no use. */
void rdb_write_decompressed(buffer *payload, const entry *entry, slice value, const rdb_style *style);

/* Writes what comes in front of a value: its kind, and perhaps its key. */
void rdb_write_kind(buffer *payload, rdb_kind kind, const entry *entry, const rdb_style *style);

/* The key that a whole value goes to. */
typedef struct whole_target {
    key_ref *ref;
    int64_t deadline_ms;
} whole_target;

/* Call it just before the value is put. As with store_copy, a key that is replaced is announced as new. */
key_ref *whole_target_claim(const whole_target *target);

/* What a value type provides. proto/value_types.h names each type's codec. */
typedef struct rdb_codec {
    /* Whether a value that starts with this kind, in this RDB version, is of `type`, which is the codec's own. */
    bool (*reads)(value_type type, uint8_t kind, unsigned version);

    size_t state_bytes;

    /* Reads the next part into the state. Returns false at the end of the value. */
    bool (*read_part)(rdb_value *value);

    /* About what that part will take in the store, erring high. RESTORE makes room by it. */
    size_t (*part_bytes)(const rdb_value *value, const store_options *options);

    /* Adds that part to the key through the change layer. The first part creates the key, with the deadline. */
    void (*put_part)(rdb_value *value, key_ref *ref, int64_t deadline_ms);

    /* Writes the value, beginning with rdb_write_kind. */
    void (*write)(buffer *payload, const entry *entry, const rdb_style *style);

    /* Optional: the feature level that replicas need for a value of this kind. Without it, that is 0. */
    unsigned (*feature_level)(uint8_t kind, unsigned version);

    /* Optional, and quicker than reading parts: replaces what the target holds with the value that takes up all of
     * `body`. If that is damaged or unusual, it returns false and leaves the store and the reader's input as they were.
     */
    bool (*put_whole)(rdb_value *value, slice body, const whole_target *target);
} rdb_codec;

#define DECLARE_CODEC(constant, operations, codec) extern const rdb_codec codec;
VALUE_TYPES(DECLARE_CODEC)
#undef DECLARE_CODEC

rdb_value rdb_value_reader(rdb_input *input, meter *meter);
void rdb_value_free(rdb_value *value);

/* NULL for a kind that some codec reads. For any other, a description for an error, such as "a module's value". */
const char *rdb_unsupported_kind(uint8_t kind, unsigned version);

/* Starts on a value of a supported kind. The input must be at the value's first byte. */
void rdb_value_begin(rdb_value *value, uint8_t kind, unsigned version);

/* Reads the next part, which the two functions below then refer to. Returns false at the end or at a fault. */
bool rdb_value_next(rdb_value *value);

static inline size_t rdb_value_part_bytes(const rdb_value *value, const store_options *options) {
    return value->codec->part_bytes(value, options);
}

static inline void rdb_value_put(rdb_value *value, key_ref *ref, int64_t deadline_ms) {
    value->codec->put_part(value, ref, deadline_ms);
}

void rdb_value_write(buffer *payload, const entry *entry, const rdb_style *style);

/* For making room: what a key or a string may cost in the store beyond its bytes, and with them. */
enum { STRING_OVERHEAD_BYTES = 16 };
static inline size_t rdb_string_footprint(slice string) {
    return memory_footprint(string.length + STRING_OVERHEAD_BYTES);
}
