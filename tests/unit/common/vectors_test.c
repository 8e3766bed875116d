/* Each build of the loops that this processor can run, against the same work done a byte at a time. */
#include "common/vectors.h"

#include <stdlib.h>
#include <xxhash.h>

#include "tests/unit/runner.h"

enum { ROUNDS = 300, LONGEST_BYTES = 3000 };

/* It ends where its block does, so that a sanitizer sees a read past the end. */
typedef struct sample {
    char *block, *bytes;
} sample;

static sample draw_sample(generator *random, size_t length) {
    size_t offset = 1 + random_below(random, 64);
    char *block = malloc(offset + length);
    for (size_t i = 0; i < offset + length; i++) block[i] = (char)random_next(random);
    return (sample){block, block + offset};
}

static size_t draw_length(generator *random) { return random_below(random, one_in(random, 3) ? 70 : LONGEST_BYTES); }

static const vector_loops *loops_for(int round) { return vectors_up_to(round % VECTOR_LEVEL_COUNT); }

START_TEST(counts_and_hashes_agree) {
    generator random = SEEDED_GENERATOR;
    for (int round = 0; round < ROUNDS; round++) {
        size_t length = draw_length(&random), leading = random_below(&random, length + 1), bits = 0;
        sample drawn = draw_sample(&random, length);
        uint8_t byte = one_in(&random, 2) ? 0 : 0xff;
        memset(drawn.bytes, byte, leading);
        while (leading < length && (uint8_t)drawn.bytes[leading] == byte) leading++;
        for (size_t i = 0; i < length; i++) bits += (size_t)__builtin_popcount((uint8_t)drawn.bytes[i]);

        slice bytes = {drawn.bytes, length};
        EXPECT(loops_for(round)->count_bits(bytes) == bits);
        EXPECT(loops_for(round)->count_leading(bytes, byte) == leading);
        EXPECT(loops_for(round)->xxh3(bytes) == XXH3_64bits(drawn.bytes, length));
        free(drawn.block);
    }
}
END_TEST

static bool combined_bit(bit_logic logic, const slice *sources, size_t count, size_t bit) {
    size_t set = 0;
    bool first = false;
    for (size_t i = count; i-- > 0; set += first)
        first = bit / 8 < sources[i].length && (uint8_t)sources[i].data[bit / 8] >> bit % 8 & 1;
    bool other = set > first;
    return (bool[]){
        set == count, set > 0, set % 2, !first, set == 1, first && other, first && !other, !first && other}[logic];
}

START_TEST(combining_agrees) {
    generator random = SEEDED_GENERATOR;
    for (int round = 0; round < ROUNDS; round++) {
        bit_logic logic = random_below(&random, BIT_LOGIC_COUNT);
        sample drawn[4];
        slice sources[COUNT_OF(drawn)];
        size_t count = logic == BITS_NOT ? 1 : 1 + random_below(&random, COUNT_OF(drawn)), longest = 0;
        for (size_t i = 0; i < count; i++) {
            size_t length = draw_length(&random);
            drawn[i] = draw_sample(&random, length);
            sources[i] = (slice){drawn[i].bytes, length};
            longest = MAX(longest, length);
        }
        sample result = draw_sample(&random, longest);
        loops_for(round)->combine(result.bytes, longest, logic, sources, count);
        for (size_t bit = 0; bit < 8 * longest; bit++)
            EXPECT(((uint8_t)result.bytes[bit / 8] >> bit % 8 & 1) == combined_bit(logic, sources, count, bit));
        for (size_t i = 0; i < count; i++) free(drawn[i].block);
        free(result.block);
    }
}
END_TEST

static uint8_t six_at(const char *packed, size_t index) {
    unsigned value = 0;
    for (size_t bit = 6 * index + 6; bit-- > 6 * index;) value = value << 1 | ((uint8_t)packed[bit / 8] >> bit % 8 & 1);
    return (uint8_t)value;
}

START_TEST(sixes_agree) {
    generator random = SEEDED_GENERATOR;
    for (int round = 0; round < ROUNDS / 10; round++) {
        size_t count = SIXES_STEP * (1 + random_below(&random, 400));
        sample packed = draw_sample(&random, count / 4 * 3), drawn = draw_sample(&random, count);
        uint8_t *values = (uint8_t *)drawn.bytes, *expected = malloc(count);
        unsigned counts[SIXES_VALUES] = {0};
        bool is_uniform = one_in(&random, 3);
        if (is_uniform) memset(packed.bytes, 0, count / 4 * 3);
        for (size_t i = 0; i < count; i++) {
            values[i] = is_uniform ? 9 : values[i] % SIXES_VALUES;
            expected[i] = MAX(values[i], six_at(packed.bytes, i));
        }
        loops_for(round)->raise_to_sixes(values, packed.bytes, count);
        loops_for(round)->pack_sixes(packed.bytes, values, count);
        loops_for(round)->count_sixes(counts, values, count);
        for (size_t i = 0; i < count; i++)
            EXPECT(values[i] == expected[i] && six_at(packed.bytes, i) == expected[i] && counts[expected[i]]--);
        for (size_t value = 0; value < SIXES_VALUES; value++) EXPECT(!counts[value]);
        free(packed.block);
        free(drawn.block);
        free(expected);
    }
}
END_TEST

SEEDED_SUITE("common/vectors", 2, counts_and_hashes_agree, combining_agrees, sixes_agree)
