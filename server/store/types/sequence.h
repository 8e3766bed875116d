/* Items by position: a B+tree whose leaves are blocks, and whose branches count the items under them.
 * It is all of a large list, and the order of a large sorted set. Nodes are only as large as what they hold. */
#pragma once

#include "server/store/types/shortcuts.h"

/* common/memory.c gives blocks of this size large slabs, which makes them quick to allocate and to free.
 */
enum { LIST_LEAF_BYTES = 7 * KIB };

typedef struct branch {
    void *child; /* a block at height 0, and else an inner node */
    size_t count;
    union {
        double first_score;    /* in a sorted set: the lowest under it */
        shortcut shortcuts[2]; /* in a list: into the leaf under it */
    };
} branch;

typedef struct sequence {
    branch root;
    int height;
    value_type type;
    bool owns_strings; /* a list does, once an item has pointed to one; a sorted set only borrows them */
    meter *meter;
} sequence;

void sequence_free(sequence *sequence);

/* Both fill an empty sequence. The first takes over the leaves, which must fit, be in order and be on its meter. */
void sequence_build(sequence *sequence, block **leaves, size_t count);
void sequence_copy(sequence *to, const sequence *from);

/* Whether one leaf may hold this many items, of this many bytes in all. */
bool sequence_leaf_fits(const sequence *sequence, size_t count, size_t bytes);

/* The leaf that holds the item at `*position`, which is changed to the item's index in the result. Of a list's leaf,
 * the result has at most `lead` items in front of that one. */
run sequence_leaf(const sequence *sequence, size_t *position, size_t lead);

/* For a sorted set: the leaf in which the bound lies, perhaps at its end, and how many items come before that leaf. */
run sequence_leaf_of_bound(const sequence *sequence, const bound *bound, size_t *items_before);

/* For a sorted set: how many items come before the bound. */
size_t sequence_rank(const sequence *sequence, const bound *bound);

/* For a sorted set: where a bound lies, with the way there. It is valid until the sequence changes. */
enum { HEIGHT_LIMIT = 16 };
typedef struct sequence_place {
    branch *path[HEIGHT_LIMIT + 1]; /* by height */
    run leaf;
    spot spot; /* in the leaf, perhaps at its end */
    size_t rank;
} sequence_place;

void sequence_locate(sequence *sequence, const bound *bound, sequence_place *place);

/* These need no second search, unless the tree's shape or a leaf's first score may change. */
void sequence_insert_at(sequence *sequence, const sequence_place *place, const item *item);
void sequence_remove_at(sequence *sequence, const sequence_place *place);

void sequence_insert(sequence *sequence, size_t position, const item *item);

/* Inserts many items at once. They must fit into the leaf that holds the position. */
void sequence_insert_run(sequence *sequence, size_t position, run items);
run sequence_end_leaf(const sequence *sequence, bool is_last);

/* Takes over removed items, in their order, a block at a time. The block and its strings are on no meter, and take
 * `bytes` together. */
typedef struct block_keeper {
    void (*keep)(const struct block_keeper *keeper, block *removed, size_t bytes);
} block_keeper;

/* Without a keeper, the items are freed. */
void sequence_remove(sequence *sequence, size_t position, size_t count, const block_keeper *keeper);

/* Defragments the leaf that holds a position, and the inner nodes whose first leaf it is. Returns the position after
 * the leaf. */
size_t sequence_move_leaf(sequence *sequence, size_t position, mover *mover);
