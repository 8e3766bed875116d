/* Strings in the RDB format. A string is a single part, and the reader's state is its slice. */
#include "server/rdb/output.h"
#include "server/rdb/value.h"

static bool reads(value_type type, uint8_t kind, unsigned version) {
    (void)type, (void)version;
    return kind == RDB_STRING;
}

static bool read_part(rdb_value *value) {
    if (value->parts_read) return false;
    *(slice *)value->state = rdb_read_string(value->input, &value->name, STRING_LIMIT_BYTES);
    return true;
}

static size_t part_bytes(const rdb_value *value, const store_options *options) {
    (void)options;
    return rdb_string_footprint(*(const slice *)value->state);
}

static void put_part(rdb_value *value, key_ref *ref, int64_t deadline_ms) {
    store_put_string(ref, *(const slice *)value->state, deadline_ms);
}

static bool put_whole(rdb_value *value, slice body, const whole_target *target) {
    rdb_input input = rdb_input_of_bytes(body);
    slice string = rdb_read_string(&input, &value->name, STRING_LIMIT_BYTES);
    if (input.fault || input.offset != body.length) return false;
    store_put_string(whole_target_claim(target), string, target->deadline_ms);
    return true;
}

static void write_value(buffer *payload, const entry *string, const rdb_style *style) {
    rdb_write_kind(payload, RDB_STRING, string, style);
    rdb_write_string(payload, entry_string(string));
}

const rdb_codec string_codec = {reads,       sizeof(slice),         read_part, part_bytes, put_part,
                                write_value, .put_whole = put_whole};
