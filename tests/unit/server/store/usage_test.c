#include "server/store/eviction/usage.h"

#include "server/store/eviction/use_order.h"
#include "server/store/eviction/victim.h"
#include "server/store/snapshot.h"
#include "server/store/store_dataset.h"
#include "tests/unit/server/store/fixture.h"

enum { KEYS = 2000, MINUTE_MS = 60000, DAY_MS = 24 * 60 * MINUTE_MS };

static const char filler[300 * KIB];

static key_ref find(fixture *fixture, size_t number, unsigned how) {
    return store_find(fixture->store, (int)(number % FIXTURE_DATABASES), numbered_key(number), how | FIND_TO_WRITE);
}

/* Some values go in several pieces. */
static void use(fixture *fixture, size_t number) {
    key_ref found = find(fixture, number, FIND_USED);
    if (found.entry) return;
    if (number % 5) store_put_string(&found, (slice){filler, number % 101 ? 50 : sizeof filler}, NEVER);
    for (size_t i = 0; number % 5 == 0 && i < 3; i++) store_put_member(&found, TYPE_SET, &(member){numbered_key(i)});
}

static fixture *create_used(generator *random, eviction_policy policy, bool exact_lru) {
    fixture *created =
        fixture_create(random, (store_options){.policy = policy, .exact_lru = exact_lru, .lfu_log_factor = 1});
    created->now.ms = 500 * (int64_t)DAY_MS;
    for (size_t i = 0; i < 5 * (size_t)KEYS; i++) {
        created->now.ms += 4 + (int64_t)random_below(random, 100);
        use(created, i < KEYS ? i : random_below(random, 1 + random_below(random, KEYS)));
    }
    return created;
}

/* The receiver's clock has nothing to do with the sender's, and is set again at the end, as a replica's may be. */
static void full_sync(generator *random, fixture *sender, fixture *receiver) {
    store_dataset data = store_dataset_make(receiver->store);
    const dataset_operations *operations = data.dataset.operations;
    receiver->now.ms = (int64_t)random_below(random, 1000 * (uint64_t)DAY_MS);
    operations->begin_load(&data.dataset, 0);
    snapshot *snapshot = snapshot_open(sender->store);
    batch chunk;
    batch_init(&chunk, NULL);
    for (bool has_more = true; has_more; batch_clear(&chunk)) {
        sender->now.ms += 500;
        has_more = snapshot_cut(snapshot, &chunk);
        for (size_t i = 0; i < batch_frame_count(&chunk); i++) {
            Wire__Batch frame = batch_frame(&chunk, i);
            ck_assert_pstr_eq(batch_check(&frame, FIXTURE_DATABASES), NULL);
            EXPECT(operations->apply(&data.dataset, batch_read_message(&frame)));
            operations->commit(&data.dataset);
        }
    }
    batch_free(&chunk);
    snapshot_close(snapshot);
    receiver->now.ms = (int64_t)random_below(random, 1000 * (uint64_t)DAY_MS);
    operations->end_load(&data.dataset, true);
}

START_TEST(a_snapshot_carries_all_that_entries_know_between_any_policies_and_clocks) {
    generator random = SEEDED_GENERATOR;
    static const eviction_policy policies[] = {NO_EVICTION, ALLKEYS_LFU, ALLKEYS_DENSITY};
    for (size_t from = 0; from < COUNT_OF(policies); from++) {
        fixture *sender = create_used(&random, policies[from], one_in(&random, 2));
        for (size_t to = 0; to < COUNT_OF(policies); to++) {
            fixture *receiver =
                fixture_create(&random, (store_options){.policy = policies[to], .exact_lru = one_in(&random, 2)});
            full_sync(&random, sender, receiver);
            for (size_t i = 0; i < KEYS; i++) {
                const entry *sent = find(sender, i, 0).entry, *received = find(receiver, i, 0).entry;
                EXPECT(usage_idle_ms(receiver->store, received) == usage_idle_ms(sender->store, sent));
                EXPECT(usage_frequency(receiver->store, received) == usage_frequency(sender->store, sent));
                EXPECT(usage_recency(receiver->store, received) == usage_recency(sender->store, sent));
            }
            fixture_destroy(receiver);
        }
        fixture_destroy(sender);
    }
}
END_TEST

/* Uses, replaces or deletes a key. */
static void change(fixture *fixture, size_t number) {
    key_ref found = find(fixture, number, number % 3 ? 0 : FIND_USED);
    if (found.entry && number % 3 == 1) store_set_deadline(&found, NEVER - 1);
    if (found.entry && number % 3 == 2) store_delete(&found, DELETED_BY_COMMAND);
}

START_TEST(exact_order_is_restored_while_keys_change) {
    for (int is_sender_exact = 0; is_sender_exact < 2; is_sender_exact++) {
        generator random = SEEDED_GENERATOR, same = random;
        fixture *sender = create_used(&random, ALLKEYS_LRU, is_sender_exact),
                *model = create_used(&same, ALLKEYS_LRU, true);
        fixture *receiver = fixture_create(&random, model->options);
        full_sync(&random, sender, receiver);
        while (use_order_sort(receiver->store)) {
            size_t number = random_below(&random, KEYS);
            change(receiver, number);
            change(model, number);
        }
        for (key_ref wanted; (wanted = victim_choose(model->store)).entry;) {
            key_ref victim = victim_choose(receiver->store);
            EXPECT_SLICE(victim.key, wanted.key);
            store_delete(&victim, DELETED_BY_EVICTION);
            store_delete(&wanted, DELETED_BY_EVICTION);
        }
        fixture_destroy(receiver);
        fixture_destroy(model);
        fixture_destroy(sender);
    }
}
END_TEST

static double mean_frequency_after_use(generator *random, eviction_policy policy, int64_t decay_minutes,
                                       int64_t pause_ms) {
    enum { USED_KEYS = 64, USES = 1000 };
    fixture *fixture = fixture_create(
        random, (store_options){.policy = policy, .lfu_log_factor = 10, .lfu_decay_minutes = decay_minutes});
    for (int round = 0; round < USES; round++) {
        fixture->now.ms += pause_ms;
        for (size_t i = 0; i < USED_KEYS; i++) use(fixture, i);
    }
    double sum = 0;
    for (size_t i = 0; i < USED_KEYS; i++) sum += usage_frequency(fixture->store, find(fixture, i, 0).entry);
    fixture_destroy(fixture);
    return sum / USED_KEYS;
}

/* Redis documents a counter of 18 after a thousand uses, with this factor. */
START_TEST(lru_counts_and_decays_as_lfu_does) {
    generator random = SEEDED_GENERATOR;
    ck_assert_double_eq_tol(mean_frequency_after_use(&random, ALLKEYS_LFU, 1, 0), 19, 1.5);
    static const int64_t decays_minutes[] = {0, 1, 10}, pauses_ms[] = {0, 1000, 200000};
    for (size_t i = 0; i < COUNT_OF(decays_minutes); i++)
        for (size_t j = 0; j < COUNT_OF(pauses_ms); j++)
            ck_assert_double_eq_tol(mean_frequency_after_use(&random, ALLKEYS_LRU, decays_minutes[i], pauses_ms[j]),
                                    mean_frequency_after_use(&random, ALLKEYS_LFU, decays_minutes[i], pauses_ms[j]),
                                    1.5);
}
END_TEST

SEEDED_SUITE("store/usage", 2, a_snapshot_carries_all_that_entries_know_between_any_policies_and_clocks,
             exact_order_is_restored_while_keys_change, lru_counts_and_decays_as_lfu_does)
