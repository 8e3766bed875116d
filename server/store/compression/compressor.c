#include "server/store/compression/compressor.h"

#include <zstd.h>

#include "common/invariant.h"

enum {
    /* The gain is judged over this many bytes, and with a dictionary also over this many values. */
    WINDOW_BYTES = 256 * KIB,
    WINDOW_VALUES = 256,
    POOR_PERCENT = 115,
    /* A value must shrink by an eighth, and by the allocator's smallest step. */
    WORTHWHILE_PART = 8,
    WORTHWHILE_BYTES = 16,
    TOLERATED_FAILURES = 8,
    LONGEST_SKIP_BITS = 8,
    /* With so many dictionaries, the oldest that is out of use is retired, so that an id is free for the next. */
    CROWDED_COUNT = DICTIONARY_LIMIT - 4,
};

static meter *data_meter(const compressor *compressor) { return &compressor->store->compression.dictionary_memory; }

static meter *buffer_meter(const compressor *compressor) { return &compressor->store->host.account->links; }

static int64_t read_clock_us(const compressor *compressor) {
    return compressor->clock->source.boot_us(compressor->clock->source.context);
}

slice compressor_try(compressor *compressor, int kind, slice plain) {
    const kind_state *state = &compressor->kinds[kind];
    if (!state->prepared) return (slice){0};
    int64_t started_us = read_clock_us(compressor);
    slice result = compress_value(compressor->context, state->prepared, state->id, plain, &compressor->output);
    compressor->spent_us += (uint64_t)(read_clock_us(compressor) - started_us);
    return result.length + MAX(plain.length / WORTHWHILE_PART, WORTHWHILE_BYTES) <= plain.length ? result : (slice){0};
}

slice compressor_decode(const compressor *compressor, slice compressed, buffer *plain) {
    plain->length = 0;
    char *bytes = buffer_reserve(plain, compressed_plain_length(compressed));
    bool is_whole = dictionary_set_decode(&compressor->store->compression.dictionaries, compressed, bytes);
    return (slice){bytes, is_whole ? compressed_plain_length(compressed) : 0};
}

static slice try_unless_hopeless(compressor *compressor, int kind, slice key, slice plain) {
    value_group *group = &compressor->kinds[kind].groups[value_group_of(key, plain)];
    if (group->skips_left) {
        group->skips_left--;
        compressor->skips++;
        return (slice){0};
    }
    slice result = compressor_try(compressor, kind, plain);
    compressor->attempts++;
    compressor->failures += !result.length;
    group->failures = result.length ? 0 : (uint8_t)MIN(group->failures + 1, TOLERATED_FAILURES + LONGEST_SKIP_BITS);
    if (group->failures > TOLERATED_FAILURES)
        group->skips_left = (uint8_t)((1 << (group->failures - TOLERATED_FAILURES)) - 1);
    return result;
}

bool compressor_finds_poor(const compressor *compressor, int kind, size_t plain_bytes, size_t stored_bytes) {
    return stored_bytes * 1000 * 100 > plain_bytes * compressor->kinds[kind].expected_permille * POOR_PERCENT;
}

static void watch_gain(compressor *compressor, int kind, size_t plain_bytes, size_t stored_bytes) {
    kind_state *state = &compressor->kinds[kind];
    state->window.values++;
    state->window.plain_bytes += plain_bytes;
    state->window.stored_bytes += stored_bytes;
    if (state->window.plain_bytes < WINDOW_BYTES || (state->prepared && state->window.values < WINDOW_VALUES)) return;

    bool is_outgrown = state->provisional_bytes && state->provisional_bytes <= state->window.plain_bytes;
    state->provisional_bytes -= MIN(state->provisional_bytes, state->window.plain_bytes);
    if (!state->prepared || is_outgrown ||
        compressor_finds_poor(compressor, kind, state->window.plain_bytes, state->window.stored_bytes))
        compressor->needy_kinds |= 1U << kind;
    memset(&state->window, 0, sizeof state->window);
}

static slice encode(void *context, slice key, slice plain) {
    compressor *compressor = context;
    if (compressor->seen_version != compressor->store->compression.version) return (slice){0};
    int kind = value_kind_of(plain);
    bool has_dictionary = compressor->kinds[kind].prepared;
    slice result = has_dictionary ? try_unless_hopeless(compressor, kind, key, plain) : (slice){0};
    /* Old values that are still plain are those that did not shrink, so they say nothing about a dictionary. */
    if (!compressor->is_recoding || !has_dictionary)
        watch_gain(compressor, kind, plain.length, result.length ? result.length : plain.length);
    if (!compressor->is_recoding && compressor->sampling && training_wants(compressor->sampling, kind))
        training_add(compressor->sampling, kind, plain);
    return result;
}

/* An id of -1 is none. */
static void use_dictionary(compressor *compressor, int kind, int id) {
    kind_state *state = &compressor->kinds[kind];
    const value_dictionary *dictionary = id < 0 ? NULL : compressor->store->compression.dictionaries.by_id[id];
    if (state->serial == (dictionary ? dictionary->serial : 0) && (!dictionary || state->id == id)) return;
    meter_subtract(data_meter(compressor), ZSTD_sizeof_CDict(state->prepared));
    ZSTD_freeCDict(state->prepared);
    *state = (kind_state){0};
    if (!dictionary) return;

    state->prepared = value_kind_prepare(kind, dictionary->bytes);
    state->id = id;
    state->serial = dictionary->serial;
    meter_add(data_meter(compressor), ZSTD_sizeof_CDict(state->prepared));
    if (!compressor->context) compressor->context = ZSTD_createCCtx();
    INVARIANT(compressor->context);
}

bool compressor_uses(const compressor *compressor, int id) {
    slice bytes = compressor->store->compression.dictionaries.by_id[id]->bytes;
    const kind_state *state = &compressor->kinds[value_kind_of_dictionary(bytes)];
    return state->prepared && state->id == id;
}

static void choose_dictionaries(compressor *compressor) {
    const store *store = compressor->store;
    int newest[VALUE_KINDS];
    for (int kind = 0; kind < VALUE_KINDS; kind++) newest[kind] = -1;
    for (int id = 0; id < DICTIONARY_LIMIT; id++) {
        const value_dictionary *dictionary = store->compression.dictionaries.by_id[id];
        if (!dictionary) continue;
        int *best = &newest[value_kind_of_dictionary(dictionary->bytes)];
        if (*best < 0 || dictionary_age_ms(store, id) < dictionary_age_ms(store, *best)) *best = id;
    }
    for (int kind = 0; kind < VALUE_KINDS; kind++) {
        int64_t age_ms = newest[kind] < 0 ? 0 : dictionary_age_ms(store, newest[kind]);
        if (age_ms >= DICTIONARY_REPLACED_MS) compressor->needy_kinds |= 1U << kind;
        use_dictionary(compressor, kind, age_ms < DICTIONARY_RETIRED_MS ? newest[kind] : -1);
    }
}

static uint32_t find_retiring(const compressor *compressor) {
    const store *store = compressor->store;
    uint32_t retiring = 0;
    int oldest = -1;
    for (int id = 0; id < DICTIONARY_LIMIT; id++) {
        if (!store->compression.dictionaries.by_id[id] || compressor_uses(compressor, id)) continue;
        if (!compressor->is_active || dictionary_age_ms(store, id) >= DICTIONARY_RETIRED_MS) retiring |= 1U << id;
        if (oldest < 0 || dictionary_age_ms(store, id) > dictionary_age_ms(store, oldest)) oldest = id;
    }
    if (oldest >= 0 && store->compression.dictionaries.count >= CROWDED_COUNT) retiring |= 1U << oldest;
    return retiring;
}

/* zstd grows the context as it meets longer values. */
static void count_context(compressor *compressor) {
    meter_subtract(buffer_meter(compressor), compressor->context_bytes);
    compressor->context_bytes = ZSTD_sizeof_CCtx(compressor->context);
    meter_add(buffer_meter(compressor), compressor->context_bytes);
}

void compressor_reset(compressor *compressor) {
    for (int kind = 0; kind < VALUE_KINDS; kind++) {
        use_dictionary(compressor, kind, -1);
        compressor->kinds[kind] = (kind_state){0};
    }
    ZSTD_freeCCtx(compressor->context);
    compressor->context = NULL;
    count_context(compressor);
    buffer_free(&compressor->output);
    compressor->needy_kinds = 0;
    compressor->sampling = NULL;
    compressor->resets++;
}

static void forget(void *compressor) { compressor_reset(compressor); }

static bool should_be_active(const store *store) {
    return store->host.options->compresses_values && !store_is_replica(store);
}

void compressor_review(compressor *compressor) {
    store *store = compressor->store;
    if (compressor->is_active != should_be_active(store)) {
        compressor_reset(compressor);
        compressor->is_active = compressor->has_values_to_recode = !compressor->is_active;
        store->compression.encoder.encode = compressor->is_active ? encode : NULL;
    }
    compressor->seen_version = store->compression.version;
    if (compressor->is_active) choose_dictionaries(compressor);
    compressor->retiring = find_retiring(compressor);
    count_context(compressor);
}

void compressor_follow(compressor *compressor) {
    const store *store = compressor->store;
    if (compressor->is_active != should_be_active(store) || compressor->seen_version != store->compression.version)
        compressor_review(compressor);
}

void compressor_init(compressor *compressor, store *store, const cluster_clock *clock) {
    *compressor = (struct compressor){store, clock};
    compressor->output.meter = buffer_meter(compressor);
    store->compression.encoder = (value_encoder){.forget = forget, .context = compressor};
}
