/* Compares a bucket's eight tags at once: with SSE2, with NEON, or, elsewhere and under LAPSE_PORTABLE, in a word. */
#pragma once

#include <endian.h>
#include <string.h>

#include "common/basics.h"

enum { TAG_COUNT = 8 };

/* The slots that matched: one bit for each, TAG_SET_STRIDE bits apart. */
typedef uint64_t tag_set;

#if defined(__SSE2__) && !defined(LAPSE_PORTABLE)
#include <emmintrin.h>

enum { TAG_SET_STRIDE = 1 };

static inline tag_set tags_match(const uint8_t *tags, uint8_t tag) {
    __m128i equal = _mm_cmpeq_epi8(_mm_loadl_epi64((const __m128i *)tags), _mm_set1_epi8((char)tag));
    return (tag_set)_mm_movemask_epi8(equal) & 0xff;
}
#elif defined(__ARM_NEON) && !defined(__ARM_BIG_ENDIAN) && !defined(LAPSE_PORTABLE)
#include <arm_neon.h>

enum { TAG_SET_STRIDE = 8 };

static inline tag_set tags_match(const uint8_t *tags, uint8_t tag) {
    return vget_lane_u64(vreinterpret_u64_u8(vceq_u8(vld1_u8(tags), vdup_n_u8(tag))), 0) & 0x8080808080808080;
}
#else
enum { TAG_SET_STRIDE = 8 };

static inline tag_set tags_match(const uint8_t *tags, uint8_t tag) {
    const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;
    uint64_t word;
    memcpy(&word, tags, sizeof word);
    uint64_t differences = le64toh(word) ^ UINT64_C(0x0101010101010101) * tag;
    return ~(((differences & low_bits) + low_bits) | differences | low_bits);
}
#endif

/* It writes all eight, since reading them just after a write of one would stall the load. */
static inline void tags_put(uint8_t *tags, unsigned index, uint8_t tag) {
    uint64_t word;
    memcpy(&word, tags, sizeof word);
    word = htole64((le64toh(word) & ~(UINT64_C(0xff) << 8 * index)) | (uint64_t)tag << 8 * index);
    memcpy(tags, &word, sizeof word);
}

/* Bit i is set if word i of the eight is odd. */
static inline unsigned tags_odd_words(const uint32_t words[static TAG_COUNT]) {
#if defined(__SSE2__) && !defined(LAPSE_PORTABLE)
    __m128i first = _mm_slli_epi32(_mm_loadu_si128((const __m128i *)words), 31);
    __m128i second = _mm_slli_epi32(_mm_loadu_si128((const __m128i *)words + 1), 31);
    return (unsigned)(_mm_movemask_ps(_mm_castsi128_ps(first)) | _mm_movemask_ps(_mm_castsi128_ps(second)) << 4);
#else
    unsigned odd = 0;
    for (unsigned i = 0; i < TAG_COUNT; i++) odd |= (words[i] & 1) << i;
    return odd;
#endif
}

static inline unsigned tag_set_first(tag_set set) { return (unsigned)__builtin_ctzll(set) / TAG_SET_STRIDE; }

static inline tag_set tag_set_rest(tag_set set) { return set & (set - 1); }
