/* Each type against a plain array, while it grows from empty to thousands of members and shrinks back. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/server/store/fixture.h"

enum { NAMES = 4000, STEPS = 24000, CHECK_EVERY = 499 };

typedef struct pair {
    int name, value;
    double score;
} pair;

typedef struct trial {
    generator random;
    value_type type;
    key_ref ref;
    pair model[STEPS]; /* in order, where the type has one */
    size_t count;
} trial;

/* Integers of every width, and strings on both sides of every length at which the encoding changes. */
static slice text_of(int number) {
    static char texts[NAMES][1030];
    static const int lengths[] = {5, 9, 24, 25, 128, 129, 223, 224, 1024, 1025};
    if (*texts[number]) return slice_of(texts[number]);
    if (number % 4 == 0)
        sprintf(texts[number], "%" PRId64,
                (int64_t)((uint64_t)(number % 8 ? -number : number) << number / 8 % 52) + number);
    else
        sprintf(texts[number], "%0*dx", lengths[number % 4 == 1 ? number / 4 % 10 : number % 2] - 1, number);
    return slice_of(texts[number]);
}

static double random_score(generator *random) {
    const double odd[] = {INFINITY, -INFINITY, 0x1p53, -0.5, 1e300, 0};
    return one_in(random, 4) ? odd[random_below(random, COUNT_OF(odd))] : (double)random_below(random, 600) - 300;
}

static size_t index_of(const trial *trial, int name) {
    size_t index = 0;
    while (index < trial->count && !slice_equals(text_of(trial->model[index].name), text_of(name))) index++;
    return index;
}

static void model_remove(trial *trial, size_t index, size_t count) {
    trial->count -= count;
    memmove(trial->model + index, trial->model + index + count, (trial->count - index) * sizeof(pair));
}

static void model_insert(trial *trial, size_t index, pair added) {
    memmove(trial->model + index + 1, trial->model + index, (trial->count++ - index) * sizeof(pair));
    trial->model[index] = added;
}

static bool is_before(pair one, pair other) {
    return one.score != other.score ? one.score < other.score
                                    : slice_compare(text_of(one.name), text_of(other.name)) < 0;
}

static void add(trial *trial, pair added) {
    size_t index = 0;
    if (trial->type == TYPE_LIST) {
        size_t choices[] = {0, trial->count, random_below(&trial->random, trial->count + 1)};
        index = choices[random_below(&trial->random, 3)];
        store_insert_element(&trial->ref, index, text_of(added.name));
    } else {
        size_t old = index_of(trial, added.name);
        member put = {text_of(added.name), text_of(added.value), added.score, NEVER};
        EXPECT(store_put_member(&trial->ref, trial->type, &put) == (old == trial->count));
        model_remove(trial, old, old < trial->count);
        while (trial->type == TYPE_SORTED_SET && index < trial->count && is_before(trial->model[index], added)) index++;
    }
    model_insert(trial, index, added);
}

/* Numbers that are close together make elements of one size, which scans treat in their own way. */
static void push_many(trial *trial) {
    slice elements[300];
    bool is_right = one_in(&trial->random, 2), are_alike = one_in(&trial->random, 2);
    size_t count = random_below(&trial->random, one_in(&trial->random, 2) ? 20 : COUNT_OF(elements));
    for (size_t i = 0; i < count; i++) {
        int name = (int)random_below(&trial->random, NAMES) | (are_alike ? 3 : 0);
        elements[i] = text_of(name);
        model_insert(trial, is_right ? trial->count : 0, (pair){name});
    }
    store_push_elements(&trial->ref, elements, count, is_right);
}

static void remove_some(trial *trial) {
    if (!trial->count) return;
    size_t index = random_below(&trial->random, trial->count), count = 1;
    if (trial->type == TYPE_LIST) {
        if (one_in(&trial->random, 1000)) count += random_below(&trial->random, MIN(trial->count - index, 700));
        if (one_in(&trial->random, 3)) index = trial->count - count;
        store_remove_elements(&trial->ref, index, count);
    } else if (trial->type == TYPE_SORTED_SET && one_in(&trial->random, 300)) {
        count += random_below(&trial->random, MIN(trial->count - index, 150));
        store_remove_ranks(&trial->ref, index, count);
    } else {
        EXPECT(store_remove_member(&trial->ref, text_of(trial->model[index].name)));
        EXPECT(!store_remove_member(&trial->ref, text_of(trial->model[index].name)));
    }
    model_remove(trial, index, count);
}

static void expect_member(const trial *trial, const member *found, pair expected) {
    EXPECT(slice_equals(found->name, text_of(expected.name)));
    if (trial->type == TYPE_HASH) EXPECT(slice_equals(found->value, text_of(expected.value)));
    if (trial->type == TYPE_SORTED_SET) EXPECT(found->score == expected.score);
}

static void check_order(trial *trial, bool is_backwards) {
    size_t position = random_below(&trial->random, trial->count),
           left = is_backwards ? position + 1 : trial->count - position;
    walker walker;
    walker_start(&walker, trial->ref.entry, position, is_backwards);
    for (member each; walker_next(&walker, &each); left--)
        expect_member(trial, &each, trial->model[is_backwards ? position-- : position++]);
    EXPECT(left == 0);
}

static void check_search(trial *trial, bool is_backwards) {
    size_t start = random_below(&trial->random, trial->count), limit = random_below(&trial->random, 2 * trial->count);
    slice sought = text_of(trial->model[random_below(&trial->random, trial->count)].name);
    walker walker;
    walker_start(&walker, trial->ref.entry, start, is_backwards);
    size_t left = walker.left, passed = 0;
    bool is_found = false;
    for (; passed < MIN(limit, left) && !is_found; passed++)
        is_found = slice_equals(text_of(trial->model[is_backwards ? start - passed : start + passed].name), sought);
    EXPECT(walker_find(&walker, sought, limit) == is_found && walker.left == left - passed);
}

static void count_member(void *context, const member *member) { *(size_t *)context += member->name.length != 0; }

static void check_names(trial *trial) {
    const entry *collection = trial->ref.entry;
    member found;
    for (size_t i = 0; i < trial->count; i++) {
        EXPECT(collection_find(collection, text_of(trial->model[i].name), &found));
        expect_member(trial, &found, trial->model[i]);
        bound at = bound_at(found.score, found.name);
        if (trial->type == TYPE_SORTED_SET) EXPECT(collection_rank(collection, &at) == i);
    }
    size_t scanned = 0;
    for (uint64_t cursor = 0; (cursor = collection_scan(collection, cursor, count_member, &scanned));) continue;
    EXPECT(scanned == trial->count);
    collection_random(collection, &trial->random, &found);
    EXPECT(collection_find(collection, found.name, NULL));
}

static void check(trial *trial) {
    EXPECT(collection_count(trial->ref.entry) == trial->count && !trial->ref.entry == !trial->count);
    if (!trial->count) return;
    if (trial->type != TYPE_LIST) check_names(trial);
    if (trial->type == TYPE_HASH || trial->type == TYPE_SET) return;
    check_order(trial, false);
    check_order(trial, true);
    if (trial->type == TYPE_LIST) check_search(trial, one_in(&trial->random, 2));
}

/* The trial goes on with the copy, after the original has been freed. */
static void replace_with_copy(trial *trial) {
    store *store = trial->ref.store;
    key_ref copy = store_find(store, 0, SLICE("cpy"), FIND_TO_WRITE);
    store_copy(&trial->ref, &copy);
    EXPECT(keyspace_entry_bytes(copy.keyspace, copy.entry) <= keyspace_entry_bytes(copy.keyspace, trial->ref.entry));
    store_rename(&copy, &trial->ref);
}

/* Removes a range with the undo log open, and then keeps or undoes that. */
static void remove_range_undoably(trial *trial) {
    store *store = trial->ref.store;
    size_t first = random_below(&trial->random, trial->count),
           count = random_below(&trial->random, trial->count - first);
    store_begin_group(store);
    store_begin_undo(store);
    (trial->type == TYPE_LIST ? store_remove_elements : store_remove_ranks)(&trial->ref, first, count);
    if (one_in(&trial->random, 6)) {
        store_keep_changes(store);
        model_remove(trial, first, count);
    } else {
        store_roll_back(store);
    }
    store_end_group(store);
    trial->ref = store_find(store, 0, SLICE("key"), FIND_TO_WRITE);
}

static void change_in_bulk(trial *trial) {
    if (trial->count) replace_with_copy(trial);
    if (trial->type == TYPE_LIST) push_many(trial);
    if (trial->count && (trial->type == TYPE_LIST || trial->type == TYPE_SORTED_SET)) remove_range_undoably(trial);
    check(trial);
}

START_TEST(a_collection_equals_its_model_at_every_size) {
    trial *trial = calloc(1, sizeof *trial);
    trial->random = SEEDED_GENERATOR;
    trial->type = (value_type)(1 + _i % TYPE_HASH);
    fixture *fixture = fixture_create(&trial->random, (store_options){0});
    trial->ref = store_find(fixture->store, 0, SLICE("key"), FIND_TO_WRITE);

    for (int step = 0; step < STEPS; step++) {
        generator *random = &trial->random;
        if (one_in(random, 4) == (step < STEPS / 2))
            remove_some(trial);
        else
            add(trial,
                (pair){(int)random_below(random, NAMES), (int)random_below(random, NAMES), random_score(random)});
        if (one_in(random, trial->count < 100 ? 40 : 1000)) change_in_bulk(trial);
        if (trial->count < 20 || step % (trial->count < 200 ? 7 : CHECK_EVERY) == 0) check(trial);
    }
    while (trial->count) remove_some(trial);
    ck_assert_uint_eq(fixture->store->keyspaces[0]->lasting.bytes, 0);
    fixture_destroy(fixture);
    free(trial);
}
END_TEST

SEEDED_SUITE("store/collection", 4, a_collection_equals_its_model_at_every_size)
