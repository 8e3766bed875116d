/* Reading a collection as a client must see it: without the fields of a hash whose deadlines have passed.
 *
 * collection.h shows dead fields like live ones, since they are replicated and saved until the primary removes them.
 * The functions here take a collection of any type, and NULL as an empty one, unless they say otherwise. */
#pragma once

#include "common/containers/buffer.h"
#include "server/store/types/collection.h"

/* For a hash: its fields' earliest deadline, passed or not, or NEVER. */
int64_t hash_earliest_deadline_ms(const entry *hash);

/* The same for an entry of any type. */
static inline int64_t earliest_field_deadline_ms(const entry *entry) {
    return entry->type == TYPE_HASH ? hash_earliest_deadline_ms(entry) : NEVER;
}

static inline bool has_dead_field(const entry *entry, int64_t now_ms) {
    return entry && earliest_field_deadline_ms(entry) <= now_ms;
}

/* These three are for a hash that has a dead field. The second is the earliest deadline of a live one. */
bool hash_is_all_dead(const entry *hash, int64_t now_ms);
int64_t hash_next_deadline_ms(const entry *hash, int64_t now_ms);
void hash_find_dead(const entry *hash, int64_t now_ms, member *dead);

/* The earliest deadline of a live field, or NEVER. */
static inline int64_t next_field_deadline_ms(const entry *entry, int64_t now_ms) {
    int64_t earliest_ms = earliest_field_deadline_ms(entry);
    return earliest_ms > now_ms ? earliest_ms : hash_next_deadline_ms(entry, now_ms);
}

size_t collection_live_count(const entry *collection, int64_t now_ms);

static inline bool collection_find_live(const entry *collection, slice name, int64_t now_ms, member *found) {
    return collection_find(collection, name, found) && !member_is_dead(found, now_ms);
}

static inline bool walker_next_live(walker *walker, int64_t now_ms, member *member) {
    while (walker_next(walker, member))
        if (!member_is_dead(member, now_ms)) return true;
    return false;
}

/* Draws live members at random, each with the same chance. The collection must have one, and must not change. */
typedef struct live_draw {
    const entry *collection;
    int64_t now_ms;
    buffer live_items; /* their addresses, if they are too rare to be hit by chance, or many will be drawn */
} live_draw;

/* `draws` is about how many will follow. */
live_draw live_draw_start(const entry *collection, int64_t now_ms, size_t draws, meter *meter);

/* Returns an address that tells the member from all others. */
const void *live_draw_next(const live_draw *draw, generator *generator, member *chosen);

static inline void live_draw_free(live_draw *draw) { buffer_free(&draw->live_items); }
