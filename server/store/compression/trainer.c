#include "server/store/compression/trainer.h"

enum {
    LARGEST_SAMPLE_BYTES = 2 * MIB,
    LEAST_SAMPLE_BYTES = 128 * KIB,
    SAMPLE_PART_OF_ALLOWANCE = 16,
    WALKED_KEY_LIMIT = 1 << 20,
    WRITES_SAMPLED_MS = 2000,
    /* A dictionary from a sample of under half the size is trained again once this many times as much is written. */
    PROVISIONAL_FACTOR = 4,
    BETTER_PERCENT = 97,
    DICTIONARY_PART_OF_LIMIT = 8,
    SHORTEST_REST_MS = 1000,
    REST_DOUBLING_LIMIT = 8,
    /* A result that cannot be added is tried again this often, and dropped after this long. */
    RETRY_MS = 100,
    RESULT_LIFE_MS = 60000,
    ESTIMATE = -1,
};

static store *store_of(const trainer *trainer) { return trainer->compressor->store; }

void trainer_free(trainer *trainer) {
    if (trainer->training) training_destroy(trainer->training);
    buffer_free(&trainer->plain);
    trainer->training = trainer->compressor->sampling = NULL;
    trainer->state = TRAINER_IDLE;
}

static void begin(trainer *trainer, int kind) {
    memory_account *account = store_of(trainer)->host.account;
    size_t limit_bytes = MIN(account->allowance_bytes / SAMPLE_PART_OF_ALLOWANCE, LARGEST_SAMPLE_BYTES);
    trainer->training = training_create(kind == ESTIMATE ? UINT32_MAX : 1U << kind,
                                        MAX(limit_bytes, 2 * (size_t)LEAST_SAMPLE_BYTES), &account->links);
    trainer->plain.meter = &account->links;
    trainer->state = TRAINER_SAMPLING;
    trainer->kind = kind;
    trainer->resets = trainer->compressor->resets;
    trainer->walk = (value_walk){0};
    trainer->walk_due_ms = 0;
    if (kind == ESTIMATE) return;

    /* An old dictionary is no rival: it has to go, however good it is. */
    const kind_state *state = &trainer->compressor->kinds[kind];
    if (!state->prepared || dictionary_age_ms(store_of(trainer), state->id) >= DICTIONARY_REPLACED_MS) return;
    buffer_append(&trainer->training->samples[kind].rival,
                  store_of(trainer)->compression.dictionaries.by_id[state->id]->bytes);
    trainer->compressor->sampling = trainer->training;
    trainer->walk_due_ms = trainer->clock->local_ms + WRITES_SAMPLED_MS;
}

/* Kinds without a dictionary come first. Returns when one will have rested, if none begins now. */
static int64_t begin_next(trainer *trainer) {
    const compressor *compressor = trainer->compressor;
    int64_t due_ms = NEVER;
    int chosen = -1;
    for (uint32_t needy = compressor->needy_kinds; needy; needy &= needy - 1) {
        int kind = __builtin_ctz(needy);
        if (trainer->rests[kind].until_ms > trainer->clock->local_ms)
            due_ms = MIN(due_ms, trainer->rests[kind].until_ms);
        else if (chosen < 0 || (compressor->kinds[chosen].prepared && !compressor->kinds[kind].prepared))
            chosen = kind;
    }
    if (chosen < 0 && !trainer->estimate.is_wanted) return due_ms;
    begin(trainer, trainer->estimate.is_wanted ? ESTIMATE : chosen);
    return 0;
}

/* Returns how many bytes it has taken. */
static size_t sample_value(trainer *trainer, const held_value *held) {
    const store *store = store_of(trainer);
    if (entry_is_dead(held->entry, store->now->ms) || member_is_dead(&held->field, store->now->ms)) return 0;
    int id = held_dictionary_id(held);
    const value_dictionary *dictionary = id < 0 ? NULL : store->compression.dictionaries.by_id[id];
    if (id >= 0 && !dictionary) return 0;
    slice stored = held->field.value;
    int kind = dictionary ? value_kind_of_dictionary(dictionary->bytes) : value_kind_of(stored);
    if (!training_wants(trainer->training, kind)) return 0;
    slice plain = dictionary ? compressor_decode(trainer->compressor, stored, &trainer->plain) : stored;
    training_add(trainer->training, kind, plain);
    return plain.length;
}

static bool has_sample(const trainer *trainer) {
    return training_is_full(trainer->training) || trainer->walk.keys.has_ended ||
           trainer->walk.passed_keys >= WALKED_KEY_LIMIT;
}

static void sample_table(trainer *trainer, int64_t until_us) {
    trainer->compressor->sampling = NULL;
    do {
        for (size_t bytes = 0; bytes < WALK_STEP_BYTES && !has_sample(trainer); bytes += WALK_BYTES_PER_ENTRY) {
            held_value held;
            if (value_walk_step(&trainer->walk, store_of(trainer), true, &held)) bytes += sample_value(trainer, &held);
        }
        clock_tick(trainer->clock);
    } while (!has_sample(trainer) && trainer->clock->local_us < until_us);
}

static void run_training(void *argument) { training_run(((const trainer *)argument)->training); }

static void note_result(void *argument) {
    trainer *trainer = argument;
    clock_tick(trainer->clock);
    trainer->state = TRAINER_HAS_RESULT;
    trainer->trainings++;
    trainer->spent_us += (uint64_t)(trainer->clock->local_us - trainer->began_us);
}

static int64_t sample(trainer *trainer, int64_t until_us) {
    if (!has_sample(trainer) && trainer->clock->local_ms < trainer->walk_due_ms) return trainer->walk_due_ms;
    sample_table(trainer, until_us);
    if (!has_sample(trainer)) return 0;
    trainer->began_us = trainer->clock->local_us;
    trainer->state = trainer->training->sampled_bytes < LEAST_SAMPLE_BYTES ? TRAINER_HAS_RESULT : TRAINER_RUNNING;
    if (trainer->state == TRAINER_RUNNING) trainer->compute(trainer->context, run_training, note_result, trainer);
    return 0;
}

static void finish_estimate(trainer *trainer) {
    const store *store = store_of(trainer);
    size_t held_bytes = 0;
    for (int i = 0; i < store->occupancy.count; i++)
        held_bytes += store_occupied(store, i)->lasting.bytes + store_occupied(store, i)->expiring.bytes;
    double scale = (double)held_bytes / (double)MAX(trainer->walk.passed_bytes, 1);
    size_t saved_bytes = (size_t)((double)training_saved_bytes(trainer->training) * scale);
    trainer->estimate =
        (saving_estimate){false, trainer->clock->local_ms, store->used.bytes, MIN(saved_bytes, store->used.bytes)};
}

static bool is_worth_adding(const trainer *trainer, const kind_sample *result) {
    const store *store = store_of(trainer);
    size_t limit_bytes = (size_t)store->host.options->maxmemory_bytes;
    bool adds_kind = !trainer->compressor->kinds[trainer->kind].prepared;
    if (adds_kind && limit_bytes && store->compression.dictionary_memory.bytes > limit_bytes / DICTIONARY_PART_OF_LIMIT)
        return false;
    return result->dictionary.length && result->new_bytes * 100 <= result->rival_bytes * BETTER_PERCENT;
}

/* It is added even if nothing can be evicted for it, since on a full node it is what makes room. */
static bool add_dictionary(trainer *trainer, slice bytes) {
    store *store = store_of(trainer);
    if (store->is_paused || store_add_dictionary(store, bytes) < 0) return false;
    store_commit(store);
    compressor_review(trainer->compressor);
    eviction_make_room(store, 0);
    store_commit(store);
    trainer->compressor->has_values_to_recode = true;
    return true;
}

/* Returns false if the result has to wait. */
static bool finish_training(trainer *trainer) {
    const training *training = trainer->training;
    const kind_sample *result = &training->samples[trainer->kind];
    bool is_added =
        is_worth_adding(trainer, result) && trainer->clock->local_ms - trainer->began_us / 1000 < RESULT_LIFE_MS;
    if (is_added && !add_dictionary(trainer, buffer_slice(&result->dictionary))) return false;

    kind_state *state = &trainer->compressor->kinds[trainer->kind];
    size_t stored_bytes = is_added ? result->new_bytes : result->rival_bytes;
    if (stored_bytes) state->expected_permille = 1000 * stored_bytes / result->held_out.bytes.length;
    if (is_added && training->sampled_bytes < training->limit_bytes / 2)
        state->provisional_bytes = PROVISIONAL_FACTOR * training->sampled_bytes;
    trainer->compressor->needy_kinds &= ~(1U << trainer->kind);

    int *doublings = &trainer->rests[trainer->kind].doublings;
    *doublings = is_added ? 0 : MIN(*doublings + 1, REST_DOUBLING_LIMIT);
    trainer->rests[trainer->kind].until_ms = trainer->clock->local_ms + ((int64_t)SHORTEST_REST_MS << *doublings);
    return true;
}

static int64_t finish(trainer *trainer) {
    if (trainer->kind == ESTIMATE)
        finish_estimate(trainer);
    else if (!finish_training(trainer))
        return trainer->clock->local_ms + RETRY_MS;
    trainer_free(trainer);
    return 0;
}

static void start_afresh(trainer *trainer) {
    trainer_free(trainer);
    memset(trainer->rests, 0, sizeof trainer->rests);
    trainer->estimate.used_bytes = 0;
    trainer->resets = trainer->compressor->resets;
}

int64_t trainer_run(trainer *trainer, int64_t until_us) {
    if (trainer->state == TRAINER_RUNNING) return NEVER;
    if (trainer->resets != trainer->compressor->resets) start_afresh(trainer);
    switch (trainer->state) {
    case TRAINER_SAMPLING: return sample(trainer, until_us);
    case TRAINER_HAS_RESULT: return finish(trainer);
    default: return begin_next(trainer);
    }
}
