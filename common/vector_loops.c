/* The loops of vectors.h, in the compiler's vector types. The build names their table with LOOPS_NAME, and its flags
 * set the width of a vector. */
#include "common/vectors.h"

#ifdef __AVX512VPOPCNTDQ__
#include <immintrin.h>
#endif
#define XXH_INLINE_ALL
#include <xxhash.h>

/* EACH_FOUR lists a macro's results for each four bytes of a vector. */
#define FOUR_FROM(f, i) f(i), f((i) + 1), f((i) + 2), f((i) + 3)
#if defined(__AVX512BW__)
enum { WIDTH = 64 };
#define EACH_FOUR(f) FOUR_FROM(f, 0), FOUR_FROM(f, 4), FOUR_FROM(f, 8), FOUR_FROM(f, 12)
#elif defined(__AVX2__)
enum { WIDTH = 32 };
#define EACH_FOUR(f) FOUR_FROM(f, 0), FOUR_FROM(f, 4)
#else
enum { WIDTH = 16 };
#define EACH_FOUR(f) FOUR_FROM(f, 0)
#endif

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the first of four bytes is the lowest of their number");

typedef uint8_t vector __attribute__((vector_size(WIDTH)));
typedef uint32_t vector32 __attribute__((vector_size(WIDTH)));
typedef uint64_t vector64 __attribute__((vector_size(WIDTH)));

enum { WORDS = WIDTH / 8, PACKED_WIDTH = WIDTH / 4 * 3 };

/* The rest of the vector is zero. */
static inline vector load_part(const void *bytes, size_t length) {
    vector loaded = {0};
    memcpy(&loaded, bytes, length);
    return loaded;
}

static inline vector load(const void *bytes) { return load_part(bytes, WIDTH); }

static inline void store(void *bytes, vector stored) { memcpy(bytes, &stored, WIDTH); }

static inline vector larger_of(vector a, vector b) {
    for (size_t i = 0; i < WIDTH; i++) a[i] = MAX(a[i], b[i]);
    return a;
}

static inline bool is_zero(vector bytes) {
    uint64_t any = 0;
    for (size_t i = 0; i < WORDS; i++) any |= ((vector64)bytes)[i];
    return !any;
}

/* A load or a store that spans two cache lines costs as much as two. */
static size_t bytes_until_aligned(const char *bytes) { return -(uintptr_t)bytes % WIDTH; }

/* bits_in counts for each word. */
#ifdef __AVX512VPOPCNTDQ__
enum { COUNTS_IN_VECTORS = true };

static inline vector64 bits_in(vector bytes) { return (vector64)_mm512_popcnt_epi64((__m512i)bytes); }
#else
enum { COUNTS_IN_VECTORS = false };

static inline vector64 bits_in(vector bytes) {
    vector64 counts = (vector64)bytes;
    for (size_t i = 0; i < WORDS; i++) counts[i] = (uint64_t)__builtin_popcountll(counts[i]);
    return counts;
}
#endif

/* Adds two bits to each bit of `sum`, and returns the carries. */
static inline vector add_bits(vector *sum, vector a, vector b) {
    vector odd = *sum ^ a, carries = (*sum & a) | (odd & b);
    *sum = odd ^ b;
    return carries;
}

static inline vector add_four_vectors(vector *ones, vector *twos, const char *bytes) {
    vector first = add_bits(ones, load(bytes), load(bytes + WIDTH));
    return add_bits(twos, first, add_bits(ones, load(bytes + 2 * WIDTH), load(bytes + 3 * WIDTH)));
}

/* Where a count takes an instruction for each word, this uses Harley and Seal's method: eight vectors are added bit by
 * bit, and only the carries out of that are counted. */
static size_t count_bits(slice bytes) {
    size_t at = bytes.length < 16 * WIDTH ? 0 : bytes_until_aligned(bytes.data), count = 0;
    vector ones = at ? load_part(bytes.data, at) : (vector){0}, twos = {0}, fours = {0};
    vector64 counts = {0};
    for (; !COUNTS_IN_VECTORS && at + 8 * WIDTH <= bytes.length; at += 8 * WIDTH) {
        vector first = add_four_vectors(&ones, &twos, bytes.data + at);
        counts += bits_in(add_bits(&fours, first, add_four_vectors(&ones, &twos, bytes.data + at + 4 * WIDTH)));
    }
    counts = 8 * counts + 4 * bits_in(fours) + 2 * bits_in(twos) + bits_in(ones);
    for (; at + 4 * WIDTH <= bytes.length; at += 4 * WIDTH) {
        const char *four = bytes.data + at;
        counts += bits_in(load(four)) + bits_in(load(four + WIDTH)) +
                  (bits_in(load(four + 2 * WIDTH)) + bits_in(load(four + 3 * WIDTH)));
    }
    for (; at + WIDTH <= bytes.length; at += WIDTH) counts += bits_in(load(bytes.data + at));
    if (at < bytes.length) counts += bits_in(load_part(bytes.data + at, bytes.length - at));
    for (size_t i = 0; i < WORDS; i++) count += counts[i];
    return count;
}

static size_t count_leading(slice bytes, uint8_t byte) {
    size_t at = 0;
    for (; at + 8 * WIDTH <= bytes.length; at += 8 * WIDTH) {
        vector differences = {0};
        for (size_t i = 0; i < 8; i++) differences |= load(bytes.data + at + i * WIDTH) ^ byte;
        if (!is_zero(differences)) break;
    }
    while (at + WIDTH <= bytes.length && is_zero(load(bytes.data + at) ^ byte)) at += WIDTH;
    while (at < bytes.length && (uint8_t)bytes.data[at] == byte) at++;
    return at;
}

/* Sources are combined in registers, a stripe of each at a time, so that the result is written only once. */
enum { STRIPE_VECTORS = 4, STRIPE_BYTES = STRIPE_VECTORS * WIDTH };

static inline const char *stripe_of(slice source, size_t at, char padded[static STRIPE_BYTES]) {
    if (at + STRIPE_BYTES <= source.length) return source.data + at;
    memset(padded, 0, STRIPE_BYTES);
    if (at < source.length) slice_copy(padded, slice_after(source, at));
    return padded;
}

/* `kept` starts as the first source, and `others` as zeros. */
static inline void take_source(bit_logic logic, vector *kept, vector *others, vector next) {
    *others |= logic == BITS_ONE ? *kept & next : next;
    if (logic == BITS_AND) *kept &= next;
    if (logic == BITS_XOR || logic == BITS_ONE) *kept ^= next;
}

static inline vector outcome(bit_logic logic, vector kept, vector others) {
    switch (logic) {
    case BITS_OR: return kept | others;
    case BITS_NOT: return ~kept;
    case BITS_ANDOR: return kept & others;
    case BITS_ONE:
    case BITS_DIFF: return kept & ~others;
    case BITS_DIFF1: return ~kept & others;
    default: return kept;
    }
}

static void combine(char *result, size_t length, bit_logic logic, const slice *sources, size_t count) {
    char padded[STRIPE_BYTES];
    for (size_t at = 0; at < length; at += STRIPE_BYTES) {
        vector kept[STRIPE_VECTORS], others[STRIPE_VECTORS] = {0};
        const char *stripe = stripe_of(sources[0], at, padded);
        for (size_t i = 0; i < STRIPE_VECTORS; i++) kept[i] = load(stripe + i * WIDTH);
        for (size_t source = 1; source < count; source++) {
            stripe = stripe_of(sources[source], at, padded);
            for (size_t i = 0; i < STRIPE_VECTORS; i++)
                take_source(logic, &kept[i], &others[i], load(stripe + i * WIDTH));
        }
        char *out = at + STRIPE_BYTES <= length ? result + at : padded;
        for (size_t i = 0; i < STRIPE_VECTORS; i++) store(out + i * WIDTH, outcome(logic, kept[i], others[i]));
        if (out == padded) memcpy(result + at, padded, length - at);
    }
}

/* Three bytes hold four numbers. These give where each byte of a vector comes from, to unpack and to pack. */
#define SPREAD(i) 3 * (i), 3 * (i) + 1, 3 * (i) + 2, 3 * (i) + 2
#define GATHER(i) 4 * (i), 4 * (i) + 1, 4 * (i) + 2
#define UNUSED_BYTE(i) (-1)

static inline void raise_vector(uint8_t *values, vector packed) {
    vector32 fours = (vector32)__builtin_shufflevector(packed, packed, EACH_FOUR(SPREAD));
    fours = (fours & 0x3f) | (fours << 2 & 0x3f00) | (fours << 4 & 0x3f0000) | (fours << 6 & 0x3f000000);
    store(values, larger_of(load(values), (vector)fours));
}

/* A whole vector reaches into the next one's numbers, so the last is loaded in part. */
static void raise_to_sixes(uint8_t *values, const char *packed, size_t count) {
    for (; count > WIDTH; count -= WIDTH, values += WIDTH, packed += PACKED_WIDTH) raise_vector(values, load(packed));
    if (count) raise_vector(values, load_part(packed, PACKED_WIDTH));
}

static inline void pack_vector(char *packed, const uint8_t *values, size_t length) {
    vector32 fours = (vector32)load(values);
    fours = (fours & 0x3f) | (fours >> 2 & 0xfc0) | (fours >> 4 & 0x3f000) | (fours >> 6 & 0xfc0000);
    vector bytes = __builtin_shufflevector((vector)fours, (vector)fours, EACH_FOUR(GATHER), EACH_FOUR(UNUSED_BYTE));
    memcpy(packed, &bytes, length);
}

static void pack_sixes(char *packed, const uint8_t *values, size_t count) {
    for (; count > WIDTH; count -= WIDTH, values += WIDTH, packed += PACKED_WIDTH) pack_vector(packed, values, WIDTH);
    if (count) pack_vector(packed, values, PACKED_WIDTH);
}

static inline unsigned sum_of(vector bytes) {
    vector32 pairs = ((vector32)bytes & 0xff00ff) + ((vector32)bytes >> 8 & 0xff00ff);
    uint32_t sum = 0;
    for (size_t i = 0; i < WIDTH / 4; i++) sum += pairs[i];
    return (sum & 0xffff) + (sum >> 16);
}

/* Counts `AT_ONCE` values in each pass, until all are accounted for. A HyperLogLog has only about twenty different
 * ones, so that is quicker than an increment for each. */
static void count_piece(unsigned *counts, const uint8_t *values, size_t count) {
    enum { AT_ONCE = 4 };
    size_t counted = 0;
    for (uint8_t first = 0; first < SIXES_VALUES && counted < count; first += AT_ONCE) {
        vector sums[AT_ONCE] = {0};
        for (size_t at = 0; at < count; at += WIDTH)
            for (size_t i = 0; i < AT_ONCE; i++) sums[i] -= (vector)(load(values + at) == (uint8_t)(first + i));
        for (size_t i = 0; i < AT_ONCE; i++) {
            unsigned sum = sum_of(sums[i]);
            counts[first + i] += sum;
            counted += sum;
        }
    }
}

static void count_sixes(unsigned counts[static SIXES_VALUES], const uint8_t *values, size_t count) {
    const size_t piece = (size_t)128 * WIDTH; /* so that no byte of a sum overflows */
    for (size_t at = 0; at < count; at += piece) count_piece(counts, values + at, MIN(piece, count - at));
}

static uint64_t xxh3(slice bytes) { return XXH3_64bits(bytes.data, bytes.length); }

extern const vector_loops LOOPS_NAME;
const vector_loops LOOPS_NAME = {count_bits, count_leading, combine, raise_to_sixes, pack_sixes, count_sixes, xxh3};
