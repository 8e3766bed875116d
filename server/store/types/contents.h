/* Edits a collection in whichever form it has, and makes it large when it outgrows its entry. It never becomes small
 * again. Nothing here is recorded: these are the change layer's means. */
#pragma once

#include "server/store/store.h"
#include "server/store/types/large.h"

/* The value of a small collection is its count, in two bytes, and its run. */
typedef uint16_t small_count;

static inline run small_run(const entry *collection) {
    small_count count;
    const char *value = entry_payload(collection);
    memcpy(&count, value, sizeof count);
    return (run){value + sizeof count, collection->value_length - sizeof count, count, collection->type};
}

/* NULL for a small one. */
static inline large_collection *large_of(const entry *collection) {
    return (large_collection *)entry_large(collection);
}

/* An empty collection, in no table yet. */
entry *contents_create(const key_ref *ref, value_type type, int64_t deadline_ms);

/* Is told what a member holds, or NULL if it is absent, before that changes. */
typedef void member_saver(const key_ref *ref, slice name, const member *old);

/* `save` may be NULL. It spares the caller a search of its own, which is slow in a small collection. */
put_result contents_put(key_ref *ref, const member *member, member_saver *save);

/* Returns whether it was there. */
bool contents_remove(key_ref *ref, slice name);

/* For lists. */
void contents_insert(key_ref *ref, size_t position, slice element);
void contents_remove_range(key_ref *ref, size_t position, size_t count);
