/* Callbacks for a reader that needs the data as it was at one moment, while changes go on. An export is one.
 *
 * Observers hear of a change after it has committed. The guard hears of it before it is made, while the old data can
 * still be read. Undoing a change is announced too, unless it only restores a part that has been announced already.
 * A store has at most one guard. Nothing is defragmented meanwhile, so a large value keeps its address. */
#pragma once

#include "server/store/keyspace.h"
#include "server/store/streams/stream_id.h"

struct key_ref;

typedef struct coming_change {
    enum {
        CHANGE_KEY,         /* the key is created, or changes in a way that no other kind describes */
        CHANGE_KEY_REMOVAL, /* the key leaves its database, before any other change is announced */
        CHANGE_BYTES,       /* in a string, `inserted` bytes are written at `position` */
        CHANGE_MEMBER,      /* the member `name` is added or changed */
        CHANGE_MEMBER_REMOVAL,
        CHANGE_ELEMENTS,      /* in a list, `removed` elements at `position` give way to `inserted` ones */
        CHANGE_STREAM_NODE,   /* the node whose base is `id` is added, changed or removed */
        CHANGE_PENDING,       /* so is the pending entry `id` of the group `name` */
        CHANGE_GROUP_REMOVAL, /* the group `name` goes, with its pending entries */
    } kind;
    slice name;
    size_t position, removed, inserted;
    stream_id id;
} coming_change;

typedef struct change_guard {
    /* It must not change the data. `ref->entry` is NULL if the key is new. */
    void (*before)(struct change_guard *guard, const struct key_ref *ref, const coming_change *change);

    /* Each is offered what the store is about to free: an entry with a large value, or a keyspace. A guard that returns
     * true owns it, and discards it later. */
    bool (*keeps_entry)(struct change_guard *guard, entry *entry);
    bool (*keeps_keyspace)(struct change_guard *guard, keyspace *keyspace);
} change_guard;
