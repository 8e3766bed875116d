#include "server/commands/shared/sketch.h"

#include <endian.h>
#include <math.h>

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

static uint64_t little_endian(slice bytes) {
    uint64_t word = 0;
    slice_copy((char *)&word, bytes);
    return le64toh(word);
}

/* MurmurHash64A, with the seed that the format fixes. */
static uint64_t hash_element(slice element) {
    const uint64_t factor = 0xc6a4a7935bd1e995, seed = 0xadc83b19, shift = 47;
    uint64_t hash = seed ^ element.length * factor;
    for (; element.length >= 8; element = slice_after(element, 8)) {
        uint64_t word = little_endian(slice_first(element, 8)) * factor;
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

sketch_patch sketch_dense_patch(slice sketch, observation observation) {
    size_t bit = observation.index * REGISTER_BITS, shift = bit % 8;
    sketch_patch patch = {SKETCH_HEADER_BYTES + bit / 8, shift + REGISTER_BITS > 8 ? 2 : 1};
    uint64_t word = little_endian((slice){sketch.data + patch.offset, patch.length});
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

static sparse_run run_at(slice sketch, size_t offset) {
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

static void raise_to(uint8_t *value, unsigned least) { *value = (uint8_t)MAX(*value, least); }

/* Three bytes hold four registers. */
static void merge_dense(registers *registers, slice sketch) {
    const uint8_t *bytes = (const uint8_t *)sketch.data + SKETCH_HEADER_BYTES;
    for (uint8_t *value = registers->values; value < registers->values + SKETCH_REGISTERS; value += 4, bytes += 3) {
        unsigned four = bytes[0] | bytes[1] << 8 | bytes[2] << 16;
        for (int i = 0; i < 4; i++) raise_to(&value[i], four >> i * REGISTER_BITS & REGISTER_MASK);
    }
}

bool registers_merge(registers *registers, slice sketch) {
    if (sketch_is_dense(sketch)) {
        merge_dense(registers, sketch);
        return true;
    }
    run_position at = {SKETCH_HEADER_BYTES};
    for (sparse_run run; (run = run_at(sketch, at.offset)).bytes; at.offset += run.bytes, at.index += run.count) {
        if (at.index + run.count > SKETCH_REGISTERS) return false;
        for (size_t i = 0; run.value && i < run.count; i++) raise_to(&registers->values[at.index + i], run.value);
    }
    return at.offset == sketch.length && at.index == SKETCH_REGISTERS;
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

int64_t registers_estimate(const registers *registers) {
    /* Several histograms are filled in turn: neighbouring registers are often equal, and increments of one counter
     * cannot overlap in the CPU. */
    enum { LANES = 4 };
    unsigned lanes[LANES][REGISTER_MASK + 1] = {0}, counts[REGISTER_MASK + 1] = {0};
    for (size_t i = 0; i < SKETCH_REGISTERS; i++) lanes[i % LANES][registers->values[i]]++;
    for (size_t lane = 0; lane < LANES; lane++)
        for (size_t value = 0; value <= REGISTER_MASK; value++) counts[value] += lanes[lane][value];

    const double all = SKETCH_REGISTERS;
    double sum = all * tau(1 - counts[RANK_BITS + 1] / all);
    for (int value = RANK_BITS; value > 0; value--) sum = (sum + counts[value]) / 2;
    sum += all * sigma(counts[0] / all);
    double estimate = M_LOG2E / 2 * all * all / sum;
    return estimate < 0x1p63 ? llround(estimate) : INT64_MAX;
}

static void observe_dense(sketch_draft *draft, observation observation) {
    sketch_patch patch = sketch_dense_patch(buffer_slice(&draft->bytes), observation);
    memcpy(draft->bytes.data + patch.offset, patch.bytes, patch.length);
    draft->has_changed |= patch.length != 0;
}

bool draft_make_dense(sketch_draft *draft) {
    enum { REGISTERS_BYTES = SKETCH_DENSE_BYTES - SKETCH_HEADER_BYTES };
    if (sketch_is_dense(buffer_slice(&draft->bytes))) return true;
    registers held = {0};
    if (!registers_merge(&held, buffer_slice(&draft->bytes))) return false;
    draft->bytes.data[ENCODING_AT] = DENSE;
    draft->bytes.length = SKETCH_HEADER_BYTES;
    memset(buffer_extend(&draft->bytes, REGISTERS_BYTES), 0, REGISTERS_BYTES);
    for (size_t i = 0; i < SKETCH_REGISTERS; i++)
        if (held.values[i]) observe_dense(draft, (observation){i, held.values[i]});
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

/* Finds the run that holds the register, and leaves `resume` at the one before it, if there is one. */
static sparse_run find_run(sketch_draft *draft, size_t index, run_position *found) {
    slice sketch = buffer_slice(&draft->bytes);
    run_position at = draft->resume;
    if (!at.offset || index < at.index + run_at(sketch, at.offset).count) at = (run_position){SKETCH_HEADER_BYTES};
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
    if (!draft_make_dense(draft)) return false;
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
