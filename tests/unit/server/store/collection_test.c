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
    static char texts[NAMES][520];
    static const int lengths[] = {5, 9, 24, 25, 128, 129, 223, 224, 512, 513};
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

static void remove_some(trial *trial) {
    if (!trial->count) return;
    size_t index = random_below(&trial->random, trial->count), count = 1;
    if (trial->type == TYPE_LIST) {
        if (one_in(&trial->random, 1000)) count += random_below(&trial->random, MIN(trial->count - index, 700));
        store_remove_elements(&trial->ref, index, count);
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
        if (trial->count < 20 || step % (trial->count < 200 ? 7 : CHECK_EVERY) == 0) check(trial);
    }
    while (trial->count) remove_some(trial);
    ck_assert_uint_eq(fixture->store->keyspaces[0]->lasting.bytes, 0);
    fixture_destroy(fixture);
    free(trial);
}
END_TEST

SEEDED_SUITE("store/collection", 4, a_collection_equals_its_model_at_every_size)
