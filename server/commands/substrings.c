/* Reading and writing parts of a string. */
#include "server/commands/substrings.h"

#include "common/number.h"
#include "server/commands/data.h"
#include "server/commands/shared/arguments.h"
#include "server/dispatch/command_memory.h"

static void string_length(call *call) {
    const entry *found = call_find_any(call, call->args[1]).entry;
    if (found && entry_type(found) != TYPE_STRING)
        call_type_error(call);
    else
        reply_integer(call->reply, found ? (int64_t)entry_string_length(found) : 0);
}

static slice substring(slice string, index_range range) {
    if (range.first < 0 && range.first > range.last) return SLICE("");
    index_span span = range_clip_in_string(range, string.length);
    return (slice){string.data + span.first, span.count};
}

static void getrange(call *call) {
    index_range range;
    key_ref key;
    if (!call_range(call, &call->args[2], &range) || !call_find_part(call, call->args[1], &key)) return;
    call_reply_string(call, key.entry, substring(key_ref_string(&key), range));
}

static void splice(call *call, key_ref *key, size_t offset, slice bytes) {
    if (offset + bytes.length > STRING_LIMIT_BYTES) {
        reply_error(call->reply, "ERR string exceeds maximum allowed size (proto-max-bulk-len)");
        return;
    }
    store_splice_string(key, offset, bytes);
    reply_integer(call->reply, (int64_t)key_ref_string(key).length);
}

static void append(call *call) {
    key_ref key;
    if (call_find(call, call->args[1], TYPE_STRING, &key))
        splice(call, &key, key_ref_string(&key).length, call->args[2]);
}

static void setrange(call *call) {
    int64_t offset;
    if (!call_integer(call, call->args[2], &offset)) return;
    if (offset < 0) {
        reply_error(call->reply, "ERR offset is out of range");
        return;
    }
    key_ref key;
    if (!call_find(call, call->args[1], TYPE_STRING, &key)) return;
    if (call->args[3].length)
        splice(call, &key, (size_t)offset, call->args[3]);
    else
        reply_integer(call->reply, (int64_t)key_ref_string(&key).length);
}

static const entry *inspect_string(const call *call, slice key) {
    const entry *found = call_inspect(call, key);
    return found && entry_type(found) == TYPE_STRING ? found : NULL;
}

size_t string_length_at(const call *call, slice key) {
    const entry *found = inspect_string(call, key);
    return found ? entry_string_length(found) : 0;
}

/* One more byte can take a string to the next size class, which is up to a quarter larger. */
size_t string_growth_bytes(const call *call, slice key, size_t length) {
    const entry *found = inspect_string(call, key);
    size_t old_length = found ? entry_string(found).length : 0;
    if (found && entry_is_compressed(found)) length = MAX(length, entry_string_length(found)); /* it becomes plain */
    if (length < old_length || length > STRING_LIMIT_BYTES) return 0;
    /* No eviction can make room for a string that is itself over the limit. */
    if (length > old_length && memory_footprint(length) >= (size_t)call->store->host.options->maxmemory_bytes)
        old_length = 0;
    size_t entry_bytes = found && !entry_is_compressed(found) ? 0 : new_key_bytes(key);
    return entry_bytes + memory_footprint(length) - memory_footprint(old_length);
}

static size_t append_growth_bytes(const call *call) {
    return string_growth_bytes(call, call->args[1], string_length_at(call, call->args[1]) + call->args[2].length);
}

static size_t setrange_growth_bytes(const call *call) {
    int64_t offset;
    if (!parse_integer(call->args[2], &offset) || offset < 0 || !call->args[3].length) return 0;
    return string_growth_bytes(call, call->args[1], (size_t)offset + call->args[3].length);
}

static const command rows[] = {
    {"strlen", string_length, .arity = 2, .keys = KEY_AT(1), .key_use = {KEY_INSPECTED}, .flags = READS | FAST,
     .summary = "Get the length of a string."},
    {"getrange", getrange, .arity = 4, .keys = KEY_AT(1), .flags = READS, .summary = "Get part of a string."},
    {"substr", getrange, .arity = 4, .keys = KEY_AT(1), .flags = READS, .summary = "An older name for GETRANGE."},
    {"append", append, .arity = 3, .keys = KEY_AT(1), .key_use = {KEY_ADDED_TO}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_APPEND, .growth_bytes = append_growth_bytes, .summary = "Add bytes to the end of a string."},
    {"setrange", setrange, .arity = 4, .keys = KEY_AT(1), .key_use = {KEY_UPDATED},
     .flags = WRITES | GROWS | GROWS_TO_SIZE, .event = EVENT_SETRANGE, .growth_bytes = setrange_growth_bytes,
     .summary = "Write over part of a string, padding it with zeros."},
    {0},
};

const command_family substring_commands = {GROUP_STRING, rows};
