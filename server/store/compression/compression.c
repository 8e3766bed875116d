/* The store's dictionaries, and the plain copies that commands read. types/change_string.c changes the values. */
#include "server/store/compression/compression.h"

#include "server/store/store.h"

/* With at most a sixteenth of the bits set, that share of the other keys is taken for edited. */
enum { EDITED_BITS = 1 << 19, EDITED_LIMIT = EDITED_BITS / 16 };

/* The parts of the buffer allowance that a command's copies and the recent ones may take, and how many are recent. */
enum { COPIES_PART_OF_ALLOWANCE = 4, RECENT_PART_OF_ALLOWANCE = 16, RECENT_COPY_LIMIT = 8 };

typedef struct plain_copy {
    struct plain_copy *earlier;
    size_t size;
    char bytes[]; /* in a recent copy, the compressed bytes follow the plain ones */
} plain_copy;

void compression_init(store *store) {
    store->compression.dictionary_memory.parent = &store->used;
    store->compression.dictionaries.meter = &store->compression.dictionary_memory;
}

static void forget_edited(store *store) {
    if (store->compression.edited) memory_free(NULL, store->compression.edited, EDITED_BITS / 8);
    store->compression.edited = NULL;
    store->compression.edited_count = 0;
}

void compression_free(store *store) {
    store_release_plain_copies(store, 0);
    store_drop_recent_copies(store);
    dictionary_set_clear(&store->compression.dictionaries);
    forget_edited(store);
}

/* Dictionaries */

static value_dictionary *exchange(store *store, int id, value_dictionary *dictionary) {
    store_drop_recent_copies(store);
    store->compression.version++;
    if (dictionary) dictionary->serial = store->compression.version;
    return dictionary_set_exchange(&store->compression.dictionaries, id, dictionary);
}

record dictionary_record(const value_dictionary *dictionary, int id) {
    return (record){RECORD_DICTIONARY_PUT, .value = dictionary->bytes, .number = dictionary->created_ms, .count = id};
}

static void put(store *store, int id, value_dictionary *dictionary) {
    value_dictionary_release(exchange(store, id, dictionary));
    record added = dictionary_record(dictionary, id);
    journal_write(&store->journal, &added);
}

int store_add_dictionary(store *store, slice bytes) {
    int id = 0;
    while (id < DICTIONARY_LIMIT && store->compression.dictionaries.by_id[id]) id++;
    value_dictionary *created = id < DICTIONARY_LIMIT ? value_dictionary_create(bytes, store->now->ms) : NULL;
    const store_host *host = &store->host;
    if (!created || (host->try_feature_level && !host->try_feature_level(host->context, COMPRESSION_FEATURE_LEVEL))) {
        value_dictionary_release(created);
        return -1;
    }
    put(store, id, created);
    return id;
}

static void undo_drop(store *store, const record *saved, void *dropped, bool rolling_back) {
    value_dictionary_release(rolling_back ? exchange(store, (int)saved->number, dropped) : dropped);
}

static void drop(store *store, int id) {
    if (!store->compression.dictionaries.by_id[id]) return;
    value_dictionary *dropped = exchange(store, id, NULL);
    record removal = {RECORD_DICTIONARY_DROP, .number = id};
    journal_write(&store->journal, &removal);
    if (store->journal.undo.depth)
        journal_save(&store->journal, undo_drop, &removal, dropped, dropped->held_bytes);
    else
        value_dictionary_release(dropped);
}

bool store_drop_dictionary(store *store, int id) {
    if (store_compressed_totals(store).values_by_dictionary[id]) return false;
    drop(store, id);
    return true;
}

void store_flush_dictionaries(store *store) {
    for (int id = 0; id < DICTIONARY_LIMIT; id++) drop(store, id);
    forget_edited(store);
    const value_encoder *encoder = &store->compression.encoder;
    if (encoder->forget) encoder->forget(encoder->context);
}

bool store_apply_dictionary_record(store *store, const record *record, bool is_loading) {
    if (record->kind == RECORD_DICTIONARY_DROP)
        return record->number < DICTIONARY_LIMIT && store_drop_dictionary(store, (int)record->number);
    int id = (int)MIN(record->count, DICTIONARY_LIMIT);
    /* A dictionary that is added during a snapshot can come both as a live record and in a chunk. */
    if (id >= DICTIONARY_LIMIT || (store->compression.dictionaries.by_id[id] && !is_loading)) return false;
    value_dictionary *created = value_dictionary_create(record->value, record->number);
    if (created) put(store, id, created);
    return created;
}

void store_take_dictionaries(store *store, struct store *loaded) {
    for (int id = 0; id < DICTIONARY_LIMIT; id++)
        value_dictionary_release(exchange(store, id, exchange(loaded, id, NULL)));
}

compressed_totals store_compressed_totals(const store *store) {
    compressed_totals sum = {0};
    for (int i = 0; i < store->occupancy.count; i++) {
        const compressed_totals *part = &store_occupied(store, i)->compressed;
        if (part->values) compressed_totals_add(&sum, part, 1);
    }
    return sum;
}

/* Values */

int entry_dictionary_id(const entry *entry) {
    return entry_is_compressed(entry) ? compressed_dictionary_id(entry_string(entry)) : -1;
}

slice store_encode(const key_ref *ref, slice plain) {
    const value_encoder *encoder = &ref->store->compression.encoder;
    return encoder->encode && !store_is_replica(ref->store) ? encoder->encode(encoder->context, ref->key, plain)
                                                            : SLICE("");
}

bool store_accepts_compressed(const store *store, slice bytes, bool is_loading) {
    return compressed_has_header(bytes) &&
           (is_loading || store->compression.dictionaries.by_id[compressed_dictionary_id(bytes)]);
}

/* Returns NULL if the value is damaged. */
static plain_copy *decompress(store *store, slice value, size_t extra_bytes, plain_copy *earlier) {
    store_compression *compression = &store->compression;
    meter *meter = &store->host.account->clients;
    size_t length = compressed_plain_length(value), size = sizeof(plain_copy) + length + extra_bytes;
    plain_copy *copy = memory_allocate(meter, size);
    *copy = (plain_copy){earlier, size};
    if (!dictionary_set_decode(&compression->dictionaries, value, copy->bytes)) {
        compression->decode_failures++;
        memory_free(meter, copy, size);
        return NULL;
    }
    compression->decompressions++;
    compression->decompressed_bytes += length;
    return copy;
}

const char *store_decompress_value(store *store, slice *value) {
    store_compression *compression = &store->compression;
    plain_copy *copy = decompress(store, *value, 0, compression->plain_copies);
    if (!copy) return DAMAGED_VALUE;
    compression->plain_copies = copy;
    compression->plain_copy_bytes += copy->size;
    *value = (slice){copy->bytes, compressed_plain_length(*value)};
    return NULL;
}

const char *store_decompress(key_ref *ref) {
    slice value = entry_string(ref->entry);
    const char *problem = store_decompress_value(ref->store, &value);
    if (!problem) ref->plain = value.data;
    return problem;
}

bool store_may_keep_plain_copies(const store *store) {
    return store->compression.plain_copy_bytes <= store->host.account->allowance_bytes / COPIES_PART_OF_ALLOWANCE;
}

/* A copy is found by its compressed bytes, which is far quicker than decompressing them. So no write can outdate it. */
const char *store_decompress_for_part(key_ref *ref) {
    store_compression *compression = &ref->store->compression;
    slice compressed = entry_string(ref->entry);
    size_t length = compressed_plain_length(compressed), count = 0, held_bytes = 0;
    for (const plain_copy *each = compression->recent_copies; each; each = each->earlier, count++) {
        held_bytes += each->size;
        if (each->size == sizeof *each + length + compressed.length &&
            slice_equals(compressed, (slice){each->bytes + length, compressed.length})) {
            ref->plain = each->bytes;
            return NULL;
        }
    }
    if (count == RECENT_COPY_LIMIT || held_bytes > ref->store->host.account->allowance_bytes / RECENT_PART_OF_ALLOWANCE)
        store_drop_recent_copies(ref->store);
    plain_copy *copy = decompress(ref->store, compressed, compressed.length, compression->recent_copies);
    if (!copy) return DAMAGED_VALUE;
    slice_copy(copy->bytes + length, compressed);
    compression->recent_copies = copy;
    ref->plain = copy->bytes;
    return NULL;
}

void store_drop_recent_copies(store *store) {
    for (plain_copy *latest; (latest = store->compression.recent_copies);) {
        store->compression.recent_copies = latest->earlier;
        memory_free(&store->host.account->clients, latest, latest->size);
    }
}

void store_release_plain_copies(store *store, size_t kept_bytes) {
    store_compression *compression = &store->compression;
    while (compression->plain_copy_bytes > kept_bytes) {
        plain_copy *latest = compression->plain_copies;
        compression->plain_copies = latest->earlier;
        compression->plain_copy_bytes -= latest->size;
        memory_free(&store->host.account->clients, latest, latest->size);
    }
}

bool key_was_edited(const key_ref *ref) {
    const uint64_t *edited = ref->store->compression.edited;
    return edited && edited[ref->hash % EDITED_BITS / 64] >> ref->hash % 64 & 1;
}

void key_note_edited(const key_ref *ref) {
    store_compression *compression = &ref->store->compression;
    if (key_was_edited(ref)) return;
    if (compression->edited_count == EDITED_LIMIT) forget_edited(ref->store);
    if (!compression->edited) compression->edited = memory_allocate_zeroed(NULL, EDITED_BITS / 8);
    compression->edited[ref->hash % EDITED_BITS / 64] |= UINT64_C(1) << ref->hash % 64;
    compression->edited_count++;
}
