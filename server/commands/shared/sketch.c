#include "server/commands/shared/sketch.h"

#include <endian.h>
#include <math.h>

#include "common/vectors.h"

enum { ENCODING_AT = 4, DENSE = 0, SPARSE = 1 };
enum { INDEX_BITS = 14, RANK_BITS = 64 - INDEX_BITS, REGISTER_BITS = 6, REGISTER_MASK = (1 << REGISTER_BITS) - 1 };
enum { LONG_ZEROS = 0x40, VALUES = 0x80, SHORT_ZEROS_LIMIT = 64, VALUES_LIMIT = 4, SPARSE_VALUE_LIMIT = 32 };

/* How many times a change looks for neighbouring runs to join. With this number, the same commands give the same bytes
 * as in Redis. */
enum { JOIN_STEPS = 5 };

bool is_sketch(slice string) {
    if (string.length < SKETCH_HEADER_BYTES || memcmp(string.data, "HYLL", 4) != 0) return false;
    return sketch_is_dense(string) ? string.length == SKETCH_DENSE_BYTES : string.data[ENCODING_AT] == SPARSE;
}

bool sketch_is_dense(slice sketch) { return sketch.data[ENCODING_AT] == DENSE; }

/* For up to eight bytes. A copy of a varying length would be a call, and the load would have to wait for it. */
static uint64_t little_endian(slice bytes) {
    uint64_t word = 0;
    if (bytes.length == sizeof word) return le64toh(*(uint64_t *)memcpy(&word, bytes.data, sizeof word));
    for (size_t i = bytes.length; i-- > 0;) word = word << 8 | (uint8_t)bytes.data[i];
    return word;
}

/* MurmurHash64A, with the seed that the format fixes. */
static uint64_t hash_element(slice element) {
    const uint64_t factor = 0xc6a4a7935bd1e995, seed = 0xadc83b19, shift = 47;
    uint64_t hash = seed ^ element.length * factor;
    for (; element.length >= 8; element = slice_after(element, 8)) {
        uint64_t word = little_endian((slice){element.data, 8}) * factor;
        hash = (hash ^ (word ^ word >> shift) * factor) * factor;
    }
    if (element.length) hash = (hash ^ little_endian(element)) * factor;
    hash = (hash ^ hash >> shift) * factor;
    return hash ^ hash >> shift;
}

observation observe_element(slice element) {
    uint64_t hash = hash_element(element);
    int zeros = __builtin_ctzll(hash >> INDEX_BITS | (uint64_t)1 << RANK_BITS);
    return (observation){hash % SKETCH_REGISTERS, (uint8_t)(zeros + 1)};
}

void sketch_dense_prefetch(slice sketch, observation observation) {
    memory_prefetch(sketch.data + SKETCH_HEADER_BYTES + observation.index * REGISTER_BITS / 8);
}

sketch_patch sketch_dense_patch(slice sketch, observation observation) {
    size_t bit = observation.index * REGISTER_BITS, shift = bit % 8;
    sketch_patch patch = {SKETCH_HEADER_BYTES + bit / 8, shift + REGISTER_BITS > 8 ? 2 : 1};
    const uint8_t *bytes = (const uint8_t *)sketch.data + patch.offset;
    uint64_t word = bytes[0] | (uint64_t)bytes[patch.length - 1] << 8;
    uint64_t old = word >> shift & REGISTER_MASK;
    if (old >= observation.value) return (sketch_patch){0};
    word += (observation.value - old) << shift;
    patch.bytes[0] = (char)word;
    patch.bytes[1] = (char)(word >> 8);
    return patch;
}

typedef struct sparse_run {
    uint8_t value;
    size_t count;
    size_t bytes; /* 0 at the end of the string, or if the run is cut off */
} sparse_run;

static inline sparse_run run_at(slice sketch, size_t offset) {
    if (offset >= sketch.length) return (sparse_run){0};
    unsigned code = (uint8_t)sketch.data[offset];
    if (code & VALUES) return (sparse_run){(uint8_t)((code - VALUES) / VALUES_LIMIT + 1), code % VALUES_LIMIT + 1, 1};
    if (!(code & LONG_ZEROS)) return (sparse_run){0, code + 1, 1};
    if (offset + 1 == sketch.length) return (sparse_run){0};
    return (sparse_run){0, ((code - LONG_ZEROS) << 8 | (uint8_t)sketch.data[offset + 1]) + 1, 2};
}

/* Returns the end of what it wrote, which is nothing for a count of 0. */
static char *write_run(char *out, uint8_t value, size_t count) {
    if (!count) return out;
    if (!value && count > SHORT_ZEROS_LIMIT) *out++ = (char)(LONG_ZEROS | (count - 1) >> 8);
    *out++ = (char)(value ? VALUES + (size_t)(value - 1) * VALUES_LIMIT + count - 1 : count - 1);
    return out;
}

/* All ones if the byte looks like the start of a long run. */
static inline uint8_t long_mask(uint8_t code) { return (code & (VALUES | LONG_ZEROS)) == LONG_ZEROS ? 0xff : 0; }

static bool merge_sparse(registers *registers, slice sketch) {
    run_position at = {SKETCH_HEADER_BYTES};
    for (sparse_run run; (run = run_at(sketch, at.offset)).bytes; at.offset += run.bytes, at.index += run.count) {
        if (at.index + run.count > SKETCH_REGISTERS) return false;
        for (size_t i = at.index; run.value && i < at.index + run.count; i++)
            registers->values[i] = MAX(registers->values[i], run.value);
    }
    return at.offset == sketch.length && at.index == SKETCH_REGISTERS;
}

/* Finds how many registers have each value. Runs of one byte are only tallied, and decoded once for each code. */
static bool count_sparse(unsigned counts[static SIXES_VALUES], slice sketch) {
    unsigned tally[UINT8_MAX + 1] = {0}, short_zeros = 0;
    size_t total = 0;
    for (size_t at = SKETCH_HEADER_BYTES; at < sketch.length; at++) {
        uint8_t code = (uint8_t)sketch.data[at];
        tally[code]++;
        if (!long_mask(code)) continue;
        if (at + 1 == sketch.length) return false;
        total += run_at(sketch, at++).count;
    }
    for (unsigned code = 0; code < SHORT_ZEROS_LIMIT; code++) short_zeros += (code + 1) * tally[code];
    counts[0] = (unsigned)(total += short_zeros);
    for (size_t value = 1; value <= SPARSE_VALUE_LIMIT; value++) {
        const unsigned *runs = &tally[VALUES + (value - 1) * VALUES_LIMIT];
        total += counts[value] = runs[0] + 2 * runs[1] + 3 * runs[2] + 4 * runs[3];
    }
    return total == SKETCH_REGISTERS;
}

bool registers_merge(registers *registers, slice sketch) {
    if (!sketch_is_dense(sketch)) return merge_sparse(registers, sketch);
    vectors()->raise_to_sixes(registers->values, sketch.data + SKETCH_HEADER_BYTES, SKETCH_REGISTERS);
    return true;
}

/* The estimator is Otmar Ertl's (arXiv:1702.01284). Its two series correct for the registers that are still empty and
 * for those that are full. Each is summed until it stops changing. */
static double sigma(double x) {
    if (x == 1) return INFINITY;
    double sum = x, before, weight = 1;
    do {
        before = sum;
        x *= x;
        sum += x * weight;
        weight *= 2;
    } while (sum != before);
    return sum;
}

static double tau(double x) {
    if (x == 0 || x == 1) return 0;
    double sum = 1 - x, before, weight = 1;
    do {
        before = sum;
        x = sqrt(x);
        weight /= 2;
        sum -= (1 - x) * (1 - x) * weight;
    } while (sum != before);
    return sum / 3;
}

static int64_t estimate_from(const unsigned counts[static SIXES_VALUES]) {
    const double all = SKETCH_REGISTERS;
    double sum = all * tau(1 - counts[RANK_BITS + 1] / all);
    int value = RANK_BITS;
    while (sum == 0 && value > 0 && !counts[value]) value--;
    for (; value > 0; value--) sum = (sum + counts[value]) / 2;
    sum += all * sigma(counts[0] / all);
    double estimate = M_LOG2E / 2 * all * all / sum;
    return estimate < 0x1p63 ? llround(estimate) : INT64_MAX;
}

int64_t registers_estimate(const registers *registers) {
    unsigned counts[SIXES_VALUES] = {0};
    vectors()->count_sixes(counts, registers->values, SKETCH_REGISTERS);
    return estimate_from(counts);
}

bool sketch_estimate(slice sketch, int64_t *estimate) {
    if (sketch_is_dense(sketch)) {
        registers held = {0};
        registers_merge(&held, sketch);
        *estimate = registers_estimate(&held);
        return true;
    }
    unsigned counts[SIXES_VALUES] = {0};
    if (!count_sparse(counts, sketch)) return false;
    *estimate = estimate_from(counts);
    return true;
}

static void observe_dense(sketch_draft *draft, observation observation) {
    sketch_patch patch = sketch_dense_patch(buffer_slice(&draft->bytes), observation);
    memcpy(draft->bytes.data + patch.offset, patch.bytes, patch.length);
    draft->has_changed |= patch.length != 0;
}

void draft_fill_dense(sketch_draft *draft, const registers *registers) {
    draft->bytes.data[ENCODING_AT] = DENSE;
    draft->bytes.length = SKETCH_HEADER_BYTES;
    char *packed = buffer_extend(&draft->bytes, SKETCH_DENSE_BYTES - SKETCH_HEADER_BYTES);
    vectors()->pack_sixes(packed, registers->values, SKETCH_REGISTERS);
}

static bool make_dense(sketch_draft *draft) {
    registers held = {0};
    if (!registers_merge(&held, buffer_slice(&draft->bytes))) return false;
    draft_fill_dense(draft, &held);
    draft->has_changed = true;
    return true;
}

static void replace(buffer *bytes, size_t offset, size_t old_length, slice replacement) {
    size_t rest = bytes->length - offset - old_length;
    buffer_reserve(bytes, replacement.length);
    memmove(bytes->data + offset + replacement.length, bytes->data + offset + old_length, rest);
    slice_copy(bytes->data + offset, replacement);
    bytes->length = offset + replacement.length + rest;
}

static void join_runs(buffer *bytes, size_t offset) {
    for (int step = 0; step < JOIN_STEPS; step++) {
        sparse_run run = run_at(buffer_slice(bytes), offset), next = run_at(buffer_slice(bytes), offset + run.bytes);
        if (run.value && run.value == next.value && run.count + next.count <= VALUES_LIMIT) {
            write_run(bytes->data + offset, run.value, run.count + next.count);
            replace(bytes, offset + run.bytes, next.bytes, SLICE(""));
        } else {
            offset += run.bytes;
        }
    }
}

enum { SKIPPED_BYTES = 32 };

/* Moves on by SKIPPED_BYTES, or one less if a run starts in the last of them and ends behind it. Each byte is judged by
 * the two before it, so that the compiler can use vectors. That is ambiguous only after long runs side by side, which
 * no command writes. It then returns false. */
static bool skip_runs(slice sketch, run_position *at) {
    const uint8_t *codes = (const uint8_t *)sketch.data + at->offset;
    uint8_t is_ambiguous = long_mask(codes[-1]) & ~long_mask(codes[-2]);
    uint16_t low = 0, high = 0, starts = 0;
    for (ptrdiff_t i = 0; i < SKIPPED_BYTES; i++) {
        uint8_t code = codes[i], own = long_mask(code), last = long_mask(codes[i - 1]),
                earlier = long_mask(codes[i - 2]);
        uint8_t is_first = own & ~last, is_second = last & ~earlier;
        uint8_t short_bits = code & VALUES ? VALUES_LIMIT - 1 : SHORT_ZEROS_LIMIT - 1;
        is_ambiguous |= own & last & earlier;
        low += (uint8_t)(code & (is_second | (short_bits & ~is_first)));
        high += (uint8_t)(code & is_first & (SHORT_ZEROS_LIMIT - 1));
        starts += (uint8_t)(is_first & 1);
    }
    at->offset += SKIPPED_BYTES;
    at->index += ((size_t)high << 8) + low + SKIPPED_BYTES - starts;
    if (long_mask(codes[SKIPPED_BYTES - 1]) & ~long_mask(codes[SKIPPED_BYTES - 2])) {
        at->offset--;
        at->index -= (size_t)(codes[SKIPPED_BYTES - 1] - LONG_ZEROS) << 8;
    }
    return !is_ambiguous;
}

/* Finds the run that holds the register, and leaves `resume` at the one before it, if there is one. */
static sparse_run find_run(sketch_draft *draft, size_t index, run_position *found) {
    slice sketch = buffer_slice(&draft->bytes);
    run_position at = draft->resume;
    if (!at.offset || index < at.index + run_at(sketch, at.offset).count) at = (run_position){SKETCH_HEADER_BYTES};
    for (run_position next = at; next.offset + SKIPPED_BYTES < sketch.length; at = next)
        if (!skip_runs(sketch, &next) || next.index + run_at(sketch, next.offset).count > index) break;
    run_position before = at;
    sparse_run run;
    while ((run = run_at(sketch, at.offset)).bytes && at.index + run.count <= index) {
        before = at;
        at = (run_position){at.offset + run.bytes, at.index + run.count};
    }
    draft->resume = before;
    *found = at;
    return run;
}

static bool observe_as_dense(sketch_draft *draft, observation observation) {
    if (!sketch_is_dense(buffer_slice(&draft->bytes)) && !make_dense(draft)) return false;
    observe_dense(draft, observation);
    return true;
}

bool draft_observe(sketch_draft *draft, observation observation) {
    if (sketch_is_dense(buffer_slice(&draft->bytes)) || observation.value > SPARSE_VALUE_LIMIT)
        return observe_as_dense(draft, observation);
    run_position at;
    sparse_run run = find_run(draft, observation.index, &at);
    if (!run.bytes) return false;
    if (run.value >= observation.value) return true;

    char split[2 + 1 + 2], *end = write_run(split, run.value, observation.index - at.index);
    end = write_run(end, observation.value, 1);
    end = write_run(end, run.value, at.index + run.count - observation.index - 1);
    size_t length = (size_t)(end - split);
    if (length > run.bytes && draft->bytes.length + length - run.bytes > SKETCH_SPARSE_LIMIT_BYTES)
        return observe_as_dense(draft, observation);
    replace(&draft->bytes, at.offset, run.bytes, (slice){split, length});
    join_runs(&draft->bytes, draft->resume.offset);
    draft->has_changed = true;
    return true;
}

void draft_observe_all(sketch_draft *draft, const registers *registers) {
    slice values = {(const char *)registers->values, SKETCH_REGISTERS};
    for (size_t i = 0; (i += vectors()->count_leading(slice_after(values, i), 0)) < SKETCH_REGISTERS; i++)
        draft_observe(draft, (observation){i, registers->values[i]});
}
