/* A dictionary and a compressed value, as a link may send them. Decoding writes no more than the stated length. What it
 * gives can be compressed again, and then decodes to the same. */
#include <zdict.h>
#include <zstd.h>

#include "common/invariant.h"
#include "server/store/compression/dictionary_set.h"
#include "tests/fuzz/fuzz.h"

#define SEPARATOR SLICE("<value>")

enum { SAMPLES = 40, DICTIONARY_BYTES = 600 };

static slice compress_with(slice dictionary, int id, slice plain, buffer *output) {
    ZSTD_CCtx *context = ZSTD_createCCtx();
    ZSTD_CDict *prepared = ZSTD_createCDict(dictionary.data, dictionary.length, 1);
    slice compressed = prepared ? compress_value(context, prepared, id, plain, output) : SLICE("");
    ZSTD_freeCDict(prepared);
    ZSTD_freeCCtx(context);
    return compressed;
}

static void decode(const dictionary_set *set, slice compressed) {
    int id = compressed_dictionary_id(compressed);
    size_t length = compressed_plain_length(compressed);
    char *plain = memory_allocate(NULL, length), *again = memory_allocate(NULL, length);
    buffer output = {0};
    if (dictionary_set_decode(set, compressed, plain)) {
        compressed = compress_with(set->by_id[id]->bytes, id, (slice){plain, length}, &output);
        INVARIANT(!compressed.length ||
                  (compressed_has_header(compressed) && dictionary_set_decode(set, compressed, again) &&
                   !memcmp(plain, again, length)));
    }
    buffer_free(&output);
    memory_free(NULL, plain, length);
    memory_free(NULL, again, length);
}

void fuzz_try(slice input) {
    dictionary_set set = {0};
    dictionary_set_exchange(&set, 0, value_dictionary_create(take_until(&input, SEPARATOR), 0));
    if (compressed_has_header(input)) decode(&set, input);
    dictionary_set_clear(&set);
}

static void offer(slice dictionary, slice plain) {
    buffer seed = {0}, output = {0};
    buffer_append(&seed, dictionary);
    buffer_append(&seed, SEPARATOR);
    buffer_append(&seed, compress_with(dictionary, 0, plain, &output));
    fuzz_offer_seed(buffer_slice(&seed));
    buffer_free(&seed);
    buffer_free(&output);
}

void fuzz_prepare(void) {
    fuzz_offer_word(SEPARATOR);
    buffer text = {0};
    size_t sizes[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        size_t start = text.length;
        buffer_print(&text, "{\"order\":%d,\"customer\":%d,\"status\":\"shipped\",\"notes\":[]}", i, i * i * 37);
        sizes[i] = text.length - start;
    }
    char trained[DICTIONARY_BYTES];
    size_t size = ZDICT_finalizeDictionary(trained, sizeof trained, text.data, DICTIONARY_BYTES / 2, text.data, sizes,
                                           SAMPLES, (ZDICT_params_t){0});
    INVARIANT(!ZDICT_isError(size));
    for (size_t length = 100; length < text.length; length *= 4) {
        offer((slice){trained, size}, slice_first(buffer_slice(&text), length));
        offer(slice_first(buffer_slice(&text), 60), slice_first(buffer_slice(&text), length));
    }
    buffer_free(&text);
}
