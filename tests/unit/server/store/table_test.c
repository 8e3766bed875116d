#include "server/store/table.h"

#include "tests/unit/server/store/fixture.h"

typedef struct item {
    slice key;
    uint64_t hash;
    bool is_in, is_marked;
    bool has_stayed, was_met; /* since the scan began */
} item;

typedef struct model {
    generator random;
    table table;
    item items[NUMBERED_KEYS];
    size_t count;

    uint64_t cursor;
    bool has_shrunk; /* since the scan began */
    int scans;
} model;

static slice key_of(const void *each) { return ((const item *)each)->key; }

static void finish_scan(model *model) {
    for (item *each = model->items; each < model->items + NUMBERED_KEYS; each++) {
        EXPECT(each->was_met || !each->has_stayed);
        each->has_stayed = each->is_in;
        each->was_met = false;
    }
    model->has_shrunk = false;
    model->scans++;
}

static void count_marked(void *count, void *each) {
    EXPECT(((item *)each)->is_marked);
    ++*(size_t *)count;
}

static void count_in(void *count, void *each) {
    EXPECT(((item *)each)->is_in);
    ++*(size_t *)count;
}

static void scan_a_bucket(model *model) {
    size_t bucket = table_bucket_of(&model->table, model->cursor), marked = 0, visited = 0;
    table_visit(&model->table, bucket, count_in, &visited);
    EXPECT(visited == table_bucket_size(&model->table, bucket));
    table_visit_marked(&model->table, bucket, count_marked, &marked);
    for (size_t i = table_bucket_size(&model->table, bucket); i-- > 0;) {
        item *met = table_bucket_item(&model->table, bucket, i);
        EXPECT(met->is_in && (!met->was_met || model->has_shrunk));
        met->was_met = true;
        marked -= met->is_marked;
    }
    EXPECT(marked == 0);
    model->cursor = table_next_cursor(&model->table, model->cursor);
    if (!model->cursor) finish_scan(model);
}

static void visit_an_item(model *model, bool wanted) {
    item *chosen = &model->items[random_below(&model->random, NUMBERED_KEYS)];
    EXPECT(table_find(&model->table, chosen->key, chosen->hash) == (chosen->is_in ? chosen : NULL));
    size_t bucket = table_bucket_of(&model->table, chosen->hash);
    EXPECT(table_bucket_find(&model->table, bucket, chosen) == (chosen->is_in ? chosen : NULL));
    EXPECT(!chosen->has_stayed || chosen->was_met == cursor_has_passed(model->cursor, chosen->hash));
    if (chosen->is_in == wanted) return;
    if (wanted) {
        chosen->is_marked = one_in(&model->random, 3);
        table_insert(&model->table, table_mark(chosen, chosen->is_marked), chosen->hash);
        table_grow(&model->table, NULL);
        model->count++;
    } else {
        table_remove(&model->table, chosen, chosen->hash);
        while (table_shrink(&model->table, NULL)) model->has_shrunk = true;
        model->count--;
    }
    chosen->is_in = wanted;
    chosen->has_stayed = false;
    EXPECT(model->table.count == model->count);
}

START_TEST(finds_and_scans_its_items_while_it_grows_and_shrinks) {
    static model model;
    model = (struct model){SEEDED_GENERATOR};
    hash_secret secret = random_secret(&model.random);
    meter meter = {0};
    model.table = table_make(key_of, &secret, &meter);
    for (size_t i = 0; i < NUMBERED_KEYS; i++)
        model.items[i] = (item){numbered_key(i), hash_of(&secret, numbered_key(i))};

    for (int wave = 0; wave < 6; wave++) {
        bool is_rising = wave % 2 == 0;
        size_t target = is_rising ? 3000 : random_below(&model.random, 20);
        while (model.count != target) {
            visit_an_item(&model, is_rising && !one_in(&model.random, 8));
            if (one_in(&model.random, 10)) scan_a_bucket(&model);
        }
        ck_assert_uint_le(meter.bytes, 2 * KIB + 24 * model.count);
    }
    ck_assert_int_gt(model.scans, 6);
    table_free(&model.table);
    ck_assert_uint_eq(meter.bytes, 0);
}
END_TEST

SEEDED_SUITE("store/table", 5, finds_and_scans_its_items_while_it_grows_and_shrinks)
