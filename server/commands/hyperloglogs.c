/* PFADD, PFCOUNT and PFMERGE. sketch.h describes the format of their strings. */
#include <endian.h>

#include "server/commands/data.h"
#include "server/commands/shared/sketch.h"
#include "server/commands/substrings.h"

#define CORRUPT_ERROR "INVALIDOBJ Corrupted HLL object detected"

/* A run takes at most two bytes, and a raised register splits one into at most five. */
enum { SKETCH_LIMIT_BYTES = SKETCH_HEADER_BYTES + 2 * SKETCH_REGISTERS, ELEMENT_GROWTH_BYTES = 3 };

enum { COMPARED_BYTES = 32, BATCH_ELEMENTS = 32 };

static bool holds_sketch_or_nothing(call *call, const key_ref *key) {
    if (key->entry && !is_sketch(key_ref_string(key)))
        reply_error(call->reply, "WRONGTYPE Key is not a valid HyperLogLog string value.");
    else if (key_ref_string(key).length > SKETCH_LIMIT_BYTES)
        reply_error(call->reply, CORRUPT_ERROR);
    else
        return true;
    return false;
}

static bool find_to_read(call *call, slice name, key_ref *key) {
    return call_find_to_read(call, name, TYPE_STRING, key) && holds_sketch_or_nothing(call, key);
}

static sketch_draft draft_of(call *call, const key_ref *key) {
    sketch_draft draft = {.bytes.meter = call->reply->bytes.meter, .has_changed = !key->entry};
    buffer_append(&draft.bytes, key->entry ? key_ref_string(key) : EMPTY_SKETCH);
    return draft;
}

static void mark_stale(key_ref *key) {
    char last = key_ref_string(key).data[SKETCH_HEADER_BYTES - 1];
    if (last & SKETCH_STALE) return;
    store_splice_string(key, SKETCH_HEADER_BYTES - 1, (slice){&(char){(char)(last | SKETCH_STALE)}, 1});
}

static size_t end_of_differences(const char *old, const char *new, size_t start, size_t end) {
    while (end - start >= COMPARED_BYTES &&
           !memcmp(old + end - COMPARED_BYTES, new + end - COMPARED_BYTES, COMPARED_BYTES))
        end -= COMPARED_BYTES;
    while (end > start && old[end - 1] == new[end - 1]) end--;
    return end;
}

/* Writes only from the first byte that differs to the last. A splice cannot shorten a string. */
static void store_draft(key_ref *key, const sketch_draft *draft) {
    slice old = key_ref_string(key), new = buffer_slice(&draft->bytes);
    if (!key->entry || new.length < old.length) {
        store_put_string(key, new, key_ref_deadline_ms(key));
    } else {
        size_t start = 0, end = new.length;
        while (start + COMPARED_BYTES <= old.length && !memcmp(old.data + start, new.data + start, COMPARED_BYTES))
            start += COMPARED_BYTES;
        while (start < old.length && old.data[start] == new.data[start]) start++;
        if (new.length == old.length) end = end_of_differences(old.data, new.data, start, end);
        store_splice_string(key, start, (slice){new.data + start, end - start});
    }
    mark_stale(key);
}

/* Fetches all registers before it reads the first, so that their cache misses overlap. Returns whether any has changed.
 */
static bool add_batch_to_dense(key_ref *key, const slice *elements, size_t count) {
    observation observations[BATCH_ELEMENTS];
    for (size_t i = 0; i < count; i++) {
        observations[i] = observe_element(elements[i]);
        sketch_dense_prefetch(key_ref_string(key), observations[i]);
    }
    bool has_changed = false;
    for (size_t i = 0; i < count; i++) {
        sketch_patch patch = sketch_dense_patch(key_ref_string(key), observations[i]);
        if (!patch.length) continue;
        store_splice_string(key, patch.offset, (slice){patch.bytes, patch.length});
        has_changed = true;
    }
    return has_changed;
}

static void add_to_dense(call *call, key_ref *key) {
    bool has_changed = false;
    for (size_t at = 2; at < call->count; at += BATCH_ELEMENTS)
        has_changed |= add_batch_to_dense(key, call->args + at, MIN(BATCH_ELEMENTS, call->count - at));
    if (has_changed) mark_stale(key);
    reply_integer(call->reply, has_changed);
}

static void add_to_sparse(call *call, key_ref *key) {
    sketch_draft draft = draft_of(call, key);
    size_t at = 2;
    while (at < call->count && draft_observe(&draft, observe_element(call->args[at]))) at++;
    if (at < call->count) {
        reply_error(call->reply, CORRUPT_ERROR);
    } else {
        if (draft.has_changed) store_draft(key, &draft);
        reply_integer(call->reply, draft.has_changed);
    }
    buffer_free(&draft.bytes);
}

static void pfadd(call *call) {
    key_ref key;
    if (!call_find(call, call->args[1], TYPE_STRING, &key) || !holds_sketch_or_nothing(call, &key)) return;
    if (key.entry && sketch_is_dense(key_ref_string(&key)))
        add_to_dense(call, &key);
    else
        add_to_sparse(call, &key);
}

static size_t pfadd_growth_bytes(const call *call) {
    size_t length = string_length_at(call, call->args[1]);
    length = MAX(length, EMPTY_SKETCH.length) + (call->count - 2) * ELEMENT_GROWTH_BYTES;
    return string_growth_bytes(call, call->args[1], length > SKETCH_SPARSE_LIMIT_BYTES ? SKETCH_DENSE_BYTES : length);
}

static bool merge_key(call *call, const key_ref *key, registers *merged) {
    if (!key->entry || registers_merge(merged, key_ref_string(key))) return true;
    reply_error(call->reply, CORRUPT_ERROR);
    return false;
}

typedef struct sketch_union {
    registers registers;
    bool has_dense_part;
} sketch_union;

static bool merge_all_keys(call *call, sketch_union *merged) {
    for (size_t at = 1; at < call->count; at++) {
        key_ref key;
        if (!find_to_read(call, call->args[at], &key) || !merge_key(call, &key, &merged->registers)) return false;
        merged->has_dense_part |= key.entry && sketch_is_dense(key_ref_string(&key));
    }
    return true;
}

/* Caching the estimate in the string is a write, so neither a replica nor a script, which may be read-only, does it.
 * Redis passes a PFCOUNT on just when it has cached one. */
static bool may_cache_estimate(const call *call) {
    return call->store->is_replaying || (!store_is_replica(call->store) && call->origin != FROM_SCRIPT);
}

static void count_one(call *call, key_ref *key) {
    uint64_t cached;
    memcpy(&cached, key_ref_string(key).data + SKETCH_ESTIMATE_AT, sizeof cached);
    int64_t estimate = (int64_t)le64toh(cached);
    if (estimate < 0) {
        if (!sketch_estimate(key_ref_string(key), &estimate)) {
            reply_error(call->reply, CORRUPT_ERROR);
            return;
        }
        cached = htole64((uint64_t)estimate);
        if (may_cache_estimate(call))
            store_splice_string(key, SKETCH_ESTIMATE_AT, (slice){(char *)&cached, sizeof cached});
    }
    reply_integer(call->reply, estimate);
}

static void pfcount(call *call) {
    key_ref key;
    if (call->count > 2) {
        sketch_union merged = {0};
        if (merge_all_keys(call, &merged)) reply_integer(call->reply, registers_estimate(&merged.registers));
    } else if (find_to_read(call, call->args[1], &key)) {
        if (key.entry)
            count_one(call, &key);
        else
            reply_integer(call->reply, 0);
    }
}

/* The destination is one of the merged keys, so merge_all_keys has validated it. */
static void pfmerge(call *call) {
    sketch_union merged = {0};
    if (!merge_all_keys(call, &merged)) return;
    key_ref destination = store_locate(call->store, call->session->database, call->args[1]);
    sketch_draft draft = draft_of(call, &destination);
    if (merged.has_dense_part)
        draft_fill_dense(&draft, &merged.registers);
    else
        draft_observe_all(&draft, &merged.registers);
    store_draft(&destination, &draft);
    buffer_free(&draft.bytes);
    reply_ok(call->reply);
}

static size_t pfmerge_growth_bytes(const call *call) {
    return string_growth_bytes(call, call->args[1], SKETCH_DENSE_BYTES);
}

static const command rows[] = {
    {"pfadd", pfadd, .arity = -2, .keys = KEY_AT(1), .key_use = {KEY_ADDED_TO}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_PFADD, .growth_bytes = pfadd_growth_bytes, .summary = "Add elements to a HyperLogLog."},
    {"pfcount", pfcount, .arity = -2, .keys = KEYS_FROM(1), .key_use = {KEY_RW | KEY_ACCESS},
     .flags = READS | MAY_REPLICATE, .summary = "Estimate the number of distinct elements in HyperLogLogs."},
    {"pfmerge", pfmerge, .arity = -2, .keys = KEYS_FROM(1), .key_use = {KEY_ADDED_TO | KEY_ACCESS, KEY_READ},
     .flags = WRITES | GROWS | GROWS_TO_SIZE, .event = EVENT_PFADD, .growth_bytes = pfmerge_growth_bytes,
     .summary = "Merge HyperLogLogs into the first."},
    {0},
};

const command_family hyperloglog_commands = {GROUP_HYPERLOGLOG, rows};
