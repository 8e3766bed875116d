#include "server/insight/pattern_tree.h"

#include "common/invariant.h"

enum {
    PART_LIMIT_BYTES = 37,
    FIRST_CAPACITY = 40,
    NODE_LIMIT = 16 * FIRST_CAPACITY,
    SPARE_NODES = 2 * PATTERN_DEPTH_LIMIT + 2, /* for one shape, and then for a merge, which adds before it removes */
    CHAIN_COUNT = 1024,
    /* More different words than this in one place are taken for a variable. More is usual at the start of a name. */
    WORD_LIMIT = 16,
    FIRST_WORD_LIMIT = 48,
};

/* The shares from which a word is never folded: while the tree grows and has room, and in the end. */
static const double GROWING_SHARE = 0.005, FINAL_SHARE = 0.02;

typedef struct pattern_node {
    pattern_tally tally; /* of all the leaves below */
    double born_at_weight;
    uint16_t parent, first_child, next_sibling, next_in_chain;
    bool is_crowded : 1; /* it has had too many children */
    bool is_cut : 1;     /* for want of room, all that followed was folded into one `*` */
    char separator;      /* behind the text; 0 in a leaf */
    uint8_t length;
    char text[PART_LIMIT_BYTES];
} pattern_node;

typedef struct part {
    slice text;
    char separator;
} part;

static part part_of(const pattern_node *node) { return (part){{node->text, node->length}, node->separator}; }

static bool is_star(const pattern_node *node) { return node->length == 1 && node->text[0] == '*'; }

/* A client that makes names collide gains little, since there are so few nodes. */
static uint16_t *chain_of(const pattern_tree *tree, uint16_t parent, slice text) {
    uint32_t hash = parent;
    for (size_t i = 0; i < text.length; i++) hash = hash * 31 + (unsigned char)text.data[i];
    return &tree->chains[(hash * 0x9e3779b1U >> 16) % CHAIN_COUNT];
}

static void grow(pattern_tree *tree) {
    uint16_t old = tree->capacity;
    tree->capacity = old ? 2 * old : FIRST_CAPACITY;
    INVARIANT(tree->capacity <= NODE_LIMIT);
    tree->nodes =
        memory_resize(tree->meter, tree->nodes, old * sizeof(pattern_node), tree->capacity * sizeof(pattern_node));
    for (uint16_t i = old; i < tree->capacity; i++) {
        tree->nodes[i] = (pattern_node){.next_sibling = i ? tree->first_free : 0};
        tree->first_free = i;
    }
    if (old) return;
    tree->chains = memory_allocate_zeroed(tree->meter, CHAIN_COUNT * sizeof *tree->chains);
    tree->count = 1;
}

void pattern_tree_free(pattern_tree *tree) {
    if (!tree->nodes) return;
    memory_free(tree->meter, tree->nodes, tree->capacity * sizeof(pattern_node));
    memory_free(tree->meter, tree->chains, CHAIN_COUNT * sizeof *tree->chains);
    *tree = (pattern_tree){tree->meter};
}

pattern_tree pattern_tree_copy(const pattern_tree *original) {
    pattern_tree copy = *original;
    if (!copy.nodes) return copy;
    size_t node_bytes = copy.capacity * sizeof(pattern_node), chain_bytes = CHAIN_COUNT * sizeof *copy.chains;
    copy.nodes = memcpy(memory_allocate(copy.meter, node_bytes), original->nodes, node_bytes);
    copy.chains = memcpy(memory_allocate(copy.meter, chain_bytes), original->chains, chain_bytes);
    return copy;
}

double pattern_tree_weight(const pattern_tree *tree) { return tree->nodes ? tree->nodes[0].tally.weight : 0; }

static void add_tally(pattern_tally *sum, const pattern_tally *added) {
    sum->database = sum->weight > 0 && sum->database != added->database ? SEVERAL_DATABASES : added->database;
    sum->keys += added->keys;
    sum->bytes += added->bytes;
    sum->lasting_keys += added->lasting_keys;
    sum->hits += added->hits;
    sum->misses += added->misses;
    sum->evictions += added->evictions;
    sum->weight += added->weight;
    sum->watched_keys += added->watched_keys;
    sum->unread_keys += added->unread_keys;
}

static uint16_t find_child(const pattern_tree *tree, uint16_t parent, part wanted) {
    for (uint16_t at = *chain_of(tree, parent, wanted.text); at; at = tree->nodes[at].next_in_chain) {
        const pattern_node *node = &tree->nodes[at];
        if (node->parent == parent && node->separator == wanted.separator &&
            slice_equals(part_of(node).text, wanted.text))
            return at;
    }
    return 0;
}

/* Finds or makes the child. This may move the nodes, so the arguments must not lie in one. */
static uint16_t add_to_child(pattern_tree *tree, uint16_t parent, part wanted, const pattern_tally *tally) {
    uint16_t at = find_child(tree, parent, wanted);
    if (!at) {
        if (!tree->first_free) grow(tree);
        at = tree->first_free;
        pattern_node *node = &tree->nodes[at];
        uint16_t *chain = chain_of(tree, parent, wanted.text);
        tree->first_free = node->next_sibling;
        *node = (pattern_node){.born_at_weight = tree->folded_at_weight,
                               .parent = parent,
                               .next_sibling = tree->nodes[parent].first_child,
                               .next_in_chain = *chain,
                               .separator = wanted.separator,
                               .length = (uint8_t)wanted.text.length};
        slice_copy(node->text, wanted.text);
        tree->nodes[parent].first_child = *chain = at;
        tree->count++;
    }
    add_tally(&tree->nodes[at].tally, tally);
    return at;
}

/* Frees a node that is in no list of children, with all below it. */
static void release(pattern_tree *tree, uint16_t at) {
    pattern_node *node = &tree->nodes[at];
    for (uint16_t child = node->first_child, next; child; child = next) {
        next = tree->nodes[child].next_sibling;
        release(tree, child);
    }
    uint16_t *link = chain_of(tree, node->parent, part_of(node).text);
    while (*link != at) link = &tree->nodes[*link].next_in_chain;
    *link = node->next_in_chain;
    node->next_sibling = tree->first_free;
    tree->first_free = at;
    tree->count--;
}

/* Moves the figures of such a node, and of all below it, to a child of `parent`. That is `as`, or has the same part. */
static void merge(pattern_tree *tree, uint16_t from, uint16_t parent, const part *as) {
    pattern_node source = tree->nodes[from];
    uint16_t to = add_to_child(tree, parent, as ? *as : part_of(&source), &source.tally);
    if (tree->nodes[to].separator) {
        tree->nodes[to].is_crowded |= source.is_crowded;
        tree->nodes[to].is_cut |= source.is_cut;
        tree->nodes[from].first_child = 0;
        for (uint16_t child = source.first_child, next; child; child = next) {
            next = tree->nodes[child].next_sibling;
            merge(tree, child, to, NULL);
        }
    }
    release(tree, from);
}

typedef struct folding {
    double share;
    bool is_final, cuts;
} folding;

static bool has_share(double some, double all, double share) { return some > 0 && some >= all * share; }

static bool is_large(const pattern_tree *tree, const pattern_node *node, folding how) {
    const pattern_tally *own = &node->tally, *all = &tree->nodes[0].tally;
    if (!how.is_final) return has_share(own->weight, all->weight - node->born_at_weight, how.share);
    if (has_share(own->bytes, all->bytes, how.share) || has_share(own->keys, all->keys, how.share)) return true;
    /* One busy user is no pattern of its own, and its keys may have been folded already. */
    if (node->parent && own->hits > 0) return false;
    return has_share(own->hits + own->misses, all->hits + all->misses, how.share) ||
           has_share(own->evictions, all->evictions, how.share);
}

static bool has_variable(const pattern_tree *tree, const pattern_node *node) {
    if (memchr(node->text, '*', node->length)) return true;
    for (uint16_t child = node->first_child; child; child = tree->nodes[child].next_sibling)
        if (has_variable(tree, &tree->nodes[child])) return true;
    return false;
}

/* Whether a word names only single keys, among many like it: `user:ann` belongs to `user:*`, however large it is. */
static bool is_one_of_many(const pattern_tree *tree, const pattern_node *node, size_t siblings) {
    if (!node->parent || has_variable(tree, node)) return false;
    uint16_t star = find_child(tree, node->parent, (part){SLICE("*"), node->separator});
    return siblings > WORD_LIMIT || (star && tree->nodes[star].tally.keys > WORD_LIMIT);
}

static void fold_children(pattern_tree *tree, uint16_t parent, folding how) {
    pattern_node *nodes = tree->nodes;
    size_t plain_words[2] = {0}; /* those that have more parts behind them, and leaves */
    for (uint16_t at = nodes[parent].first_child; how.is_final && at; at = nodes[at].next_sibling)
        plain_words[!nodes[at].separator] += !has_variable(tree, &nodes[at]);

    uint16_t taken = 0;
    for (uint16_t *link = &nodes[parent].first_child; *link;) {
        uint16_t at = *link;
        pattern_node *node = &nodes[at];
        bool is_target = is_star(node) && !(nodes[parent].is_cut && node->separator);
        if (is_target || (is_large(tree, node, how) &&
                          !(how.is_final && is_one_of_many(tree, node, plain_words[!node->separator])))) {
            link = &node->next_sibling;
            continue;
        }
        *link = node->next_sibling;
        node->next_sibling = taken;
        taken = at;
    }
    while (taken) {
        uint16_t at = taken;
        taken = tree->nodes[at].next_sibling;
        part star = {SLICE("*"), tree->nodes[at].separator};
        if (tree->nodes[parent].is_cut) star.separator = 0;
        merge(tree, at, parent, &star);
    }
}

static void fold(pattern_tree *tree, uint16_t at, folding how) {
    pattern_node *node = &tree->nodes[at];
    size_t children = 0;
    for (uint16_t child = node->first_child; child; child = tree->nodes[child].next_sibling) children++;
    if (children > (at ? WORD_LIMIT : FIRST_WORD_LIMIT)) node->is_crowded = true;
    if (how.cuts && children && !is_large(tree, node, how)) node->is_cut = true;
    if (node->is_crowded || node->is_cut) fold_children(tree, at, how);
    for (uint16_t child = tree->nodes[at].first_child; child; child = tree->nodes[child].next_sibling)
        fold(tree, child, how);
}

/* This ends, since above a share of 1 the root itself is cut. */
static void make_room(pattern_tree *tree) {
    folding how = {GROWING_SHARE};
    fold(tree, 0, how);
    for (how.cuts = true; tree->count > NODE_LIMIT * 2 / 3; how.share *= 2) fold(tree, 0, how);
    tree->folded_at_weight = pattern_tree_weight(tree);
}

/* A long part keeps its first words. */
static slice shorten(slice text, char room[static PART_LIMIT_BYTES]) {
    if (text.length <= PART_LIMIT_BYTES) return text;
    size_t length = PART_LIMIT_BYTES - 1;
    while (length && !strchr("/|._-= ", text.data[length - 1])) length--;
    *slice_copy(room, slice_first(text, length)) = '*';
    return (slice){room, length + 1};
}

void pattern_tree_add(pattern_tree *tree, slice shape, const pattern_tally *tally) {
    if (!tree->nodes) grow(tree);
    if (tree->count + SPARE_NODES > NODE_LIMIT) make_room(tree);
    add_tally(&tree->nodes[0].tally, tally);
    char separator = key_shape_separator(shape), room[PART_LIMIT_BYTES];
    uint16_t at = 0;
    for (int depth = 1; separator; depth++) {
        const char *end = memchr(shape.data, separator, shape.length);
        if (!end) break;
        if (depth == PATTERN_DEPTH_LIMIT) {
            shape = SLICE("*");
            break;
        }
        slice text = slice_first(shape, (size_t)(end - shape.data));
        at = add_to_child(tree, at, (part){shorten(text, room), separator}, tally);
        shape = slice_after(shape, text.length + 1);
    }
    add_to_child(tree, at, (part){shorten(shape, room)}, tally);
}

void pattern_tree_finish(pattern_tree *tree) {
    if (tree->nodes) fold(tree, 0, (folding){FINAL_SHARE, .is_final = true});
}

static void visit_below(const pattern_tree *tree, uint16_t parent, char *name, size_t length, pattern_visitor *visit,
                        void *context) {
    for (uint16_t at = tree->nodes[parent].first_child; at; at = tree->nodes[at].next_sibling) {
        const pattern_node *node = &tree->nodes[at];
        size_t end = length + node->length;
        INVARIANT(end + (node->separator != 0) <= PATTERN_LIMIT_BYTES);
        slice_copy(name + length, part_of(node).text);
        if (node->separator) {
            name[end] = node->separator;
            visit_below(tree, at, name, end + 1, visit, context);
        } else {
            visit(context, (slice){name, end}, &node->tally);
        }
    }
}

void pattern_tree_visit(const pattern_tree *tree, pattern_visitor *visit, void *context) {
    char name[PATTERN_LIMIT_BYTES];
    if (tree->nodes) visit_below(tree, 0, name, 0, visit, context);
}
