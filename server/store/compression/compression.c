/* The store's dictionaries, and the plain copies that commands read. types/change_string.c changes the values. */
#include "server/store/compression/compression.h"

#include "server/store/store.h"

/* With at most a sixteenth of the bits set, that share of the other keys is taken for edited. */
enum { EDITED_BITS = 1 << 19, EDITED_LIMIT = EDITED_BITS / 16 };

/* However small the buffer allowance, a command may read a few values at once. */
enum { LEAST_PLAIN_COPY_BYTES = 8 * COMPRESSIBLE_LIMIT_BYTES };

typedef struct plain_copy {
    struct plain_copy *earlier;
    size_t size;
    char bytes[];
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
    dictionary_set_clear(&store->compression.dictionaries);
    forget_edited(store);
}

/* Dictionaries */

static value_dictionary *exchange(store *store, int id, value_dictionary *dictionary) {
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
        if (!part->values) continue;
        sum.values += part->values;
        sum.plain_bytes += part->plain_bytes;
        sum.stored_bytes += part->stored_bytes;
        for (int id = 0; id < DICTIONARY_LIMIT; id++) sum.values_by_dictionary[id] += part->values_by_dictionary[id];
    }
    return sum;
}

/* Values */

int entry_dictionary_id(const entry *entry) {
    return entry_is_compressed(entry) ? compressed_dictionary_id(entry_string(entry)) : -1;
}

bool entry_is_compressible(const entry *entry) {
    return entry->type == TYPE_STRING && string_is_compressible(entry_string(entry));
}

const char *store_decompress(key_ref *ref) {
    store_compression *compression = &ref->store->compression;
    memory_account *account = ref->store->host.account;
    size_t length = entry_string_length(ref->entry), size = sizeof(plain_copy) + length,
           mark = compression->plain_copy_bytes;
    if (mark + size > MAX(account->allowance_bytes / 2, (size_t)LEAST_PLAIN_COPY_BYTES))
        return "would take the values that the command has decompressed past half of buffer-allowance";
    plain_copy *copy = memory_allocate(&account->clients, size);
    *copy = (plain_copy){compression->plain_copies, size};
    compression->plain_copies = copy;
    compression->plain_copy_bytes += size;
    if (!dictionary_set_decode(&compression->dictionaries, entry_string(ref->entry), copy->bytes)) {
        compression->decode_failures++;
        store_release_plain_copies(ref->store, mark);
        return DAMAGED_VALUE;
    }
    compression->decompressions++;
    compression->decompressed_bytes += length;
    ref->plain = copy->bytes;
    return NULL;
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
