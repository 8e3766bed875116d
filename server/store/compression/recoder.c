#include "server/store/compression/recoder.h"

#include "common/time_slice.h"

enum {
    /* A pass that left values on a retiring dictionary is repeated after a second, or this many times its length. */
    SHORTEST_RETRY_MS = 1000,
    RETRY_FACTOR = 8,
    /* Replicas' lag is looked at between slices, and a long one could otherwise write tens of megabytes of records. */
    SLICE_LIMIT_BYTES = MIB,
};

void recoder_drop_unused_dictionaries(recoder *recoder) {
    store *store = recoder->compressor->store;
    if (!store->compression.dictionaries.count) return;
    compressed_totals totals = store_compressed_totals(store);
    for (int id = 0; id < DICTIONARY_LIMIT; id++)
        if (store->compression.dictionaries.by_id[id] && !totals.values_by_dictionary[id] &&
            !compressor_uses(recoder->compressor, id))
            store_drop_dictionary(store, id);
    store_commit(store);
    compressor_follow(recoder->compressor);
}

/* An older dictionary may well be the better one for the values of its time. */
static bool would_shrink_further(recoder *recoder, slice stored, int id) {
    compressor *compressor = recoder->compressor;
    const value_dictionary *dictionary = compressor->store->compression.dictionaries.by_id[id];
    if (!dictionary || compressor_uses(compressor, id)) return false;
    int kind = value_kind_of_dictionary(dictionary->bytes);
    if (!compressor_finds_poor(compressor, kind, compressed_plain_length(stored), stored.length)) return false;
    slice plain = compressor_decode(compressor, stored, &recoder->plain);
    size_t length = plain.length ? compressor_try(compressor, kind, plain).length : 0;
    return length && memory_footprint(length) < memory_footprint(stored.length);
}

/* Returns how many bytes it may have worked on. */
static size_t visit(recoder *recoder, const held_value *held) {
    compressor *compressor = recoder->compressor;
    int id = held_dictionary_id(held);
    slice stored = held->field.value;
    size_t plain_bytes = id < 0 ? stored.length : compressed_plain_length(stored);
    if (id >= 0 && !(compressor->retiring >> id & 1) && !would_shrink_further(recoder, stored, id)) return plain_bytes;

    key_ref ref = store_ref_of(compressor->store, held->holder, held->entry);
    compressor->is_recoding = true;
    recode_result result = ref.entry->type == TYPE_HASH ? store_recode_field(&ref, &held->field) : store_recode(&ref);
    compressor->is_recoding = false;
    recoder->recoded += result == RECODE_COMPRESSED || result == RECODE_MADE_PLAIN;
    return plain_bytes;
}

static size_t take_step(recoder *recoder) {
    size_t bytes = 0;
    store *store = recoder->compressor->store;
    for (; bytes < WALK_STEP_BYTES && !recoder->walk.keys.has_ended; bytes += WALK_BYTES_PER_ENTRY) {
        held_value held;
        if (value_walk_step(&recoder->walk, store, recoder->compressor->is_active, &held))
            bytes += visit(recoder, &held);
    }
    store_commit(store);
    return bytes;
}

static void end_pass(recoder *recoder) {
    int64_t now_ms = recoder->clock->local_ms;
    recoder->is_in_pass = false;
    recoder->passes++;
    recoder_drop_unused_dictionaries(recoder);
    int64_t rest_ms = MAX(SHORTEST_RETRY_MS, RETRY_FACTOR * (now_ms - recoder->pass_began_ms));
    recoder->retry_due_ms = recoder->compressor->retiring ? now_ms + rest_ms : 0;
}

/* Each slice is followed by as long a rest, so a pass takes at most half of the thread. */
int64_t recoder_run(recoder *recoder, int64_t until_us) {
    cluster_clock *clock = recoder->clock;
    if (!recoder->is_in_pass) {
        if (!recoder->compressor->has_values_to_recode && clock->local_ms < recoder->retry_due_ms)
            return recoder->retry_due_ms;
        recoder->compressor->has_values_to_recode = false;
        recoder->is_in_pass = true;
        recoder->walk = (value_walk){0};
        recoder->pass_began_ms = clock->local_ms;
    }
    if (clock->local_us >= recoder->slice_due_us) {
        int64_t started_us = clock->local_us;
        size_t bytes = 0;
        do {
            bytes += take_step(recoder);
            clock_tick(clock);
        } while (!recoder->walk.keys.has_ended && bytes < SLICE_LIMIT_BYTES && clock->local_us < until_us);
        buffer_free(&recoder->plain);
        recoder->spent_us += (uint64_t)(clock->local_us - started_us);
        recoder->slice_due_us = clock->local_us + MIN(clock->local_us - started_us, LONGEST_SLICE_US);
        if (recoder->walk.keys.has_ended) end_pass(recoder);
    }
    return (recoder->slice_due_us + 999) / 1000;
}
