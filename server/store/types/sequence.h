/* Items by position: a B+tree whose leaves are blocks, and whose branches count the items under them.
 * It is all of a large list, and the order of a large sorted set. Nodes are only as large as what they hold. */
#pragma once

#include "server/store/types/run.h"

typedef struct branch {
    void *child; /* a block at height 0, and else an inner node */
    size_t count;
    double first_score; /* in a sorted set: the lowest under it */
} branch;

typedef struct sequence {
    branch root;
    int height;
    value_type type; /* a list owns the strings that its items point to; a sorted set only borrows them */
    meter *meter;
} sequence;

void sequence_free(sequence *sequence);

/* The leaf that holds the item at `*position`, which is changed to the item's index in that leaf. */
run sequence_leaf(const sequence *sequence, size_t *position);

/* For a sorted set: the leaf in which the bound lies, perhaps at its end, and how many items come before that leaf. */
run sequence_leaf_of_bound(const sequence *sequence, const bound *bound, size_t *items_before);

/* For a sorted set: how many items come before the bound. */
size_t sequence_rank(const sequence *sequence, const bound *bound);

void sequence_insert(sequence *sequence, size_t position, const item *item);
void sequence_remove(sequence *sequence, size_t position, size_t count);

/* Defragments the leaf that holds a position, and the inner nodes whose first leaf it is. Returns the position after
 * the leaf. */
size_t sequence_move_leaf(sequence *sequence, size_t position, mover *mover);
