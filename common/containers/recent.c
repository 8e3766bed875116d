#include "common/containers/recent.h"

#include <string.h>

enum { FIRST_CAPACITY = 16 };

void recent_free(recent *recent) {
    if (recent->items) memory_free(recent->meter, recent->items, recent->capacity * recent->item_bytes);
    recent->items = NULL;
    recent->capacity = recent->count = recent->next = 0;
}

static void resize(recent *recent, size_t capacity) {
    size_t kept = MIN(recent->count, capacity);
    char *items = memory_allocate(recent->meter, capacity * recent->item_bytes);
    for (size_t i = 0; i < kept; i++)
        memcpy(items + i * recent->item_bytes, recent_at_age(recent, kept - 1 - i), recent->item_bytes);
    recent_free(recent);
    recent->items = items;
    recent->capacity = capacity;
    recent->count = kept;
    recent->next = kept == capacity ? 0 : kept;
}

void recent_set_limit(recent *recent, size_t limit) {
    recent->limit = limit;
    if (recent->capacity > limit) resize(recent, limit);
}

void recent_grow(recent *recent) { resize(recent, MIN(MAX(2 * recent->capacity, FIRST_CAPACITY), recent->limit)); }

void recent_truncate(recent *recent, uint64_t number) {
    size_t dropped = MIN(recent->added - number, recent->count);
    recent->added = number;
    recent->count -= dropped;
    recent->next = recent->next + (dropped > recent->next ? recent->capacity : 0) - dropped;
}
