#include "server/rdb/export/exporter.h"

#include "common/invariant.h"
#include "server/dispatch/version.h"
#include "server/rdb/crc64.h"
#include "server/rdb/export/frozen_scan.h"
#include "server/rdb/export/item_queue.h"
#include "server/rdb/library_payload.h"
#include "server/rdb/output.h"

enum {
    BUCKETS_PER_READ = 128,
    /* An export that holds no more than this is not ended for what other buffers hold. */
    NEGLIGIBLE_BYTES = 256 * KIB,
};

/* A database that has yet to be scanned to its end. It is the `guard_state` of its keyspace. */
typedef struct source {
    list_node node;
    keyspace *keyspace;
    int database; /* its number at the moment of the export */
    size_t key_count, expiring_count;
    frozen_scan scan;
} source;

struct exporter {
    change_guard guard;
    store *store;
    moment at;
    export_state state;
    meter meter;
    list_node sources;
    buffer kept; /* of keyspace *: those that the store has discarded */
    item_queue queue;
    dictionary_set dictionaries;   /* those of its moment, which the store may drop */
    char damage[RDB_DAMAGE_BYTES]; /* empty unless a value has not decompressed */
    uint64_t checksum, key_count;
};

static exporter *exporter_of(change_guard *guard) { return CONTAINER_OF(guard, exporter, guard); }

static void end_source(exporter *exporter, source *source) {
    source->keyspace->guard_state = NULL;
    frozen_scan_end(&source->scan);
    list_remove(&source->node);
    memory_free(&exporter->meter, source, sizeof *source);
}

/* A frozen value may lie in any keyspace, since it may have been moved. */
static bool needs_keyspace(const exporter *exporter, const keyspace *keyspace) {
    return keyspace->guard_state || (keyspace->table.count && item_queue_has_frozen(&exporter->queue));
}

static void discard_unneeded(exporter *exporter) {
    keyspace **kept = BUFFER_ITEMS(&exporter->kept, keyspace *);
    size_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&exporter->kept, keyspace *); i++) {
        if (needs_keyspace(exporter, kept[i]))
            kept[count++] = kept[i];
        else
            store_discard_keyspace(exporter->store, kept[i]);
    }
    exporter->kept.length = count * sizeof(keyspace *);
}

/* Lets go of the store, and of all that was kept. */
static void finish(exporter *exporter, export_state state) {
    if (exporter->state != EXPORT_RUNNING) return;
    exporter->state = state;
    exporter->store->guard = NULL;
    list_each (each, &exporter->sources, source, node) end_source(exporter, each);
    item_queue_clear(&exporter->queue);
    dictionary_set_clear(&exporter->dictionaries);
    discard_unneeded(exporter);
    buffer_free(&exporter->kept);
}

static void check_state(exporter *exporter) {
    if (exporter->damage[0]) finish(exporter, EXPORT_DAMAGED);
    const memory_account *account = exporter->store->host.account;
    size_t buffer_bytes = account->clients.bytes + account->links.bytes + eviction_overdraft_bytes(exporter->store);
    if (buffer_bytes <= account->allowance_bytes) return;
    if (exporter->meter.bytes > NEGLIGIBLE_BYTES) finish(exporter, EXPORT_OUT_OF_ROOM);
}

static void take_key(exporter *exporter, const source *source, const entry *entry) {
    if (entry_is_dead(entry, exporter->at.ms)) return;
    item_queue_add_key(&exporter->queue, source->database, entry);
    exporter->key_count++;
}

/* A key that has expired since the moment is left out, since no server would load it. So a storm of expiries does not
 * fill the queue. */
static void before(change_guard *guard, const key_ref *ref, const coming_change *change) {
    exporter *exporter = exporter_of(guard);
    source *source = ref->keyspace->guard_state;
    bool is_removal = change->kind == CHANGE_KEY_REMOVAL;
    if (source && frozen_scan_takes_early(&source->scan, ref->key, ref->hash, is_removal) && ref->entry &&
        entry_deadline_ms(ref->entry) > ref->store->now->ms)
        take_key(exporter, source, ref->entry);
    if (ref->entry) item_queue_before(&exporter->queue, ref->entry, change);
    check_state(exporter);
}

static bool keeps_entry(change_guard *guard, entry *entry) {
    return item_queue_keeps_entry(&exporter_of(guard)->queue, entry);
}

static bool keeps_keyspace(change_guard *guard, keyspace *discarded) {
    exporter *exporter = exporter_of(guard);
    if (!needs_keyspace(exporter, discarded)) return false;
    *BUFFER_PUSH(&exporter->kept, keyspace *) = discarded;
    meter_move(&discarded->total, &exporter->meter);
    return true;
}

static void add_source(exporter *exporter, keyspace *keyspace) {
    source *added = memory_allocate(&exporter->meter, sizeof *added);
    *added = (source){.keyspace = keyspace,
                      .database = keyspace->database,
                      .key_count = keyspace->table.count,
                      .expiring_count = keyspace->expiring_count,
                      .scan = frozen_scan_begin(exporter->store, &exporter->queue.secret, &exporter->meter)};
    keyspace->guard_state = added;
    list_append(&exporter->sources, &added->node);
}

static unsigned oldest_version(const exporter *exporter, rdb_target target) {
    unsigned version = library_set_count(&exporter->store->libraries) ? RDB_LIBRARY_VERSION : RDB_PLAIN_VERSION;
    list_each (each, &exporter->sources, source, node) {
        if (each->keyspace->expiring_hash_count)
            return target == FOR_VALKEY ? RDB_VALKEY_VERSION : RDB_EXPIRING_HASH_VERSION;
        if (each->keyspace->stream_count) version = RDB_STREAM_3_VERSION;
    }
    return version;
}

static void write_field(buffer *file, const char *name, slice value) {
    buffer_append_byte(file, (char)OP_AUXILIARY);
    rdb_write_string(file, slice_of(name));
    rdb_write_string(file, value);
}

static void write_header(exporter *exporter, unsigned version) {
    buffer *file = item_queue_end(&exporter->queue), seconds = {0};
    buffer_print(file, version == RDB_VALKEY_VERSION ? "VALKEY%03u" : "REDIS%04u", version);
    buffer_print(&seconds, "%" PRId64, moment_to_unix_ms(&exporter->at, exporter->at.ms) / 1000);
    write_field(file, RDB_LAPSE_FIELD, SLICE(LAPSE_VERSION));
    write_field(file, "redis-ver", SLICE(REDIS_VERSION));
    write_field(file, RDB_TIME_FIELD, buffer_slice(&seconds));
    buffer_free(&seconds);
    rdb_write_libraries(file, &exporter->store->libraries);
}

exporter *export_open(store *store, export_order order) {
    INVARIANT(!store->guard && !store->journal.group_depth);
    exporter *created = memory_allocate(NULL, sizeof *created);
    *created = (exporter){{before, keeps_entry, keeps_keyspace},
                          store,
                          *store->now,
                          .meter.parent = &store->host.account->links,
                          .kept.meter = &created->meter};
    list_init(&created->sources);
    dictionary_set_share(&created->dictionaries, &store->compression.dictionaries);
    item_queue_init(&created->queue, store,
                    (rdb_style){&created->at, order.target, .has_key = true, .dictionaries = &created->dictionaries,
                                .damage = created->damage},
                    &created->meter);
    for (int i = 0; i < store->occupancy.count && !order.omits_keys; i++)
        if (store_occupied(store, i)->table.count) add_source(created, store_occupied(store, i));
    write_header(created, oldest_version(created, order.target));
    store->guard = &created->guard;
    return created;
}

void export_close(exporter *exporter) {
    finish(exporter, EXPORT_DONE);
    memory_free(NULL, exporter, sizeof *exporter);
}

/* The sizes let a server make its tables at once. */
static void write_table_sizes(exporter *exporter, const source *source) {
    buffer *file = item_queue_select(&exporter->queue, source->database);
    buffer_append_byte(file, (char)OP_TABLE_SIZES);
    rdb_write_length(file, source->key_count);
    rdb_write_length(file, source->expiring_count);
}

static void scan_bucket(exporter *exporter, source *source) {
    const table *table = &source->keyspace->table;
    frozen_scan *scan = &source->scan;
    if (!table->count) {
        end_source(exporter, source);
        return;
    }
    if (!scan->cursor) write_table_sizes(exporter, source);
    uint64_t next = table_next_cursor(table, scan->cursor);
    table_prefetch_bucket(table, table_bucket_of(table, table_next_cursor(table, next)));
    table_prefetch_items(table, table_bucket_of(table, next));
    size_t bucket = table_bucket_of(table, scan->cursor);
    for (size_t i = table_bucket_size(table, bucket); i-- > 0;) {
        const entry *each = table_bucket_item(table, bucket, i);
        if (frozen_scan_takes(scan, entry_key(each))) take_key(exporter, source, each);
    }
    scan->cursor = next;
    if (!next) end_source(exporter, source);
}

export_state export_read(exporter *exporter, buffer *output) {
    if (export_check(exporter) != EXPORT_RUNNING) return exporter->state;
    item_queue *queue = &exporter->queue;
    for (int i = 0; i < BUCKETS_PER_READ && !item_queue_is_full(queue); i++) {
        source *first = list_first(&exporter->sources, source, node);
        if (!first) break;
        scan_bucket(exporter, first);
    }
    if (exporter->damage[0]) return export_check(exporter);
    size_t start = output->length;
    item_queue_read(queue, output);
    if (exporter->damage[0]) {
        output->length = start;
        return export_check(exporter);
    }
    discard_unneeded(exporter);

    bool is_done = list_is_empty(&exporter->sources) && item_queue_is_empty(queue);
    if (is_done) buffer_append_byte(output, (char)OP_END);
    exporter->checksum = crc64(exporter->checksum, slice_after(buffer_slice(output), start));
    if (!is_done) return EXPORT_RUNNING;
    binary_append(output, exporter->checksum, RDB_CHECKSUM_BYTES, LOW_BYTE_FIRST);
    finish(exporter, EXPORT_DONE);
    return EXPORT_DONE;
}

export_state export_check(exporter *exporter) {
    check_state(exporter);
    return exporter->state;
}

uint64_t export_key_count(const exporter *exporter) { return exporter->key_count; }

const char *export_damage(const exporter *exporter) { return exporter->damage; }
