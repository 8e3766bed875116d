#include "server/store/deadlines.h"

enum { FANOUT_BITS = 5, FANOUT = 1 << FANOUT_BITS };

/* In a leaf, the bounds of 32 buckets. Above, the least bound under each child, which is NULL if that is NEVER. */
typedef struct bounds_node {
    int64_t bounds_ms[FANOUT];
    struct bounds_node *children[];
} bounds_node;

static size_t node_bytes(int height) { return sizeof(bounds_node) + (height ? FANOUT * sizeof(bounds_node *) : 0); }

static size_t branch_of(size_t bucket, int height) { return bucket >> (FANOUT_BITS * height) & (FANOUT - 1); }

static bool covers(const deadlines *index, size_t bucket) { return bucket >> (FANOUT_BITS * index->height) < FANOUT; }

static bounds_node *node_create(deadlines *index, int height) {
    bounds_node *node = memory_allocate_zeroed(index->meter, node_bytes(height));
    for (size_t i = 0; i < FANOUT; i++) node->bounds_ms[i] = NEVER;
    return node;
}

static void node_free(deadlines *index, bounds_node *node, int height) {
    if (!node) return;
    for (size_t i = 0; height && i < FANOUT; i++) node_free(index, node->children[i], height - 1);
    memory_free(index->meter, node, node_bytes(height));
}

void deadlines_free(deadlines *index) {
    node_free(index, index->root, index->height);
    *index = deadlines_make(index->meter);
}

const int64_t *deadlines_locate(const deadlines *index, size_t bucket) {
    static const int64_t none = NEVER;
    const bounds_node *node = covers(index, bucket) ? index->root : NULL;
    for (int height = index->height; node && height; height--) node = node->children[branch_of(bucket, height)];
    return node ? &node->bounds_ms[branch_of(bucket, 0)] : &none;
}

static void add_level(deadlines *index) {
    index->height++;
    if (!index->root) return;
    bounds_node *root = node_create(index, index->height);
    root->bounds_ms[0] = index->earliest_ms;
    root->children[0] = index->root;
    index->root = root;
}

void deadlines_lower(deadlines *index, size_t bucket, int64_t deadline_ms) {
    if (deadline_ms >= deadlines_bound(index, bucket)) return;
    while (!covers(index, bucket)) add_level(index);
    index->earliest_ms = MIN(index->earliest_ms, deadline_ms);

    bounds_node **link = &index->root;
    for (int height = index->height;; height--) {
        if (!*link) *link = node_create(index, height);
        size_t branch = branch_of(bucket, height);
        (*link)->bounds_ms[branch] = MIN((*link)->bounds_ms[branch], deadline_ms);
        if (!height) return;
        link = &(*link)->children[branch];
    }
}

/* Given the node's least bound before, returns the one after, and frees a node that has none left. */
static int64_t tighten(deadlines *index, bounds_node **link, int height, int64_t least_ms, size_t bucket,
                       int64_t bound_ms) {
    bounds_node *node = *link;
    if (!node) return NEVER;
    size_t branch = branch_of(bucket, height);
    int64_t old_ms = node->bounds_ms[branch];
    if (height) bound_ms = tighten(index, &node->children[branch], height - 1, old_ms, bucket, bound_ms);
    node->bounds_ms[branch] = bound_ms;
    if (old_ms != least_ms || bound_ms == old_ms) return least_ms;
    if (node->bounds_ms[(branch + 1) % FANOUT] == least_ms) return least_ms; /* as when many keys share a deadline */

    least_ms = NEVER;
    for (size_t i = 0; i < FANOUT; i++) least_ms = MIN(least_ms, node->bounds_ms[i]);
    if (least_ms == NEVER) {
        memory_free(index->meter, node, node_bytes(height));
        *link = NULL;
    }
    return least_ms;
}

void deadlines_tighten(deadlines *index, size_t bucket, int64_t earliest_ms) {
    if (!covers(index, bucket)) return;
    index->earliest_ms = tighten(index, &index->root, index->height, index->earliest_ms, bucket, earliest_ms);
    if (!index->root) index->height = 0;
}

typedef struct listing {
    int64_t limit_ms;
    size_t *buckets;
    size_t wanted, count;
} listing;

/* Which bounds are low enough is as good as random, so the loop does not branch on that. */
static void list_in_leaf(const bounds_node *leaf, size_t start, size_t end, listing *listing) {
    size_t *next = listing->buckets + listing->count, *const full = listing->buckets + listing->wanted;
    int64_t limit_ms = listing->limit_ms;
    for (const int64_t *bound_ms = &leaf->bounds_ms[branch_of(start, 0)]; start < end && next < full; start++) {
        *next = start;
        next += *bound_ms++ <= limit_ms;
    }
    listing->count = (size_t)(next - listing->buckets);
}

/* Adds the buckets from `start` to before `end` that lie under the node, whose first bucket is `first`. */
static void list_under(const bounds_node *node, int height, size_t first, size_t start, size_t end, listing *listing) {
    if (!height) {
        list_in_leaf(node, MAX(start, first), MIN(end, first + FANOUT), listing);
        return;
    }
    size_t branch = start > first ? branch_of(start, height) : 0;
    for (; branch < FANOUT && listing->count < listing->wanted; branch++) {
        size_t bucket = first + (branch << (FANOUT_BITS * height));
        if (bucket >= end) return;
        if (node->bounds_ms[branch] > listing->limit_ms) continue;
        /* Leaves lie anywhere, and a search for several buckets will most likely go on in the next. */
        const char *coming =
            height == 1 && listing->wanted > 1 ? (const char *)node->children[(branch + 1) % FANOUT] : NULL;
        for (size_t offset = 0; coming && offset < node_bytes(0); offset += 64) memory_prefetch(coming + offset);
        list_under(node->children[branch], height - 1, bucket, start, end, listing);
    }
}

size_t deadlines_list(const deadlines *index, size_t start, int64_t limit_ms, size_t *buckets, size_t wanted) {
    listing listing = {MIN(limit_ms, NEVER - 1), buckets, wanted};
    if (index->earliest_ms > listing.limit_ms) return 0;
    if (covers(index, start)) list_under(index->root, index->height, 0, start, SIZE_MAX, &listing);
    list_under(index->root, index->height, 0, 0, start, &listing);
    return listing.count;
}

size_t deadlines_find(const deadlines *index, size_t start, int64_t limit_ms) {
    size_t found;
    return deadlines_list(index, start, limit_ms, &found, 1) ? found : NO_BUCKET;
}

void deadlines_move(deadlines *index, size_t bucket, mover *mover) {
    if (bucket % FANOUT || !covers(index, bucket)) return;
    bounds_node **link = &index->root;
    for (int height = index->height; *link; height--) {
        if (bucket % ((size_t)FANOUT << FANOUT_BITS * height) == 0)
            *link = memory_move(mover, *link, node_bytes(height));
        if (!height) return;
        link = &(*link)->children[branch_of(bucket, height)];
    }
}
