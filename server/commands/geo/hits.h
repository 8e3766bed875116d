/* The members that a search has found. They have their own copy of each name, so storing them may overwrite the set
 * that was searched. They last for one command, and no meter counts their memory. */
#pragma once

#include "common/containers/buffer.h"

typedef enum hit_order { FARTHEST_FIRST = -1, AS_FOUND, NEAREST_FIRST } hit_order;

typedef struct geo_hit {
    double distance_m, score;
    size_t name_offset, name_length;
} geo_hit;

/* Zero it, and set `order` and `limit`. */
typedef struct geo_hits {
    hit_order order;
    size_t limit;
    buffer items; /* geo_hit; while there are `limit` of them and they have an order, a heap with the worst on top */
    buffer names;
} geo_hits;

static inline size_t hits_count(const geo_hits *hits) { return BUFFER_COUNT(&hits->items, geo_hit); }

static inline geo_hit *hits_at(const geo_hits *hits, size_t index) {
    return BUFFER_ITEMS(&hits->items, geo_hit) + index;
}

static inline slice hits_name(const geo_hits *hits, const geo_hit *hit) {
    return (slice){hits->names.data + hit->name_offset, hit->name_length};
}

static inline bool hits_are_full(const geo_hits *hits) { return hits_count(hits) == hits->limit; }

/* Once they are full, which only hits with an order may be here, a better member replaces the worst. */
void hits_add(geo_hits *hits, slice name, double score, double distance_m);

/* Members at the same distance stay in the order in which they were found. */
void hits_sort(geo_hits *hits);

void hits_free(geo_hits *hits);
