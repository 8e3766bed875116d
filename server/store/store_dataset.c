#include "server/store/store_dataset.h"

#include "proto/frame.h"
#include "server/store/apply.h"
#include "server/store/change.h"
#include "server/store/eviction/usage.h"
#include "server/store/prefetch.h"
#include "server/store/snapshot.h"

static store_dataset *owner_of(const dataset *dataset) { return CONTAINER_OF(dataset, store_dataset, dataset); }

static dataset_size size(const dataset *dataset) {
    const store *store = owner_of(dataset)->store;
    return (dataset_size){store->used.bytes, (size_t)store->host.options->maxmemory_bytes, store->database_count};
}

static size_t count_keys(const dataset *dataset, int database) {
    return store_key_count(owner_of(dataset)->store, database);
}

static uint64_t count_changes(const dataset *dataset) { return owner_of(dataset)->store->counters.changes; }

static void clear(dataset *dataset) {
    store *store = owner_of(dataset)->store;
    for (int i = 0; i < store->database_count; i++) store_flush(store, i);
    store_flush_dictionaries(store);
    store_flush_libraries(store);
}

static void offer_own_secret(store_dataset *data) {
    _Static_assert(sizeof(hash_secret) == DATASET_SECRET_BYTES, "replication passes the whole secret on");
    memcpy(data->dataset.secret, data->store->host.data_secret, sizeof(hash_secret));
}

/* The node that makes the records also decides the group's secret. */
static void set_journal(dataset *dataset, batch *records) {
    owner_of(dataset)->store->journal.records = records;
    if (records) offer_own_secret(owner_of(dataset));
}

static snapshot *open_snapshot(dataset *dataset) { return snapshot_open(owner_of(dataset)->store); }

static void count_as_buffer(store_dataset *data, size_t excess_bytes) {
    memory_account *account = data->store->host.account;
    meter_subtract(&account->links, data->excess_bytes);
    meter_add(&account->data, data->excess_bytes);
    data->excess_bytes = excess_bytes;
    meter_subtract(&account->data, excess_bytes);
    meter_add(&account->links, excess_bytes);
}

/* The old and the new data together may take `maxmemory`, and what other buffers leave of the buffer allowance. Without
 * `maxmemory`, they may take three quarters of the machine's memory. */
static size_t room_for_both_bytes(const store_dataset *data) {
    const memory_account *account = data->store->host.account;
    size_t limit_bytes = size(&data->dataset).limit_bytes;
    if (!limit_bytes) return data->store->host.account->machine_bytes / 4 * 3;
    size_t others_bytes = account->clients.bytes + account->scripts.bytes + account->links.bytes - data->excess_bytes;
    return limit_bytes + account->allowance_bytes - MIN(account->allowance_bytes, others_bytes);
}

static void drop_old_unless_both_fit(store_dataset *data, size_t new_bytes) {
    store *old = data->store;
    size_t room_bytes = room_for_both_bytes(data);
    if (data->dataset.is_whole && new_bytes <= room_bytes && old->used.bytes <= room_bytes - new_bytes) return;
    for (int i = 0; old->used.bytes && i < old->database_count; i++) store_flush(old, i);
    store_flush_dictionaries(old);
    store_commit(old);
    data->dataset.is_whole = false;
}

/* Only the excess that comes from having two copies. What one copy alone has over the limit counts as data, as on any
 * replica whose limit is too low. */
static size_t excess_of_both_bytes(const store_dataset *data) {
    size_t old_bytes = data->store->used.bytes, new_bytes = data->loading->used.bytes;
    size_t limit_bytes = size(&data->dataset).limit_bytes;
    if (!limit_bytes || old_bytes + new_bytes <= limit_bytes) return 0;
    return MIN(old_bytes + new_bytes - limit_bytes, MIN(old_bytes, new_bytes));
}

static void begin_load(dataset *dataset, size_t expected_bytes) {
    store_dataset *data = owner_of(dataset);
    drop_old_unless_both_fit(data, expected_bytes);
    store_host host = data->store->host;
    hash_secret *slots = data->store->synced_secrets;
    hash_secret *unused = host.data_secret == slots ? slots + 1 : slots;
    memcpy(unused->bytes, dataset->secret, sizeof unused->bytes);
    host.data_secret = unused;
    data->loading = store_create(host);
    dataset->is_mid_change = false;
}

/* The sender states the key count, so it is not trusted without bound. The tables of any data that fits the machine
 * take less than a quarter of its memory. */
static bool reserve(dataset *dataset, int database, size_t key_count) {
    const store *loading = owner_of(dataset)->loading;
    return loading->used.bytes < owner_of(dataset)->store->host.account->machine_bytes / 4 &&
           table_reserve(&loading->keyspaces[database]->table, key_count);
}

static void take_over(store *store, struct store *loaded) {
    store->host.data_secret = loaded->host.data_secret;
    if (store->removals.context) store->removals.note_new_data(store->removals.context);
    for (int i = 0; i < store->database_count; i++) {
        keyspace *old = store->keyspaces[i];
        store_set_keyspace(store, i, loaded->keyspaces[i]);
        store_set_keyspace(loaded, i, old);
        meter_move(&store->keyspaces[i]->total, &store->used);
        /* To the observers, each database has been swapped for another. */
        journal_tell(&store->journal, &(record){RECORD_SWAP, .database = i, .number = i});
    }
    store_take_dictionaries(store, loaded);
    usage_take_loaded(store, loaded);
    store_flush_scripts(store);
    dictionary_walk walk = {0};
    for (cached_script *each; (each = dictionary_next(&loaded->scripts.by_sha, &walk));)
        store_load_script(store, dictionary_name(&loaded->scripts.by_sha, each), each->text, each->is_kept);
    library_set_clear(&store->libraries);
    list_each (each, &loaded->libraries.libraries, library, node) library_set_copy(&store->libraries, each);
    store_commit(store);
}

static void end_load(dataset *dataset, bool is_complete) {
    store_dataset *data = owner_of(dataset);
    count_as_buffer(data, 0);
    if (is_complete) take_over(data->store, data->loading);
    dataset->is_whole |= is_complete;
    data->loading->guard = data->store->guard; /* which may still need the old keyspaces */
    store_destroy(data->loading);
    data->loading = NULL;
}

void store_dataset_make_room(store_dataset *data) {
    if (!data->dataset.is_whole) return;
    drop_old_unless_both_fit(data, data->loading->used.bytes);
    count_as_buffer(data, data->dataset.is_whole ? excess_of_both_bytes(data) : 0);
}

/* Other records add about their own size, so it is enough to make room after them. */
static void make_room_for_copies(store_dataset *data, batch_reader records) {
    if (!data->dataset.is_whole || !records.columns.data_level) return; /* a chunk states no level, and has no Copy */
    size_t bytes = 0;
    for (record each; batch_next(&records, &each);)
        if (each.kind == RECORD_COPY) bytes = MIN(bytes + (size_t)each.count, SIZE_MAX / 2);
    if (bytes) drop_old_unless_both_fit(data, data->loading->used.bytes + bytes);
}

static bool apply(dataset *dataset, batch_reader records) {
    store_dataset *data = owner_of(dataset);
    store *changed = data->loading ? data->loading : data->store;
    if (data->loading) make_room_for_copies(data, records);
    bool fits = store_apply(changed, records, data->loading ? data->store : NULL);
    dataset->is_mid_change = store_has_incomplete_value(changed);
    if (data->loading) store_dataset_make_room(data);
    return fits;
}

static void commit(dataset *dataset) { store_commit(owner_of(dataset)->store); }

static void take_report(dataset *dataset, int database, slice key) {
    store *store = owner_of(dataset)->store;
    if (store_is_replica(store))
        store->host.report_dead(store->host.context, database, key, NEVER);
    else
        expiry_check_report(store, database, key);
}

static read_interest interest(const dataset *dataset) {
    const store_options *options = owner_of(dataset)->store->host.options;
    if (!options->maxmemory_bytes) return IN_NO_READS;
    switch (options->policy) {
    case NO_EVICTION:
    case ALLKEYS_RANDOM:
    case VOLATILE_RANDOM:
    case ALLKEYS_LRM:
    case VOLATILE_LRM:
    case VOLATILE_TTL: return IN_NO_READS;
    case ALLKEYS_LFU:
    case VOLATILE_LFU: return IN_EVERY_READ;
    case ALLKEYS_LRU: return options->exact_lru ? IN_EVERY_READ : IN_KEYS_READ;
    default: return IN_KEYS_READ;
    }
}

static void take_reads(dataset *dataset, const Wire__ReadsReport *report) {
    store *store = owner_of(dataset)->store;
    slice keys = slice_of_field(report->keys);
    for (size_t next = 0; next < report->n_lengths;) {
        coming_lookup lookups[PREFETCH_LIMIT];
        size_t count = 0;
        for (; count < PREFETCH_LIMIT && next < report->n_lengths; next++) {
            lookups[count++] = (coming_lookup){(int)report->databases[next], slice_first(keys, report->lengths[next])};
            keys = slice_after(keys, report->lengths[next]);
        }
        store_prefetch(store, lookups, count);
        for (size_t i = 0; i < count; i++) store_use(store, lookups[i].database, lookups[i].key);
    }
}

static const dataset_operations operations = {
    .size = size,
    .count_keys = count_keys,
    .count_changes = count_changes,
    .clear = clear,
    .set_journal = set_journal,
    .open_snapshot = open_snapshot,
    .cut_snapshot = snapshot_cut,
    .follow_snapshot = snapshot_follow,
    .snapshot_percent = snapshot_percent,
    .close_snapshot = snapshot_close,
    .begin_load = begin_load,
    .reserve = reserve,
    .end_load = end_load,
    .apply = apply,
    .commit = commit,
    .take_report = take_report,
    .interest = interest,
    .take_reads = take_reads,
};

store_dataset store_dataset_make(store *store) {
    store_dataset made = {{&operations, .is_whole = true}, store};
    offer_own_secret(&made);
    return made;
}

bool store_dataset_shares_cursors(const store_dataset *data) {
    return memcmp(data->dataset.secret, data->store->host.data_secret, sizeof(hash_secret)) == 0;
}

static int64_t read_shares_cursors(const void *data) { return store_dataset_shares_cursors(data); }

const metric store_dataset_metrics[] = {
    {"Replication", "shares_cursors", METRIC_GAUGE, .read = read_shares_cursors,
     .help = "0 on a replica that keeps its keys in another order than its primary, as after an upgrade from 0.2."},
    {0},
};
