#include "server/store/buckets.h"

#include <string.h>

/* The first segment doubles until it has the size of the others, so that a small table is small. */
static void resize_first_segment(buckets *buckets, size_t bytes, meter *meter) {
    buckets->segments[0] = memory_resize(meter, buckets->segments[0], buckets->first_segment_bytes, bytes);
    buckets->first_segment_bytes = bytes;
}

static void resize_directory(buckets *buckets, size_t capacity, meter *meter) {
    buckets->segments =
        memory_resize(meter, buckets->segments, buckets->segment_capacity * sizeof(char *), capacity * sizeof(char *));
    buckets->segment_capacity = capacity;
}

void buckets_add(buckets *buckets, size_t size, meter *meter) {
    size_t index = buckets->count++, offset = index * size, segment = offset / SEGMENT_BYTES;
    if (offset % SEGMENT_BYTES == 0) {
        if (segment == buckets->segment_capacity) resize_directory(buckets, MAX(1, 2 * segment), meter);
        buckets->segments[segment] = segment ? memory_allocate(meter, SEGMENT_BYTES) : NULL;
    }
    if (segment == 0 && offset == buckets->first_segment_bytes)
        resize_first_segment(buckets, MAX(size, 2 * offset), meter);
    if (index > buckets->mask) buckets->mask = 2 * buckets->mask + 1;
    memset(buckets_at(buckets, index, size), 0, size);
}

void buckets_drop_last(buckets *buckets, size_t size, meter *meter) {
    size_t index = --buckets->count, offset = index * size, segment = offset / SEGMENT_BYTES;
    if (index == (buckets->mask >> 1) + 1) buckets->mask >>= 1;
    if (offset % SEGMENT_BYTES == 0) {
        memory_free(meter, buckets->segments[segment], SEGMENT_BYTES);
        if (segment <= buckets->segment_capacity / 4) resize_directory(buckets, buckets->segment_capacity / 2, meter);
    }
    if (offset <= buckets->first_segment_bytes / 4)
        resize_first_segment(buckets, buckets->first_segment_bytes / 2, meter);
}

void buckets_free(buckets *buckets, size_t size, meter *meter) {
    for (size_t offset = 0; offset < buckets->count * size; offset += SEGMENT_BYTES)
        memory_free(meter, buckets->segments[offset / SEGMENT_BYTES],
                    offset ? SEGMENT_BYTES : buckets->first_segment_bytes);
    memory_free(meter, buckets->segments, buckets->segment_capacity * sizeof(char *));
    *buckets = (struct buckets){0};
}

void buckets_move(buckets *buckets, size_t index, size_t size, mover *mover) {
    if (index * size % SEGMENT_BYTES) return;
    if (!index) buckets->segments = memory_move(mover, buckets->segments, buckets->segment_capacity * sizeof(char *));
    char **segment = &buckets->segments[index * size / SEGMENT_BYTES];
    *segment = memory_move(mover, *segment, index ? SEGMENT_BYTES : buckets->first_segment_bytes);
}

static uint64_t reversed(uint64_t bits) {
    bits = (bits >> 1 & 0x5555555555555555) | (bits & 0x5555555555555555) << 1;
    bits = (bits >> 2 & 0x3333333333333333) | (bits & 0x3333333333333333) << 2;
    bits = (bits >> 4 & 0x0f0f0f0f0f0f0f0f) | (bits & 0x0f0f0f0f0f0f0f0f) << 4;
    return __builtin_bswap64(bits);
}

/* Read with its bits reversed, a bucket is a range of hashes, and a split or a merge only cuts or joins neighbouring
 * ranges. The cursor is the start of the next range, so it keeps its meaning at every size. */
uint64_t buckets_next_cursor(const buckets *buckets, uint64_t cursor) {
    size_t half = (buckets->mask >> 1) + 1, index = buckets_index_of(buckets, cursor);
    bool has_split = index >= half || index + half < buckets->count;
    uint64_t mask = has_split ? buckets->mask : buckets->mask >> 1;
    return reversed(reversed(cursor | ~mask) + 1);
}

bool cursor_has_passed(uint64_t cursor, uint64_t hash) { return reversed(hash) < reversed(cursor); }
