/* A small seeded generator (SplitMix64) for sampling, so that a simulation replays. It is not for secrets. */
#pragma once

#include "common/basics.h"

typedef struct generator {
    uint64_t state;
} generator;

/* One addition. The high bits are spread evenly, but each draw follows plainly from the one before. */
static inline uint64_t random_next_rough(generator *generator) { return generator->state += 0x9e3779b97f4a7c15; }

static inline uint64_t random_next(generator *generator) {
    uint64_t bits = random_next_rough(generator);
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

/* A number from 0 to `bound - 1`. */
static inline uint64_t random_below(generator *generator, uint64_t bound) {
    return (uint64_t)(((unsigned __int128)random_next(generator) * bound) >> 64);
}
