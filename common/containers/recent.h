/* The most recent items of a series, all of one size, in a ring that grows as needed up to a limit. Items are numbered
 * from 0 in the order in which they were added. Adding one or changing the limit may move them all. */
#pragma once

#include "common/basics.h"
#include "common/memory.h"

typedef struct recent {
    meter *meter;
    size_t item_bytes, limit; /* the limit must be set before the first item is added */
    char *items;
    size_t capacity, count;
    size_t next;    /* the slot of the next item */
    uint64_t added; /* the number of the next item */
} recent;

/* Forgets all items. The numbers go on. */
void recent_free(recent *recent);

/* The oldest items that are over the limit are forgotten. */
void recent_set_limit(recent *recent, size_t limit);

void recent_grow(recent *recent);

/* Whether the next item will take the place of the oldest. */
static inline bool recent_is_full(const recent *recent) { return recent->count == recent->limit; }

/* Returns the place for a new item. If the ring was full, the oldest item is still in it. */
static inline void *recent_add(recent *recent) {
    if (recent->count == recent->capacity && recent->capacity < recent->limit) recent_grow(recent);
    void *item = recent->items + recent->next * recent->item_bytes;
    if (++recent->next == recent->capacity) recent->next = 0;
    recent->count += recent->count < recent->capacity;
    recent->added++;
    return item;
}

/* The newest item has the age 0. NULL if the item has been forgotten. */
static inline void *recent_at_age(const recent *recent, size_t age) {
    if (age >= recent->count) return NULL;
    return recent->items + (recent->next + (age < recent->next ? 0 : recent->capacity) - age - 1) * recent->item_bytes;
}

/* Takes back the items from this number on. */
void recent_truncate(recent *recent, uint64_t number);
