/* Adds up figures by the shapes of keys (key_shape.h), in bounded memory, and finds the words that vary.
 *
 * It is a trie of the shapes' parts, and each leaf is a pattern. Where many different words follow the same start, as
 * in `user:ann:cart` and `user:bob:cart`, those with a small share are *folded* into a `*`. As in lossy counting (Manku
 * and Motwani, VLDB 2002), a share is of what has been added since about when the word came. So a large pattern gets
 * its own leaf however late it appears, and folding never changes the totals. */
#pragma once

#include "common/memory.h"
#include "server/insight/key_shape.h"

enum { PATTERN_DEPTH_LIMIT = 10, PATTERN_LIMIT_BYTES = SHAPE_LIMIT_BYTES + PATTERN_DEPTH_LIMIT };
enum { SEVERAL_DATABASES = -1 };

typedef struct pattern_tally {
    double keys, bytes, lasting_keys, hits, misses, evictions;
    double weight;                      /* what decides on folding while the tree grows; above 0 */
    uint32_t watched_keys, unread_keys; /* those of which it is known whether they were read; and those that were not */
    int database;
} pattern_tally;

/* Zeroed, with a meter, it is empty. It takes at most 82 KB. */
typedef struct pattern_tree {
    meter *meter;
    struct pattern_node *nodes; /* the root is first, so the index 0 also means none */
    uint16_t *chains;           /* a hash table of the nodes, by their parent and text */
    uint16_t count, capacity, first_free;
    double folded_at_weight; /* the root's, at the last folding */
} pattern_tree;

/* Empties the tree. */
void pattern_tree_free(pattern_tree *tree);
pattern_tree pattern_tree_copy(const pattern_tree *original);

/* `shape` may also be a pattern of another tree. */
void pattern_tree_add(pattern_tree *tree, slice shape, const pattern_tally *tally);

double pattern_tree_weight(const pattern_tree *tree);

/* Folds for a reader, now that the shares are final. */
void pattern_tree_finish(pattern_tree *tree);

typedef void pattern_visitor(void *context, slice pattern, const pattern_tally *tally);
void pattern_tree_visit(const pattern_tree *tree, pattern_visitor *visit, void *context);
