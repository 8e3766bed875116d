/* Hashes. hash_ttls.c has the commands that list their fields after the word FIELDS. */
#include <math.h>

#include "common/containers/key_sort.h"
#include "server/commands/data.h"
#include "server/commands/shared/arguments.h"
#include "server/commands/shared/fields.h"
#include "server/commands/shared/member_replies.h"
#include "server/commands/shared/members.h"
#include "server/store/types/builder.h"
#include "server/store/types/contents.h"

/* From this many fields on, a new hash is built at once. */
enum { BUILT_FIELDS = 8 };

/* It may also say so, very rarely, of names that only have the same hash. */
static bool repeats_a_field(const call *call, size_t count) {
    meter *meter = call->reply->bytes.meter;
    sort_key *keys = memory_allocate(meter, 2 * count * sizeof *keys);
    for (size_t i = 0; i < count; i++)
        keys[i] = (sort_key){hash_of(call->store->host.data_secret, call->args[2 + 2 * i])};
    key_sort(keys, keys + count, count);
    bool repeats = false;
    for (size_t i = 1; i < count; i++) repeats |= keys[i].key == keys[i - 1].key;
    memory_free(meter, keys, 2 * count * sizeof *keys);
    return repeats;
}

/* A builder takes only plain values. */
static bool may_compress_a_value(const call *call) {
    if (!call->store->compression.encoder.encode) return false;
    for (size_t at = 3; at < call->count; at += 2)
        if (field_is_compressible(call->args[at])) return true;
    return false;
}

static void build_hash(call *call, key_ref *key) {
    builder builder = builder_make(call->store, TYPE_HASH, call->reply->bytes.meter);
    member field = {.deadline_ms = NEVER};
    for (size_t at = 2; at < call->count; at += 2) {
        field.name = call->args[at], field.value = call->args[at + 1];
        builder_add(&builder, &field);
    }
    store_put_built(key, &builder, NEVER);
}

static bool put_fields(call *call, int64_t *added) {
    if (call->count % 2) {
        call_arity_error(call);
        return false;
    }
    key_ref key;
    if (!find_hash(call, &key)) return false;
    size_t count = call->count / 2 - 1;
    if (!key.entry && count >= BUILT_FIELDS && !may_compress_a_value(call) && !repeats_a_field(call, count)) {
        build_hash(call, &key);
        *added = (int64_t)count;
        return true;
    }
    for (size_t at = 2; at < call->count; at += 2) *added += put_field(&key, call->args[at], call->args[at + 1], NEVER);
    return true;
}

static void hset(call *call) {
    int64_t added = 0;
    if (put_fields(call, &added)) reply_integer(call->reply, added);
}

static void hmset(call *call) {
    int64_t added = 0;
    if (put_fields(call, &added)) reply_ok(call->reply);
}

static void hsetnx(call *call) {
    key_ref key;
    if (!find_hash(call, &key)) return;
    bool is_absent = !has_field(&key, call->args[2]);
    if (is_absent) put_field(&key, call->args[2], call->args[3], NEVER);
    reply_integer(call->reply, is_absent);
}

static void hincrby(call *call) {
    key_ref key;
    member field;
    int64_t value = 0, increment;
    if (!call_integer(call, call->args[3], &increment) || !find_hash(call, &key)) return;
    bool is_there = find_field(&key, call->args[2], &field);
    if (is_there && (field.is_compressed || !parse_integer(field.value, &value))) {
        reply_error(call->reply, "ERR hash value is not an integer");
    } else if (__builtin_add_overflow(value, increment, &value)) {
        reply_error(call->reply, "ERR increment or decrement would overflow");
    } else {
        char text[INTEGER_TEXT_BYTES];
        put_field(&key, call->args[2], format_integer(text, value), is_there ? field.deadline_ms : NEVER);
        reply_integer(call->reply, value);
    }
}

static void hincrbyfloat(call *call) {
    key_ref key;
    member field;
    long double value = 0, increment;
    if (!call_long_double(call, call->args[3], &increment)) return;
    if (!isfinite(increment)) {
        reply_error(call->reply, "ERR value is NaN or Infinity");
        return;
    }
    if (!find_hash(call, &key)) return;
    bool is_there = find_field(&key, call->args[2], &field);
    const char *problem = is_there && field.is_compressed ? store_decompress_value(call->store, &field.value) : NULL;
    if (problem) {
        call_value_error(call, key.key, problem);
    } else if (is_there && !parse_long_double(field.value, &value)) {
        reply_error(call->reply, "ERR hash value is not a float");
    } else if (!isfinite(value + increment)) {
        reply_error(call->reply, "ERR increment would produce NaN or Infinity");
    } else {
        char text[DECIMAL_TEXT_BYTES];
        slice sum = format_decimal(text, value + increment);
        put_field(&key, call->args[2], sum, is_there ? field.deadline_ms : NEVER);
        reply_bulk(call->reply, sum);
    }
}

static void hget(call *call) {
    key_ref key;
    member field;
    if (find_hash(call, &key)) reply_field(call, &key, call->args[2], &field);
}

static void hmget(call *call) {
    key_ref key;
    if (!find_hash(call, &key)) return;
    size_t mark = reply_mark(call->reply);
    reply_array(call->reply, call->count - 2);
    member field;
    for (size_t at = 2; at < call->count && call_reply_fits(call, mark); at++)
        reply_field(call, &key, call->args[at], &field);
}

static void hexists(call *call) {
    key_ref key;
    if (find_hash(call, &key)) reply_integer(call->reply, has_field(&key, call->args[2]));
}

static void hstrlen(call *call) {
    key_ref key;
    member field;
    if (!find_hash(call, &key)) return;
    size_t length = 0;
    if (find_field(&key, call->args[2], &field))
        length = field.is_compressed ? compressed_plain_length(field.value) : field.value.length;
    reply_integer(call->reply, (int64_t)length);
}

static void reply_all(call *call, unsigned parts) {
    key_ref key;
    if (!find_hash(call, &key)) return;
    int64_t now_ms = call->store->now->ms;
    size_t count = collection_live_count(key.entry, now_ms);
    if (parts == (MEMBER_NAMES | MEMBER_VALUES))
        reply_map(call->reply, count);
    else
        reply_array(call->reply, count);
    walker walker;
    walker_start(&walker, key.entry, 0, false);
    bool decompresses = parts & MEMBER_VALUES && key.entry && has_compressed_field(key.entry);
    if (count == collection_count(key.entry) && !decompresses) {
        reply_members(call->reply, &walker, count, parts);
        return;
    }
    for (member field; walker_next_live(&walker, now_ms, &field);) {
        if (parts & MEMBER_NAMES) reply_bulk(call->reply, field.name);
        if (parts & MEMBER_VALUES) call_reply_field_value(call, &field);
    }
}

static void hgetall(call *call) { reply_all(call, MEMBER_NAMES | MEMBER_VALUES); }

static void hkeys(call *call) { reply_all(call, MEMBER_NAMES); }

static void hvals(call *call) { reply_all(call, MEMBER_VALUES); }

static void hlen(call *call) { members_count(call, TYPE_HASH); }

static void hdel(call *call) {
    key_ref key;
    if (!find_hash(call, &key)) return;
    int64_t removed = 0;
    for (size_t at = 2; at < call->count; at++) removed += remove_field(&key, call->args[at]);
    reply_integer(call->reply, removed);
}

static void hscan(call *call) { members_scan(call, TYPE_HASH); }

static void hrandfield(call *call) { members_random(call, TYPE_HASH); }

static const command rows[] = {
    {"hset", hset, .arity = -4, .keys = KEY_AT(1), .key_use = {KEY_UPDATED}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_HSET, .summary = "Set fields of a hash."},
    {"hmset", hmset, .arity = -4, .keys = KEY_AT(1), .key_use = {KEY_UPDATED}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_HSET, .summary = "The same as HSET, but it answers OK."},
    {"hsetnx", hsetnx, .arity = 4, .keys = KEY_AT(1), .key_use = {KEY_ADDED_TO}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_HSET, .summary = "Set a field unless it exists."},
    {"hincrby", hincrby, .arity = 4, .keys = KEY_AT(1), .flags = WRITES | GROWS | FAST, .event = EVENT_HINCRBY,
     .summary = "Add to a field that holds an integer."},
    {"hincrbyfloat", hincrbyfloat, .arity = 4, .keys = KEY_AT(1), .flags = WRITES | GROWS | FAST,
     .event = EVENT_HINCRBYFLOAT, .summary = "Add to a field that holds a decimal number."},
    {"hdel", hdel, .arity = -3, .keys = KEY_AT(1), .key_use = {KEY_REMOVED_FROM}, .flags = WRITES | FAST,
     .event = EVENT_HDEL, .summary = "Remove fields from a hash."},
    {"hget", hget, .arity = 3, .keys = KEY_AT(1), .flags = READS | FAST, .summary = "Get a field's value."},
    {"hmget", hmget, .arity = -3, .keys = KEY_AT(1), .flags = READS | FAST,
     .summary = "Get the values of several fields."},
    {"hexists", hexists, .arity = 3, .keys = KEY_AT(1), .key_use = {KEY_INSPECTED}, .flags = READS | FAST,
     .summary = "Tell whether a field exists."},
    {"hstrlen", hstrlen, .arity = 3, .keys = KEY_AT(1), .key_use = {KEY_INSPECTED}, .flags = READS | FAST,
     .summary = "Get the length of a field's value."},
    {"hlen", hlen, .arity = 2, .keys = KEY_AT(1), .key_use = {KEY_INSPECTED}, .flags = READS | FAST,
     .summary = "Count a hash's fields."},
    {"hgetall", hgetall, .arity = 2, .keys = KEY_AT(1), .flags = READS,
     .summary = "Get all fields of a hash, with their values."},
    {"hkeys", hkeys, .arity = 2, .keys = KEY_AT(1), .flags = READS, .summary = "Get the names of all fields."},
    {"hvals", hvals, .arity = 2, .keys = KEY_AT(1), .flags = READS, .summary = "Get the values of all fields."},
    {"hscan", hscan, .arity = -3, .keys = KEY_AT(1), .flags = READS | NONDETERMINISTIC | TAKES_CURSOR,
     .summary = "List a hash's fields and values, a few at a time."},
    {"hrandfield", hrandfield, .arity = -2, .keys = KEY_AT(1), .flags = READS | NONDETERMINISTIC,
     .summary = "Get random fields."},
    {0},
};

const command_family hash_commands = {GROUP_HASH, rows};
