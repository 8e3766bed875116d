#include "server/store/streams/id_tree.h"

#include "common/invariant.h"

#include <string.h>

/* A page has room for one of these numbers of items. With the header, they just fill the allocator's size classes. */
enum { TINY_PAGE = 1, SMALL_PAGE = 7, FULL_PAGE = 31 };

/* A full-sized page with this many items is made small. */
enum { SPARSE_PAGE = 3 };

/* No page is empty. The items of a leaf are the tree's, and those of any other page are branches. */
typedef struct id_page {
    uint32_t count, capacity;
    char items[];
} id_page;

/* The ID is a lower bound for the child's. In a page's first branch it means nothing. */
typedef struct branch {
    stream_id id;
    id_page *child;
} branch;

static size_t item_bytes_at(const id_tree *tree, unsigned height) { return height ? sizeof(branch) : tree->item_bytes; }

static size_t page_bytes(size_t capacity, size_t item_bytes) { return sizeof(id_page) + capacity * item_bytes; }

static void *item_at(const id_page *page, size_t index, size_t item_bytes) {
    return (char *)page->items + index * item_bytes;
}

static stream_id id_at(const id_page *page, size_t index, size_t item_bytes) {
    return *(const stream_id *)item_at(page, index, item_bytes);
}

static id_page **child_at(const id_page *page, size_t index) {
    return &((branch *)item_at(page, index, sizeof(branch)))->child;
}

/* The index of the last item whose ID is not above `id`, or 0 if there is none. It never reads the first item. */
static inline size_t search(const id_page *page, stream_id id, size_t item_bytes) {
    size_t low = 0, high = page->count - 1;
    if (!high || id < id_at(page, 1, item_bytes)) return 0;
    if (id >= id_at(page, high, item_bytes)) return high;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (id >= id_at(page, middle, item_bytes))
            low = middle;
        else
            high = middle;
    }
    return low;
}

void *id_tree_find(const id_tree *tree, stream_id id) {
    const id_page *page = tree->root;
    if (!page) return NULL;
    for (unsigned height = tree->height; height; height--) page = *child_at(page, search(page, id, sizeof(branch)));
    stream_id *item = item_at(page, search(page, id, tree->item_bytes), tree->item_bytes);
    return *item == id ? item : NULL;
}

static void *at_or_after(id_walker *walker, const id_page *page, unsigned height, stream_id id) {
    size_t item_bytes = item_bytes_at(walker->tree, height), index = search(page, id, item_bytes);
    if (!height) {
        index += id_at(page, index, item_bytes) < id;
        walker->leaf_end = item_at(page, page->count, item_bytes);
        return index < page->count ? item_at(page, index, item_bytes) : NULL;
    }
    void *found = at_or_after(walker, *child_at(page, index), height - 1, id);
    return found || index + 1 == page->count ? found : at_or_after(walker, *child_at(page, index + 1), height - 1, id);
}

static void *at_or_before(const id_tree *tree, const id_page *page, unsigned height, stream_id id) {
    size_t index = search(page, id, item_bytes_at(tree, height));
    if (!height) return id_at(page, index, tree->item_bytes) <= id ? item_at(page, index, tree->item_bytes) : NULL;
    void *found = at_or_before(tree, *child_at(page, index), height - 1, id);
    return found || !index ? found : at_or_before(tree, *child_at(page, index - 1), height - 1, id);
}

void *id_walker_start(id_walker *walker, const id_tree *tree, stream_id id) {
    walker->tree = tree;
    return walker->item = tree->root ? at_or_after(walker, tree->root, tree->height, id) : NULL;
}

void *id_tree_at_or_after(const id_tree *tree, stream_id id) { return id_walker_start(&(id_walker){0}, tree, id); }

void *id_tree_at_or_before(const id_tree *tree, stream_id id) {
    return tree->root ? at_or_before(tree, tree->root, tree->height, id) : NULL;
}

static id_page *page_create(uint32_t capacity, size_t item_bytes, meter *meter) {
    id_page *created = memory_allocate(meter, page_bytes(capacity, item_bytes));
    *created = (id_page){0, capacity};
    return created;
}

static void page_free(id_page *page, size_t item_bytes, meter *meter) {
    memory_free(meter, page, page_bytes(page->capacity, item_bytes));
}

static id_page *page_copy(const id_page *page, uint32_t capacity, size_t item_bytes, meter *meter) {
    id_page *copy = page_create(capacity, item_bytes, meter);
    copy->count = page->count;
    memcpy(copy->items, page->items, page->count * item_bytes);
    return copy;
}

static id_page *page_resize(id_page *page, uint32_t capacity, size_t item_bytes, meter *meter) {
    id_page *resized = page_copy(page, capacity, item_bytes, meter);
    page_free(page, item_bytes, meter);
    return resized;
}

/* Adds an item with this ID at the index, and returns it. If the page had to be split, `*right` is the new page. */
static void *page_insert(id_page **slot, size_t index, stream_id id, size_t item_bytes, meter *meter, id_page **right) {
    id_page *page = *slot;
    if (page->count == FULL_PAGE) {
        uint32_t kept = index == 0 || index == FULL_PAGE ? (uint32_t)index : FULL_PAGE / 2;
        *right = page_create(FULL_PAGE, item_bytes, meter);
        (*right)->count = FULL_PAGE - kept;
        memcpy((*right)->items, item_at(page, kept, item_bytes), (*right)->count * item_bytes);
        page->count = kept;
        if (index > FULL_PAGE / 2) {
            page = *right;
            index -= kept;
        }
    } else if (page->count == page->capacity) {
        page = *slot = page_resize(page, page->capacity == TINY_PAGE ? SMALL_PAGE : FULL_PAGE, item_bytes, meter);
    }
    char *item = item_at(page, index, item_bytes);
    if (index < page->count) memmove(item + item_bytes, item, (page->count - index) * item_bytes);
    page->count++;
    *(stream_id *)item = id;
    return item;
}

static void add_branch(id_page **slot, size_t index, id_page *child, meter *meter, id_page **right) {
    ((branch *)page_insert(slot, index, id_at(child, 0, 0), sizeof(branch), meter, right))->child = child;
}

static void *insert_under(const id_tree *tree, id_page **slot, unsigned height, stream_id id, meter *meter,
                          id_page **right) {
    size_t index = search(*slot, id, item_bytes_at(tree, height));
    if (!height)
        return page_insert(slot, index + (id_at(*slot, index, tree->item_bytes) < id), id, tree->item_bytes, meter,
                           right);
    id_page *split = NULL;
    void *item = insert_under(tree, child_at(*slot, index), height - 1, id, meter, &split);
    if (split) add_branch(slot, index + 1, split, meter, right);
    return item;
}

void *id_tree_insert(id_tree *tree, stream_id id, meter *meter) {
    id_page *split = NULL;
    if (!tree->count++) {
        tree->root = page_create(TINY_PAGE, tree->item_bytes, meter);
        return page_insert(&tree->root, 0, id, tree->item_bytes, meter, &split);
    }
    void *item = insert_under(tree, &tree->root, tree->height, id, meter, &split);
    if (!split) return item;
    id_page *children[] = {tree->root, split};
    tree->root = page_create(SMALL_PAGE, sizeof(branch), meter);
    tree->height++;
    for (size_t i = 0; i < COUNT_OF(children); i++) add_branch(&tree->root, i, children[i], meter, &split);
    return item;
}

/* Sets `*slot` to NULL if that empties the page. */
static void remove_under(const id_tree *tree, id_page **slot, unsigned height, stream_id id, meter *meter) {
    id_page *page = *slot;
    size_t item_bytes = item_bytes_at(tree, height), index = search(page, id, item_bytes);
    if (height) {
        remove_under(tree, child_at(page, index), height - 1, id, meter);
        if (*child_at(page, index)) return;
    }
    if (!--page->count) {
        page_free(page, item_bytes, meter);
        *slot = NULL;
        return;
    }
    memmove(item_at(page, index, item_bytes), item_at(page, index + 1, item_bytes), (page->count - index) * item_bytes);
    if (page->count == SPARSE_PAGE && page->capacity == FULL_PAGE)
        *slot = page_resize(page, SMALL_PAGE, item_bytes, meter);
}

void id_tree_remove(id_tree *tree, stream_id id, meter *meter) {
    remove_under(tree, &tree->root, tree->height, id, meter);
    tree->count--;
    for (; tree->root && tree->height && tree->root->count == 1; tree->height--) {
        id_page *only_child = *child_at(tree->root, 0);
        page_free(tree->root, sizeof(branch), meter);
        tree->root = only_child;
    }
}

static void free_under(const id_tree *tree, id_page *page, unsigned height, item_releaser *release, meter *meter) {
    for (size_t i = 0; i < page->count; i++) {
        if (height)
            free_under(tree, *child_at(page, i), height - 1, release, meter);
        else if (release)
            release(item_at(page, i, tree->item_bytes), meter);
    }
    page_free(page, item_bytes_at(tree, height), meter);
}

void id_tree_clear(id_tree *tree, item_releaser *release, meter *meter) {
    if (tree->root) free_under(tree, tree->root, tree->height, release, meter);
    *tree = (id_tree){.item_bytes = tree->item_bytes};
}

static void unshare_under(const id_tree *tree, id_page **slot, unsigned height, item_copier *copy, void *context,
                          meter *meter) {
    INVARIANT(*slot);
    id_page *page = *slot = page_copy(*slot, (*slot)->capacity, item_bytes_at(tree, height), meter);
    for (size_t i = 0; i < page->count && (height || copy); i++) {
        if (height)
            unshare_under(tree, child_at(page, i), height - 1, copy, context, meter);
        else
            copy(item_at(page, i, tree->item_bytes), context, meter);
    }
}

void id_tree_unshare(id_tree *tree, item_copier *copy, void *context, meter *meter) {
    if (tree->root) unshare_under(tree, &tree->root, tree->height, copy, context, meter);
}

/* Returns whether the page begins with the ID. */
static bool move_under(const id_tree *tree, id_page **slot, unsigned height, stream_id id, mover *mover) {
    size_t item_bytes = item_bytes_at(tree, height), index = search(*slot, id, item_bytes);
    bool begins = (!height || move_under(tree, child_at(*slot, index), height - 1, id, mover)) && !index;
    if (begins) *slot = memory_move(mover, *slot, page_bytes((*slot)->capacity, item_bytes));
    return begins;
}

void *id_tree_defragment(id_tree *tree, stream_id id, mover *mover) {
    move_under(tree, &tree->root, tree->height, id, mover);
    return id_tree_find(tree, id);
}
