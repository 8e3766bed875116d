/* What the fuzz targets share. A target is one file, which defines the first two functions. It states what must hold
 * with EXPECT and Check's other macros, which abort here, so that libFuzzer keeps the input. */
#pragma once

#include "tests/sim/cluster.h"

/* Tries one input, and leaves nothing behind. */
void fuzz_try(slice input);

/* Offers the inputs to start from, and the words of the dictionary. `TARGET --prepare DIRECTORY` calls it. */
void fuzz_prepare(void);
void fuzz_offer_seed(slice input);
void fuzz_offer_word(slice word);
void fuzz_offer_words(const char *separated_by_spaces);

/* libFuzzer's mutations, and the function by which a target may replace them. Both return the new length. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t length, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t length, size_t capacity, unsigned seed);

/* An input that has run out gives zeros, and empty slices. */
static inline slice take_bytes(slice *input, size_t count) {
    slice taken = slice_first(*input, count);
    *input = slice_after(*input, taken.length);
    return taken;
}

static inline uint8_t take_byte(slice *input) { return input->length ? (uint8_t)*take_bytes(input, 1).data : 0; }

/* Takes the separator too, if there is one, and returns what was before it. */
static inline slice take_until(slice *input, slice separator) {
    const char *found = memmem(input->data, input->length, separator.data, separator.length);
    slice taken = take_bytes(input, found ? (size_t)(found - input->data) : input->length);
    take_bytes(input, separator.length);
    return taken;
}
