#include "server/store/types/sequence.h"

#include "common/invariant.h"

enum { BRANCH_LIMIT = 32, LIST_LEAF_LIMIT = 1024 };

typedef struct inner_node {
    size_t width;
    branch branches[];
} inner_node;

/* Lists change at their ends, so large leaves cost them little and save memory. Sorted sets search theirs. */
bool sequence_leaf_fits(const sequence *sequence, size_t count, size_t bytes) {
    bytes += sizeof(block);
    return sequence->type == TYPE_LIST ? count <= LIST_LEAF_LIMIT && bytes <= LIST_LEAF_BYTES
                                       : count <= 48 && bytes <= KIB;
}

static size_t inner_size(size_t width) { return width ? sizeof(inner_node) + width * sizeof(branch) : 0; }

/* Inserts `count` branches at an index. With NULL, it makes a new node. */
static inner_node *inner_insert(const sequence *sequence, inner_node *inner, size_t index, const branch *added,
                                size_t count) {
    size_t width = inner ? inner->width : 0;
    inner = memory_resize(sequence->meter, inner, inner_size(width), inner_size(width + count));
    memmove(inner->branches + index + count, inner->branches + index, (width - index) * sizeof(branch));
    memcpy(inner->branches + index, added, count * sizeof(branch));
    inner->width = width + count;
    return inner;
}

/* Frees the node and returns NULL if no branch is left. */
static inner_node *inner_remove(const sequence *sequence, inner_node *inner, size_t index, size_t count) {
    size_t width = inner->width - count;
    if (!width) {
        memory_free(sequence->meter, inner, inner_size(count));
        return NULL;
    }
    memmove(inner->branches + index, inner->branches + index + count, (width - index) * sizeof(branch));
    inner->width = width;
    return memory_resize(sequence->meter, inner, inner_size(width + count), inner_size(width));
}

static void note_first_score(const sequence *sequence, branch *branch, int height) {
    if (sequence->type != TYPE_SORTED_SET || !branch->child) return;
    branch->first_score = height ? ((inner_node *)branch->child)->branches[0].first_score
                                 : cell_score(cell_end(((block *)branch->child)->items));
}

static branch branch_to(const sequence *sequence, void *child, int height) {
    branch made = {child, height ? 0 : ((block *)child)->count};
    for (size_t i = 0; height && i < ((inner_node *)child)->width; i++)
        made.count += ((inner_node *)child)->branches[i].count;
    note_first_score(sequence, &made, height);
    return made;
}

/* Frees a block of removed items, or gives it to the keeper. */
static void discard_block(const sequence *sequence, block *removed, const block_keeper *keeper) {
    run items = block_run(removed, sequence->type);
    if (keeper) {
        size_t bytes =
            memory_footprint(sizeof *removed + items.bytes) + (sequence->owns_strings ? run_outside_bytes(items) : 0);
        meter_subtract(sequence->meter, bytes);
        keeper->keep(keeper, removed, bytes);
        return;
    }
    if (sequence->owns_strings) run_release(items, sequence->meter);
    block_free(removed, sequence->meter);
}

static void prefetch_children(const inner_node *inner) {
    for (size_t i = 0; i < inner->width; i++) memory_prefetch(inner->branches[i].child);
}

static void discard_under(const sequence *sequence, void *child, int height, const block_keeper *keeper) {
    if (!height) {
        discard_block(sequence, child, keeper);
        return;
    }
    inner_node *inner = child;
    prefetch_children(inner);
    for (size_t i = 0; i < inner->width; i++) discard_under(sequence, inner->branches[i].child, height - 1, keeper);
    inner_remove(sequence, inner, 0, inner->width);
}

void sequence_free(sequence *sequence) { discard_under(sequence, sequence->root.child, sequence->height, NULL); }

/* `span` is how many leaves a child of this node has room for. Its children get equal shares. */
static branch build_over(const sequence *sequence, block **leaves, size_t count, int height, size_t span) {
    if (!height) return branch_to(sequence, *leaves, 0);
    branch children[BRANCH_LIMIT];
    INVARIANT(span);
    size_t width = (count + span - 1) / span;
    for (size_t i = 0; i < width; i++) {
        size_t first = count * i / width, end = count * (i + 1) / width;
        children[i] = build_over(sequence, leaves + first, end - first, height - 1, span / BRANCH_LIMIT);
    }
    return branch_to(sequence, inner_insert(sequence, NULL, 0, children, width), height);
}

void sequence_build(sequence *sequence, block **leaves, size_t count) {
    size_t capacity = 1;
    for (; capacity < count; capacity *= BRANCH_LIMIT) sequence->height++;
    if (count) sequence->root = build_over(sequence, leaves, count, sequence->height, capacity / BRANCH_LIMIT);
}

static void *copy_under(const sequence *to, const void *child, int height) {
    if (!height) return block_copy(child, to->owns_strings, to->meter);
    const inner_node *from = child;
    inner_node *copy = inner_insert(to, NULL, 0, from->branches, from->width);
    prefetch_children(from);
    for (size_t i = 0; i < copy->width; i++)
        copy->branches[i].child = copy_under(to, from->branches[i].child, height - 1);
    return copy;
}

void sequence_copy(sequence *to, const sequence *from) {
    *to = (sequence){from->root, from->height, from->type, from->owns_strings, to->meter};
    to->root.child = copy_under(to, from->root.child, from->height);
}

/* The child of an inner node's branch that holds a position, which becomes the position within it. The end belongs to
 * the last one. It is counted from the nearer end, since a list is mostly used at its two ends. */
static size_t branch_holding(const branch *parent, size_t *position) {
    const inner_node *inner = parent->child;
    size_t index = 0, within = *position;
    if (within <= parent->count / 2) {
        for (; index + 1 < inner->width && within >= inner->branches[index].count; index++)
            within -= inner->branches[index].count;
    } else {
        size_t start = parent->count - inner->branches[index = inner->width - 1].count;
        while (start > within) start -= inner->branches[--index].count;
        within -= start;
    }
    *position = within;
    return index;
}

static shortcuts shortcuts_of(const sequence *sequence, const branch *leaf) {
    return (shortcuts){(shortcut *)leaf->shortcuts, sequence->type == TYPE_LIST ? COUNT_OF(leaf->shortcuts) : 0};
}

/* The spot of `removed` items in a leaf, which are about to give way to others. */
static spot span_to_change(const sequence *sequence, branch *at, size_t index, size_t removed, size_t added,
                           size_t added_bytes) {
    spot span = shortcuts_span(shortcuts_of(sequence, at), block_run(at->child, sequence->type), index, removed);
    shortcuts_shift(shortcuts_of(sequence, at), span, removed, added, added_bytes);
    return span;
}

run sequence_leaf(const sequence *sequence, size_t *position, size_t lead) {
    const branch *at = &sequence->root;
    for (int height = sequence->height; height; height--)
        at = &((const inner_node *)at->child)->branches[branch_holding(at, position)];
    run leaf = block_run(at->child, sequence->type);
    spot start = shortcuts_start(shortcuts_of(sequence, at), leaf, *position, lead);
    *position -= start.index;
    return run_from(leaf, start);
}

static bool starts_before(const branch *branch, int height, const bound *bound) {
    if (bound->has_score && branch->first_score != bound->score) return branch->first_score < bound->score;
    const void *child = branch->child;
    for (; height; height--) child = ((const inner_node *)child)->branches[0].child;
    return item_is_before(((const block *)child)->items, bound);
}

/* The last branch that starts before the bound, or else the first. It adds the items of those before it to `*rank`.
 * Their counts have to be read anyway, so scores are scanned, which the CPU predicts better than a binary search. That
 * is left for branches that start with the bound's own score, where each comparison reads a leaf. */
static size_t branch_of_bound(const inner_node *inner, int height, const bound *bound, size_t *rank) {
    const branch *branches = inner->branches;
    size_t index = 0, high = inner->width, passed = 0;
    if (bound->has_score) {
        while (index + 1 < high && branches[index + 1].first_score < bound->score) passed += branches[index++].count;
        if (index + 1 < high && branches[index + 1].first_score > bound->score) high = index + 1;
    }
    size_t low = index;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (starts_before(&branches[middle], height - 1, bound))
            low = middle;
        else
            high = middle;
    }
    while (index < low) passed += branches[index++].count;
    *rank += passed;
    return low;
}

run sequence_leaf_of_bound(const sequence *sequence, const bound *bound, size_t *items_before) {
    const void *child = sequence->root.child;
    *items_before = 0;
    for (int height = sequence->height; height; height--) {
        const inner_node *inner = child;
        child = inner->branches[branch_of_bound(inner, height, bound, items_before)].child;
    }
    block_prefetch(child);
    return block_run(child, sequence->type);
}

size_t sequence_rank(const sequence *sequence, const bound *bound) {
    size_t items_before;
    run leaf = sequence_leaf_of_bound(sequence, bound, &items_before);
    return items_before + run_seek(leaf, bound).index;
}

/* At either end of the sequence only the new item is split off, so that pushing leaves full leaves behind. */
static block *split_leaf(const sequence *sequence, block **leaf, size_t inserted, bool is_at_end) {
    run whole = block_run(*leaf, sequence->type);
    size_t kept = !is_at_end ? whole.count / 2 : MAX(inserted, 1);
    spot rest = run_span(whole, kept, SIZE_MAX);
    block *split = NULL;
    block_append(&split, (run){whole.items + rest.offset, rest.bytes, whole.count - kept}, sequence->meter);
    block_splice(leaf, rest, whole.count - kept, NULL, sequence->meter);
    return split;
}

static inner_node *split_inner(const sequence *sequence, inner_node **inner) {
    size_t kept = (*inner)->width / 2, moved = (*inner)->width - kept;
    inner_node *split = inner_insert(sequence, NULL, 0, (*inner)->branches + kept, moved);
    *inner = inner_remove(sequence, *inner, kept, moved);
    return split;
}

typedef struct insertion {
    const item *item;
    size_t count; /* of the items that it stands for */
    bool is_at_end;
} insertion;

/* Returns the node that had to be split off behind this one, if any. */
static void *insert_under(const sequence *sequence, branch *at, int height, size_t position, const insertion *new) {
    void *split = NULL;
    if (height) {
        inner_node *inner = at->child;
        size_t index = branch_holding(at, &position);
        void *below = insert_under(sequence, &inner->branches[index], height - 1, position, new);
        if (below) {
            branch added = branch_to(sequence, below, height - 1);
            inner = inner_insert(sequence, inner, index + 1, &added, 1);
        }
        if (inner->width > BRANCH_LIMIT) split = split_inner(sequence, &inner);
        at->child = inner;
    } else {
        block *leaf = at->child;
        block_splice(&leaf, span_to_change(sequence, at, position, 0, new->count, item_size(new->item)), 0, new->item,
                     sequence->meter);
        leaf->count += (uint32_t) new->count - 1;
        if (!sequence_leaf_fits(sequence, leaf->count, leaf->bytes))
            split = split_leaf(sequence, &leaf, position, new->is_at_end);
        at->child = leaf;
    }
    at->count += new->count;
    note_first_score(sequence, at, height);
    if (split) *at = branch_to(sequence, at->child, height);
    return split;
}

static void insert(sequence *sequence, size_t position, const item *item, size_t count) {
    insertion new = {item, count, position == 0 || position == sequence->root.count};
    void *split = insert_under(sequence, &sequence->root, sequence->height, position, &new);
    if (!split) return;
    INVARIANT(sequence->height < HEIGHT_LIMIT);
    branch halves[] = {sequence->root, branch_to(sequence, split, sequence->height)};
    sequence->root = branch_to(sequence, inner_insert(sequence, NULL, 0, halves, 2), ++sequence->height);
}

void sequence_insert(sequence *sequence, size_t position, const item *item) { insert(sequence, position, item, 1); }

void sequence_insert_run(sequence *sequence, size_t position, run items) {
    insert(sequence, position, &(item){{.tail = {items.items, items.bytes}}}, items.count);
}

run sequence_end_leaf(const sequence *sequence, bool is_last) {
    const void *child = sequence->root.child;
    for (int height = sequence->height; height; height--) {
        const inner_node *inner = child;
        child = inner->branches[is_last ? inner->width - 1 : 0].child;
    }
    return block_run(child, sequence->type);
}

/* Empties the second of two neighbouring leaves into the first if together they are at most half full. */
static bool merge_leaves(const sequence *sequence, branch *first, branch *second) {
    if (!sequence_leaf_fits(sequence, 2 * (first->count + second->count), 0)) return false;
    block *kept = first->child, *emptied = second->child;
    if (!sequence_leaf_fits(sequence, 0, 2 * ((size_t)kept->bytes + emptied->bytes))) return false;
    block_append(&kept, block_run(emptied, sequence->type), sequence->meter);
    block_free(emptied, sequence->meter);
    *first = branch_to(sequence, kept, 0);
    return true;
}

/* Some of the leaf's items stay. */
static void remove_from_leaf(const sequence *sequence, branch *at, size_t index, size_t count,
                             const block_keeper *keeper) {
    spot span = span_to_change(sequence, at, index, count, 0, 0);
    block *leaf = at->child, *kept = NULL;
    run removed = {leaf->items + span.offset, span.bytes, count};
    if (keeper) {
        block_append(&kept, removed, sequence->meter);
        discard_block(sequence, kept, keeper);
    } else if (sequence->owns_strings) {
        run_release(removed, sequence->meter);
    }
    block_splice(&leaf, span, count, NULL, sequence->meter);
    at->child = leaf;
}

/* Removes all under the branch, or else under one of its children, or a part of one leaf. Returns how many that was. */
static size_t remove_under(const sequence *sequence, branch *at, int height, size_t position, size_t count,
                           const block_keeper *keeper) {
    count = MIN(count, at->count - position);
    if (count == at->count) {
        discard_under(sequence, at->child, height, keeper);
        *at = (branch){0};
        return count;
    }
    if (height) {
        inner_node *inner = at->child;
        INVARIANT(inner); /* a step that would empty it removes its whole branch instead */
        size_t index = branch_holding(at, &position), neighbour = MAX(index, 1);
        count = remove_under(sequence, &inner->branches[index], height - 1, position, count, keeper);
        if (!inner->branches[index].count)
            at->child = inner_remove(sequence, inner, index, 1);
        else if (height == 1 && inner->width > 1 &&
                 merge_leaves(sequence, &inner->branches[neighbour - 1], &inner->branches[neighbour]))
            at->child = inner_remove(sequence, inner, neighbour, 1);
    } else {
        remove_from_leaf(sequence, at, position, count, keeper);
    }
    at->count -= count;
    note_first_score(sequence, at, height);
    return count;
}

void sequence_remove(sequence *sequence, size_t position, size_t count, const block_keeper *keeper) {
    while (count) count -= remove_under(sequence, &sequence->root, sequence->height, position, count, keeper);
    if (!sequence->root.child) sequence->height = 0;
    for (; sequence->height; sequence->height--) {
        inner_node *inner = sequence->root.child;
        if (inner->width > 1) break;
        sequence->root = inner->branches[0];
        inner_remove(sequence, inner, 0, 1);
    }
}

void sequence_locate(sequence *sequence, const bound *bound, sequence_place *place) {
    branch *at = &sequence->root;
    place->rank = 0;
    for (int height = sequence->height; height; height--) {
        inner_node *inner = (place->path[height] = at)->child;
        at = &inner->branches[branch_of_bound(inner, height, bound, &place->rank)];
    }
    block_prefetch((place->path[0] = at)->child);
    place->leaf = block_run(at->child, sequence->type);
    place->spot = run_seek(place->leaf, bound);
    place->rank += place->spot.index;
}

static void splice_at(const sequence *sequence, const sequence_place *place, spot spot, const item *item) {
    block *leaf = place->path[0]->child;
    block_splice(&leaf, spot, !item, item, sequence->meter);
    place->path[0]->child = leaf;
    for (int height = 0; height <= sequence->height; height++) place->path[height]->count += item ? 1 : SIZE_MAX;
}

void sequence_insert_at(sequence *sequence, const sequence_place *place, const item *item) {
    if (place->spot.index && sequence_leaf_fits(sequence, place->leaf.count + 1, place->leaf.bytes + item_size(item)))
        splice_at(sequence, place, place->spot, item);
    else
        sequence_insert(sequence, place->rank, item);
}

/* Of two leaves that could be merged, at least one is at most a quarter full. */
void sequence_remove_at(sequence *sequence, const sequence_place *place) {
    run leaf = place->leaf;
    spot removed = place->spot;
    if (!removed.index || removed.index == leaf.count || sequence_leaf_fits(sequence, 4 * (leaf.count - 1), 0)) {
        sequence_remove(sequence, place->rank, 1, NULL);
        return;
    }
    const char *item = leaf.items + removed.offset;
    removed.bytes = (size_t)(item_end(item, leaf.type) - item);
    splice_at(sequence, place, removed, NULL);
}

size_t sequence_move_leaf(sequence *sequence, size_t position, mover *mover) {
    branch *at = &sequence->root;
    size_t within = position;
    for (int height = sequence->height; height; height--) {
        inner_node *inner = at->child;
        /* Changes between calls shift the positions, so one that is near a node's start counts as its start. */
        if (within < LIST_LEAF_LIMIT) at->child = inner = memory_move(mover, inner, inner_size(inner->width));
        at = &inner->branches[branch_holding(at, &within)];
    }
    at->child = block_move(at->child, sequence->owns_strings, mover);
    return position - within + at->count;
}
