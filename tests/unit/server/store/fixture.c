#include "tests/unit/server/store/fixture.h"

#include <stdio.h>
#include <xxhash.h>

void run_at_once(void *context, void (*work)(void *), void *argument) {
    (void)context;
    work(argument);
}

fixture *fixture_create(generator *random, store_options options) {
    options.databases = FIXTURE_DATABASES;
    if (!options.samples) options.samples = 5;
    fixture *created = memory_allocate(NULL, sizeof *created);
    *created =
        (fixture){options, {.ms = 1000}, random_secret(random), {.machine_bytes = GIB, .allowance_bytes = 16 * MIB}};
    created->store = store_create((store_host){&created->options, &created->now, &created->role, &created->secret,
                                               &created->account, random_next(random), .offload = run_at_once});
    return created;
}

void fixture_destroy(fixture *fixture) {
    store_destroy(fixture->store);
    const memory_account *account = &fixture->account;
    ck_assert_uint_eq(account->data.bytes, 0);
    ck_assert_uint_eq(account->clients.bytes + account->links.bytes + account->scripts.bytes, 0);
    memory_free(NULL, fixture, sizeof *fixture);
}

slice numbered_key(size_t number) {
    static char keys[NUMBERED_KEYS][LONG_KEY + 8];
    if (!*keys[number])
        snprintf(keys[number], sizeof *keys, "%0*zu", number % 7 ? 4 : LONG_KEY - 1 + (int)(number % 3), number);
    return slice_of(keys[number]);
}

hash_secret random_secret(generator *random) {
    hash_secret secret;
    for (size_t i = 0; i < sizeof secret.bytes; i++) secret.bytes[i] = (unsigned char)random_next(random);
    return secret;
}

static uint64_t mix(uint64_t digest, slice bytes) { return XXH3_64bits_withSeed(bytes.data, bytes.length, digest); }

static uint64_t entry_digest(int database, const entry *entry) {
    uint64_t digest = mix((uint64_t)entry_deadline_ms(entry) ^ (uint64_t)database << 48, entry_key(entry));
    if (entry->type == TYPE_STRING) return mix(digest, entry_string(entry));

    /* Only lists and sorted sets have an order. */
    bool is_ordered = entry->type == TYPE_LIST || entry->type == TYPE_SORTED_SET;
    uint64_t sum = entry->type, position = 0;
    walker walker;
    walker_start(&walker, entry, 0, false);
    for (member each; walker_next(&walker, &each); position += is_ordered)
        sum += mix(mix(digest ^ position ^ (uint64_t)(number_of_score(each.score) ^ each.deadline_ms), each.name),
                   each.value);
    return sum;
}

uint64_t store_digest(const store *store) {
    uint64_t digest = 0;
    for (int database = 0; database < store->database_count; database++) {
        const table *table = &store->keyspaces[database]->table;
        for (size_t bucket = 0; bucket < table->buckets.count; bucket++)
            for (size_t i = table_bucket_size(table, bucket); i-- > 0;)
                digest += entry_digest(database, table_bucket_item(table, bucket, i));
    }
    return digest;
}
