#include "tests/unit/server/store/fixture.h"

#include <stdio.h>
#include <xxhash.h>

#include "server/store/streams/change_stream.h"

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
    created->data_secret = random_secret(&(generator){~random->state});
    created->store =
        store_create((store_host){&created->options, &created->now, &created->role, &created->secret, &created->account,
                                  random_next(random), .offload = run_at_once, .data_secret = &created->data_secret});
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

#define MIX_VALUE(digest, value) mix((digest), (slice){(const char *)&(value), sizeof(value)})

static uint64_t group_digest(uint64_t digest, const consumer_group *group) {
    digest = mix(digest, name_of(&group->named));
    uint64_t sum = MIX_VALUE(digest, group->position), pending_count = 0;
    for (const named_item *item = id_tree_first(&group->consumers); item;
         item = id_tree_after(&group->consumers, item->key)) {
        const consumer *each = named_in(item);
        uint64_t own = MIX_VALUE(mix(digest, name_of(&each->named)), each->times);
        for (const stream_id *id = id_tree_first(&each->pending); id; id = id_tree_after(&each->pending, *id)) {
            const pending_entry *pending = id_tree_find(&group->pending, *id);
            EXPECT(pending && pending->consumer == each);
            own = MIX_VALUE(MIX_VALUE(MIX_VALUE(own, *id), pending->delivered_ms), pending->deliveries);
            pending_count++;
        }
        sum += own;
    }
    EXPECT(pending_count == group->pending.count);
    return sum;
}

static uint64_t stream_digest(uint64_t digest, const stream *stream) {
    uint64_t sum = MIX_VALUE(digest, stream->counters), length = 0;
    stream_walker walker;
    stream_walk(&walker, stream, ALL_IDS, false);
    for (stream_entry each; stream_next(&walker, &each); length++)
        sum = mix(mix(MIX_VALUE(sum, each.id), each.fields.names), each.fields.values);
    EXPECT(length == stream->length);
    for (const consumer_group *group = stream_first_group(stream); group; group = stream_next_group(stream, group))
        sum += group_digest(digest, group);
    return sum;
}

/* A damaged value has the digest of its bytes. */
static uint64_t decompressed_digest(const store *store, uint64_t digest, slice value, compressed_totals *met) {
    static char plain[COMPRESSIBLE_LIMIT_BYTES];
    compressed_totals_count(met, value, 1);
    bool is_sound = dictionary_set_decode(&store->compression.dictionaries, value, plain);
    return mix(digest, is_sound ? (slice){plain, compressed_plain_length(value)} : value);
}

static uint64_t entry_digest(const store *store, int database, const entry *entry, compressed_totals *met) {
    uint64_t digest = mix((uint64_t)entry_deadline_ms(entry) ^ (uint64_t)database << 48, entry_key(entry));
    if (entry_is_compressed(entry)) return decompressed_digest(store, digest, entry_string(entry), met);
    if (entry->type == TYPE_STRING) return mix(digest, entry_string(entry));
    if (entry->type == TYPE_STREAM) return stream_digest(digest, stream_of(entry));

    /* Only lists and sorted sets have an order. */
    bool is_ordered = entry->type == TYPE_LIST || entry->type == TYPE_SORTED_SET;
    uint64_t sum = entry->type, position = 0;
    walker walker;
    walker_start(&walker, entry, 0, false);
    for (member each; walker_next(&walker, &each); position += is_ordered) {
        uint64_t named = mix(digest ^ position ^ (uint64_t)(number_of_score(each.score) ^ each.deadline_ms), each.name);
        sum += each.is_compressed ? decompressed_digest(store, named, each.value, met) : mix(named, each.value);
    }
    return sum;
}

static void change_group(key_ref *ref, generator *random, stream_id id) {
    const stream *stream = stream_of(ref->entry);
    slice group_name = numbered_key(random_below(random, 3)), name = numbered_key(random_below(random, 8));
    int64_t number = (int64_t)random_below(random, 1000);
    consumer_group *group = stream_find_group(stream, group_name);
    consumer *consumer = group ? group_find_consumer(stream, group, name) : NULL;
    if (!group)
        store_create_group(ref, group_name, (group_position){id, UNKNOWN_COUNT});
    else if (one_in(random, 500))
        store_remove_group(ref, group);
    else if (one_in(random, 20))
        store_move_group(ref, group, (group_position){id, number});
    else if (!consumer || one_in(random, 20))
        store_put_consumer(ref, group, name, (consumer_times){number, number % 2 ? NEVER : -number});
    else if (one_in(random, 100))
        store_remove_consumer(ref, group, consumer);
    else if (one_in(random, 4))
        store_remove_pending(ref, group, id);
    else
        store_put_pending(ref, group, (pending_entry){id, consumer, number, number % 5});
}

void change_stream_at_random(key_ref *ref, generator *random) {
    static const char filler[5000] = "12345";
    if (!ref->entry) store_create_value(ref, TYPE_STREAM, NEVER);
    const stream *stream = stream_of(ref->entry);
    stream_id last_id = stream->counters.last_id;
    stream_id id = stream_id_of(random_below(random, stream_id_ms(last_id) + 1), random_below(random, 2));
    if (one_in(random, 2)) {
        change_group(ref, random, id);
    } else if (one_in(random, 4)) {
        store_remove_stream_entry(ref, one_in(random, 8) ? last_id : id, one_in(random, 2));
    } else if (one_in(random, 40)) {
        store_trim_stream(ref, one_in(random, 50) ? last_id : MIN(id, stream_first_id(stream) + stream_id_of(9, 0)));
    } else if (one_in(random, 20)) {
        store_set_stream_counters(ref, (stream_counters){stream_last_id(stream), id, (int64_t)stream->length});
    } else {
        slice pair[] = {numbered_key(one_in(random, 8)),
                        {filler, random_below(random, one_in(random, 50) ? 5000 : 40)}};
        id = one_in(random, 2) ? last_id + 1 : stream_id_of(stream_id_ms(last_id) + 1, 0);
        buffer packed = {0};
        store_add_stream_entry(ref, &(stream_entry){id, fields_pack(&packed, pair, 1)});
        buffer_free(&packed);
    }
}

static uint64_t library_digest(const library *library) {
    batch records;
    batch_init(&records, NULL);
    library_write(library, &records);
    uint64_t digest = mix(mix(0, buffer_slice(&records.data)), buffer_slice(&records.numbers));
    batch_free(&records);
    return digest;
}

uint64_t store_digest(const store *store) {
    uint64_t digest = 0;
    list_each (each, &store->libraries.libraries, library, node) digest += library_digest(each);
    for (int database = 0; database < store->database_count; database++) {
        const table *table = &store->keyspaces[database]->table;
        compressed_totals met = {0};
        for (size_t bucket = 0; bucket < table->buckets.count; bucket++)
            for (size_t i = table_bucket_size(table, bucket); i-- > 0;)
                digest += entry_digest(store, database, table_bucket_item(table, bucket, i), &met);
        EXPECT(memcmp(&met, &store->keyspaces[database]->compressed, sizeof met) == 0);
    }
    return digest;
}
