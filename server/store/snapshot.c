#include "server/store/snapshot.h"

#include "server/store/eviction/usage.h"
#include "server/store/type_operations.h"

/* A chunk is cut at this size, or after this many buckets if they are nearly empty. */
enum { CHUNK_BYTES = 96 * KIB, CHUNK_BUCKETS = 2048 };

/* How many buckets ahead of the scan their entries are prefetched; the buckets themselves are twice as far. */
enum { LOOK_AHEAD = 2 };

typedef struct database_scan {
    uint64_t cursor;
    size_t keys_scanned;
    bool is_done;
    dictionary pending; /* a transfer for each large, renamed or copied key, which is sent by name */
} database_scan;

struct snapshot {
    store *store;
    int next_dictionary;
    buffer scripts;   /* the SHA-1s of those still to be sent */
    buffer libraries; /* the same: each name, and then its length as a size_t */
    database_scan scans[];
};

static size_t snapshot_size(const store *store) {
    return sizeof(snapshot) + (size_t)store->database_count * sizeof(database_scan);
}

snapshot *snapshot_open(store *store) {
    meter *meter = &store->host.account->links;
    snapshot *opened = memory_allocate(meter, snapshot_size(store));
    *opened = (snapshot){store, 0, {.meter = meter}, {.meter = meter}};
    for (int i = 0; i < store->database_count; i++)
        opened->scans[i] = (database_scan){.pending = dictionary_make(sizeof(transfer), store->host.secret, meter)};

    dictionary_walk walk = {0};
    for (cached_script *each; (each = dictionary_next(&store->scripts.by_sha, &walk));)
        buffer_append(&opened->scripts, dictionary_name(&store->scripts.by_sha, each));
    list_each (each, &store->libraries.libraries, library, node) {
        buffer_append(&opened->libraries, each->name);
        buffer_append(&opened->libraries, (slice){(const char *)&each->name.length, sizeof(size_t)});
    }
    return opened;
}

void snapshot_close(snapshot *snapshot) {
    for (int i = 0; i < snapshot->store->database_count; i++) dictionary_clear(&snapshot->scans[i].pending);
    buffer_free(&snapshot->scripts);
    buffer_free(&snapshot->libraries);
    memory_free(&snapshot->store->host.account->links, snapshot, snapshot_size(snapshot->store));
}

static bool is_full(const batch *chunk) { return batch_bytes(chunk) >= CHUNK_BYTES; }

/* Returns whether all have been sent. Those that are added later come as live records. */
static bool cut_dictionaries(snapshot *snapshot, batch *chunk) {
    for (; snapshot->next_dictionary < DICTIONARY_LIMIT && !is_full(chunk); snapshot->next_dictionary++) {
        const value_dictionary *found = snapshot->store->compression.dictionaries.by_id[snapshot->next_dictionary];
        if (!found) continue;
        record put = dictionary_record(found, snapshot->next_dictionary);
        batch_append(chunk, &put);
    }
    return snapshot->next_dictionary == DICTIONARY_LIMIT;
}

static void cut_scripts(snapshot *snapshot, batch *chunk) {
    while (snapshot->scripts.length && !is_full(chunk)) {
        snapshot->scripts.length -= SHA_TEXT_BYTES;
        slice sha = {snapshot->scripts.data + snapshot->scripts.length, SHA_TEXT_BYTES};
        const cached_script *found = dictionary_find(&snapshot->store->scripts.by_sha, sha);
        if (found)
            batch_append(chunk,
                         &(record){RECORD_SCRIPT_PUT, .key = sha, .value = found->text, .number = found->is_kept});
    }
}

static void cut_libraries(snapshot *snapshot, batch *chunk) {
    buffer *names = &snapshot->libraries;
    while (names->length && !is_full(chunk)) {
        size_t length;
        memcpy(&length, names->data + names->length - sizeof length, sizeof length);
        names->length -= sizeof length + length;
        const library *found =
            library_set_find(&snapshot->store->libraries, (slice){names->data + names->length, length});
        if (found) library_write(found, chunk);
    }
}

/* Returns whether the whole value has now been sent. */
static bool cut_piece(const piece_writer *writer, transfer *transfer) {
    transfer->type = writer->entry->type;
    bool is_whole = operations_of(transfer->type)->append_piece(writer, transfer);
    if (!transfer->has_begun && entry_has_rule_deadline(writer->entry))
        piece_append(writer, (record){RECORD_DEADLINE, EVENT_NONE, .number = entry_deadline_ms(writer->entry)});
    transfer->has_begun = true;
    return is_whole;
}

static void cut_bucket(const store *store, database_scan *scan, const keyspace *keyspace, batch *chunk) {
    size_t bucket = table_bucket_of(&keyspace->table, scan->cursor);
    for (size_t i = table_bucket_size(&keyspace->table, bucket); i-- > 0; scan->keys_scanned++) {
        const entry *entry = table_bucket_item(&keyspace->table, bucket, i);
        const large_value *large = entry_large(entry);
        if (large && large->meter.bytes > CHUNK_BYTES) {
            dictionary_add(&scan->pending, entry_key(entry));
        } else if (!dictionary_find(&scan->pending, entry_key(entry))) {
            usage_send(store, entry, chunk);
            /* Records can take far more than the value does, as those of a stream's groups with long names. */
            piece_writer writer = {chunk, keyspace->database, entry,
                                   large ? batch_bytes(chunk) + 4 * (size_t)CHUNK_BYTES : SIZE_MAX};
            transfer begun = {0};
            if (!cut_piece(&writer, &begun)) *(transfer *)dictionary_add(&scan->pending, entry_key(entry)) = begun;
        }
    }
}

static void cut_table(const store *store, database_scan *scan, const keyspace *keyspace, batch *chunk) {
    const table *table = &keyspace->table;
    uint64_t near = scan->cursor, far = scan->cursor;
    for (int i = 0; i < LOOK_AHEAD; i++) {
        near = table_next_cursor(table, near);
        far = table_next_cursor(table, table_next_cursor(table, far));
    }
    for (int i = 0; i < CHUNK_BUCKETS && !scan->is_done && !is_full(chunk); i++) {
        table_prefetch_bucket(table, table_bucket_of(table, far = table_next_cursor(table, far)));
        table_prefetch_items(table, table_bucket_of(table, near = table_next_cursor(table, near)));
        cut_bucket(store, scan, keyspace, chunk);
        scan->cursor = table_next_cursor(table, scan->cursor);
        scan->is_done = scan->cursor == 0;
    }
}

/* Keys that are sent by name get their own share of each chunk, so that neither they nor the scan starve the other. */
static void cut_pending(snapshot *snapshot, int database, batch *chunk) {
    dictionary *pending = &snapshot->scans[database].pending;
    size_t until_bytes = batch_bytes(chunk) + CHUNK_BYTES;
    dictionary_walk walk = {0};
    for (transfer *next; batch_bytes(chunk) < until_bytes && (next = dictionary_next(pending, &walk));
         walk.position = 0) {
        const entry *entry = store_locate(snapshot->store, database, dictionary_name(pending, next)).entry;
        if (entry && !next->has_begun) usage_send(snapshot->store, entry, chunk);
        if (!entry || cut_piece(&(piece_writer){chunk, database, entry, until_bytes}, next))
            dictionary_remove(pending, next);
    }
}

static bool is_sent(const database_scan *scan) { return scan->is_done && !dictionary_count(&scan->pending); }

uint32_t snapshot_percent(const snapshot *snapshot) {
    size_t cut = 0, held = 0;
    for (int i = 0; i < snapshot->store->database_count; i++) {
        const database_scan *scan = &snapshot->scans[i];
        size_t count = snapshot->store->keyspaces[i]->table.count;
        size_t scanned = scan->is_done ? count : MIN(count, scan->keys_scanned);
        cut += scanned - MIN(scanned, dictionary_count(&scan->pending));
        held += count;
    }
    return (uint32_t)(100 * cut / MAX(held, 1));
}

bool snapshot_cut(snapshot *snapshot, batch *chunk) {
    usage_begin_chunk(snapshot->store, chunk);
    if (!cut_dictionaries(snapshot, chunk)) return true;
    cut_scripts(snapshot, chunk);
    cut_libraries(snapshot, chunk);
    for (int i = 0; i < snapshot->store->database_count; i++) {
        database_scan *scan = &snapshot->scans[i];
        if (is_sent(scan)) continue;
        cut_table(snapshot->store, scan, snapshot->store->keyspaces[i], chunk);
        if (batch_bytes(chunk) < 2 * (size_t)CHUNK_BYTES) cut_pending(snapshot, i, chunk);
        if (!is_sent(scan)) return true;
    }
    return snapshot->scripts.length || snapshot->libraries.length;
}

/* A record has replaced or deleted the key on the receiver too, so the rest of the old value need not be sent. */
static void cancel_transfer(database_scan *scan, slice key) {
    transfer *pending = dictionary_find(&scan->pending, key);
    if (pending) dictionary_remove(&scan->pending, pending);
}

/* Whatever part of the value has been sent gets the new name on the receiver too. Returns whether that is all of it. */
static bool follow_to_new_name(snapshot *snapshot, const record *record) {
    database_scan *from = &snapshot->scans[record->database], *to = &snapshot->scans[record->number];
    const transfer *pending = dictionary_find(&from->pending, record->key);
    transfer progress = pending ? *pending : (transfer){0};
    bool is_sent =
        !pending &&
        (from->is_done || cursor_has_passed(from->cursor, hash_of(snapshot->store->host.data_secret, record->key)));
    if (record->kind == RECORD_RENAME) cancel_transfer(from, record->key);
    cancel_transfer(to, record->value);
    if (!is_sent) *(transfer *)dictionary_add(&to->pending, record->value) = progress;
    return is_sent;
}

/* Returns the bytes that the record adds to what is still to be sent of a partly sent value. */
static size_t follow_change(database_scan *scan, const record *record) {
    transfer *pending = dictionary_find(&scan->pending, record->key);
    if (!pending || !pending->has_begun) return 0;
    const type_operations *operations = operations_of(pending->type);
    return operations->follow_record ? operations->follow_record(&pending->cursor, record) : 0;
}

static void swap_scans(database_scan *one, database_scan *other) {
    database_scan first = *one;
    *one = *other;
    *other = first;
}

size_t snapshot_follow(snapshot *snapshot, batch_reader records) {
    size_t added_bytes = 0;
    for (record record; batch_next(&records, &record);) {
        database_scan *scan = &snapshot->scans[record.database];
        switch (record.kind) {
        case RECORD_PUT:
        case RECORD_PUT_COMPRESSED:
        case RECORD_RECODE:
        case RECORD_CREATE:
        case RECORD_DELETE: cancel_transfer(scan, record.key); break;
        case RECORD_RENAME: follow_to_new_name(snapshot, &record); break;
        case RECORD_COPY: added_bytes += follow_to_new_name(snapshot, &record) ? 0 : (size_t)record.count; break;
        case RECORD_SWAP: swap_scans(scan, &snapshot->scans[record.number]); break;
        case RECORD_FLUSH:
            dictionary_clear(&scan->pending);
            scan->is_done = true;
            break;
        case RECORD_DICTIONARY_PUT:
        case RECORD_DICTIONARY_DROP:
        case RECORD_LIBRARY_PUT:
        case RECORD_LIBRARY_FUNCTION:
        case RECORD_LIBRARY_DROP: break; /* their `key` names no key */
        default: added_bytes += follow_change(scan, &record);
        }
    }
    return added_bytes;
}
