/* An ordered map from stream IDs to items of a fixed size, each of which starts with its ID. It is a B+tree.
 *
 * Streams add at one end and remove at the other. So a page that overflows at an end stays full, and pages are never
 * merged: a sparse one is made smaller, and an empty one is freed. A pointer to an item is valid until the next
 * insertion or removal. */
#pragma once

#include "common/memory.h"
#include "server/store/streams/stream_id.h"

/* With `item_bytes` set and the rest zeroed, it is empty. */
typedef struct id_tree {
    struct id_page *root;
    size_t count;
    uint32_t height; /* the levels above the leaves */
    uint32_t item_bytes;
} id_tree;

/* These return NULL if there is no such item. */
void *id_tree_find(const id_tree *tree, stream_id id);
void *id_tree_at_or_after(const id_tree *tree, stream_id id);
void *id_tree_at_or_before(const id_tree *tree, stream_id id);

static inline void *id_tree_first(const id_tree *tree) { return id_tree_at_or_after(tree, 0); }

static inline void *id_tree_last(const id_tree *tree) { return id_tree_at_or_before(tree, STREAM_ID_MAX); }

static inline void *id_tree_after(const id_tree *tree, stream_id id) {
    return id == STREAM_ID_MAX ? NULL : id_tree_at_or_after(tree, id + 1);
}

static inline void *id_tree_before(const id_tree *tree, stream_id id) {
    return id ? id_tree_at_or_before(tree, id - 1) : NULL;
}

/* Goes through the items in order, searching only once for each leaf. The tree must not change meanwhile. */
typedef struct id_walker {
    const id_tree *tree;
    char *item, *leaf_end;
} id_walker;

/* These return the item at or after the ID, and then each next one; or NULL at the end. */
void *id_walker_start(id_walker *walker, const id_tree *tree, stream_id id);

static inline void *id_walker_next(id_walker *walker) {
    char *next = walker->item + walker->tree->item_bytes;
    if (next < walker->leaf_end) return walker->item = next;
    stream_id id = *(const stream_id *)walker->item;
    return id == STREAM_ID_MAX ? NULL : id_walker_start(walker, walker->tree, id + 1);
}

/* The ID must be absent. Returns its item, for the caller to fill the rest of. */
void *id_tree_insert(id_tree *tree, stream_id id, meter *meter);

/* The ID must be present. */
void id_tree_remove(id_tree *tree, stream_id id, meter *meter);

/* Empties the tree. `release`, unless it is NULL, is first called with each item. */
typedef void item_releaser(void *item, meter *meter);
void id_tree_clear(id_tree *tree, item_releaser *release, meter *meter);

/* For a tree that was assigned from another: gives it copies of the pages. `copy`, unless it is NULL, is called with
 * each new item, to do the same for what that points to. */
typedef void item_copier(void *item, void *context, meter *meter);
void id_tree_unshare(id_tree *tree, item_copier *copy, void *context, meter *meter);

/* Defragments the pages that begin with this ID, which must be present. Calling it for all IDs covers each page once.
 * Returns the ID's item. */
void *id_tree_defragment(id_tree *tree, stream_id id, mover *mover);
