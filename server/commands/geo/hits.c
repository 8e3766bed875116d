#include "server/commands/geo/hits.h"

#include "common/containers/key_sort.h"

/* Names are appended as they are found, each with one more byte, so their offsets give that order. */
static bool comes_after(const geo_hit *hit, const geo_hit *other, hit_order order) {
    if (hit->distance_m == other->distance_m) return hit->name_offset > other->name_offset;
    return (hit->distance_m > other->distance_m) == (order == NEAREST_FIRST);
}

/* Puts the hit into the heap in place of the one at `top`. Most hits belong near the bottom, so the gap is first moved
 * all the way down, which takes one comparison at each level instead of two. */
static void replace_in_heap(geo_hit *heap, size_t count, size_t top, geo_hit hit, hit_order order) {
    size_t gap = top;
    for (size_t child; (child = 2 * gap + 1) < count; gap = child) {
        if (child + 1 < count) child += comes_after(&heap[child + 1], &heap[child], order);
        heap[gap] = heap[child];
    }
    for (; gap > top && comes_after(&hit, &heap[(gap - 1) / 2], order); gap = (gap - 1) / 2)
        heap[gap] = heap[(gap - 1) / 2];
    heap[gap] = hit;
}

static void make_heap(geo_hits *hits) {
    size_t count = hits_count(hits);
    for (size_t i = count / 2; i-- > 0;) replace_in_heap(hits_at(hits, 0), count, i, *hits_at(hits, i), hits->order);
}

void hits_add(geo_hits *hits, slice name, double score, double distance_m) {
    enum { USUAL_COUNT = 64, USUAL_NAME_BYTES = 32 };
    if (!hits->items.data) {
        buffer_reserve(&hits->items, USUAL_COUNT * sizeof(geo_hit));
        buffer_reserve(&hits->names, USUAL_COUNT * USUAL_NAME_BYTES);
    }
    geo_hit hit = {distance_m, score, hits->names.length, name.length};
    if (!hits_are_full(hits)) {
        *BUFFER_PUSH(&hits->items, geo_hit) = hit;
        if (hits->order != AS_FOUND && hits_are_full(hits)) make_heap(hits);
    } else if (comes_after(hits_at(hits, 0), &hit, hits->order)) {
        replace_in_heap(hits_at(hits, 0), hits->limit, 0, hit, hits->order);
    } else {
        return;
    }
    slice_copy(buffer_extend(&hits->names, name.length + 1), name);
}

/* For hits that are still in the order in which they were found. */
static void sort_by_distance(geo_hits *hits) {
    size_t count = hits_count(hits);
    sort_key *keys = memory_allocate(NULL, 2 * count * sizeof *keys);
    for (size_t i = 0; i < count; i++)
        keys[i] = (sort_key){key_of_double(hits_at(hits, i)->distance_m * hits->order), i};
    key_sort(keys, keys + count, count);
    buffer sorted = {0};
    geo_hit *next = buffer_extend(&sorted, hits->items.length);
    for (size_t i = 0; i < count; i++) next[i] = *hits_at(hits, keys[i].index);
    buffer_free(&hits->items);
    hits->items = sorted;
    memory_free(NULL, keys, 2 * count * sizeof *keys);
}

void hits_sort(geo_hits *hits) {
    if (hits->order == AS_FOUND || hits_count(hits) < 2) return;
    if (!hits_are_full(hits)) {
        sort_by_distance(hits);
        return;
    }
    for (size_t last = hits_count(hits); last-- > 1;) {
        geo_hit *heap = hits_at(hits, 0), displaced = heap[last];
        heap[last] = heap[0];
        replace_in_heap(heap, last, 0, displaced, hits->order);
    }
}

void hits_free(geo_hits *hits) {
    buffer_free(&hits->items);
    buffer_free(&hits->names);
}
