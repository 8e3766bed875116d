#include "server/store/compression/training.h"

#include <zdict.h>
#include <zstd.h>

#include "common/invariant.h"
#include "server/store/compression/dictionary_set.h"

enum {
    PIECE_BYTES = 16 * KIB, /* long values are cut up, since zstd needs many samples */
    HELD_OUT_PART = 8,
    LEAST_TRAINED_BYTES = 32 * KIB,
    /* zstd's own default. A larger one gains a few percent, and takes several times the memory to compress with. */
    LARGEST_DICTIONARY_BYTES = 110 * KIB,
    SAMPLE_BYTES_PER_DICTIONARY_BYTE = 16,
    SHRINKING_PERCENT = 97,
};

training *training_create(uint32_t kinds, size_t limit_bytes, meter *meter) {
    training *created = memory_allocate(NULL, sizeof *created);
    *created = (training){kinds, .limit_bytes = limit_bytes};
    sample_run empty = {{.meter = meter}, {.meter = meter}};
    for (int kind = 0; kind < VALUE_KINDS; kind++)
        created->samples[kind] = (kind_sample){empty, empty, {.meter = meter}};
    return created;
}

static void free_run(sample_run *run) {
    buffer_free(&run->bytes);
    buffer_free(&run->lengths);
}

void training_destroy(training *training) {
    for (kind_sample *each = training->samples; each < training->samples + VALUE_KINDS; each++) {
        free_run(&each->trained);
        free_run(&each->held_out);
        buffer_free(&each->rival);
        buffer_free(&each->dictionary);
    }
    memory_free(NULL, training, sizeof *training);
}

static size_t count_of(const sample_run *run) { return BUFFER_COUNT(&run->lengths, size_t); }

void training_add(training *training, int kind, slice value) {
    kind_sample *sample = &training->samples[kind];
    while (value.length >= COMPRESSIBLE_LEAST_BYTES && !training_is_full(training)) {
        slice piece = slice_first(value, PIECE_BYTES);
        bool is_held_out = (count_of(&sample->trained) + count_of(&sample->held_out)) % HELD_OUT_PART == 1;
        sample_run *run = is_held_out ? &sample->held_out : &sample->trained;
        buffer_append(&run->bytes, piece);
        *BUFFER_PUSH(&run->lengths, size_t) = piece.length;
        training->sampled_bytes += piece.length;
        value = slice_after(value, piece.length);
    }
}

/* Values that do not shrink even when they are compressed together gain nothing from a dictionary. Finding that out
 * costs a hundredth of a training. */
static bool shrinks_as_a_whole(ZSTD_CCtx *context, slice bytes) {
    buffer output = {0};
    size_t limit_bytes = bytes.length / 100 * SHRINKING_PERCENT;
    size_t result =
        ZSTD_compressCCtx(context, buffer_reserve(&output, limit_bytes), limit_bytes, bytes.data, bytes.length, 1);
    buffer_free(&output);
    return !ZSTD_isError(result);
}

static void train(kind_sample *sample, int kind) {
    const sample_run *run = &sample->trained;
    size_t capacity = MIN(run->bytes.length / SAMPLE_BYTES_PER_DICTIONARY_BYTE, LARGEST_DICTIONARY_BYTES);
    size_t length = ZDICT_trainFromBuffer(buffer_reserve(&sample->dictionary, capacity), capacity, run->bytes.data,
                                          BUFFER_ITEMS(&run->lengths, size_t), (unsigned)count_of(run));
    if (ZDICT_isError(length)) return;
    sample->dictionary.length = length;
    value_kind_mark_dictionary(sample->dictionary.data, kind);
}

static size_t compressed_bytes(ZSTD_CCtx *context, const sample_run *run, const buffer *dictionary, int kind) {
    ZSTD_CDict *prepared = dictionary->length ? value_kind_prepare(kind, buffer_slice(dictionary)) : NULL;
    if (!prepared) return run->bytes.length;
    buffer output = {0};
    size_t total = 0;
    slice rest = buffer_slice(&run->bytes);
    for (size_t i = 0; i < count_of(run); i++) {
        slice value = slice_first(rest, BUFFER_ITEMS(&run->lengths, size_t)[i]);
        size_t length = compress_value(context, prepared, 0, value, &output).length;
        total += length ? length : value.length;
        rest = slice_after(rest, value.length);
    }
    buffer_free(&output);
    ZSTD_freeCDict(prepared);
    return total;
}

void training_run(training *training) {
    ZSTD_CCtx *context = ZSTD_createCCtx();
    INVARIANT(context);
    for (int kind = 0; kind < VALUE_KINDS; kind++) {
        kind_sample *sample = &training->samples[kind];
        slice trained = buffer_slice(&sample->trained.bytes);
        if (trained.length >= LEAST_TRAINED_BYTES && shrinks_as_a_whole(context, trained)) train(sample, kind);
        sample->new_bytes = compressed_bytes(context, &sample->held_out, &sample->dictionary, kind);
        sample->rival_bytes = compressed_bytes(context, &sample->held_out, &sample->rival, kind);
    }
    ZSTD_freeCCtx(context);
}

size_t training_saved_bytes(const training *training) {
    size_t saved_bytes = 0;
    for (const kind_sample *each = training->samples; each < training->samples + VALUE_KINDS; each++) {
        size_t tested_bytes = each->held_out.bytes.length, all_bytes = tested_bytes + each->trained.bytes.length;
        if (each->new_bytes) saved_bytes += all_bytes - all_bytes * each->new_bytes / tested_bytes;
    }
    return saved_bytes;
}
