/* A node's data: its databases, its script cache and its libraries. This header has the lookups, which hide dead keys
 * (those whose deadline has passed). change.h has the changes, and journal.h their records, notifications and rollback.
 */
#pragma once

#include "common/clock.h"
#include "common/containers/segments.h"
#include "common/metric.h"
#include "common/option.h"
#include "common/random.h"
#include "proto/request.h"
#include "replication/failover/role.h"
#include "server/store/change_guard.h"
#include "server/store/compression/compression.h"
#include "server/store/eviction/density.h"
#include "server/store/eviction/eviction.h"
#include "server/store/expiry.h"
#include "server/store/journal.h"
#include "server/store/key_sample.h"
#include "server/store/keyspace.h"
#include "server/store/libraries.h"
#include "server/store/script_cache.h"

typedef struct store_options {
    int64_t databases;
    active_expire active_expire;
    union {
        memory_share maxmemory;
        int64_t maxmemory_bytes; /* the same as `maxmemory.bytes` */
    };
    eviction_policy policy;
    int64_t samples;
    bool exact_lru, compresses_values;
    int64_t lfu_log_factor, lfu_decay_minutes;
    int64_t stream_node_entries, stream_node_bytes;
} store_options;

extern const option store_option_table[];
extern const metric store_metrics[];

/* What a store takes from its node. */
typedef struct store_host {
    const store_options *options;
    const moment *now;
    const role *role;
    const hash_secret *secret; /* of the tables that no cursor goes through. It never leaves the process. */
    memory_account *account;
    uint64_t seed;

    void *context;
    /* Runs `work` on a background thread. */
    void (*offload)(void *context, void (*work)(void *argument), void *argument);
    /* Called on a replica that has hidden a dead key, so that the primary can be told. */
    void (*report_dead)(void *context, int database, slice key, int64_t deadline_ms);
    /* Optional, for a change that has an older form too: raises the data to this feature level, or returns false if
     * some node lacks that. */
    bool (*try_feature_level)(void *context, unsigned level);

    /* The secret of keys and members. It gives a cursor its meaning, so a group shares it: see store_dataset.h. A full
     * sync replaces it, with the data. */
    const hash_secret *data_secret;
} store_host;

typedef struct store_counters {
    uint64_t hits, misses, changes, evicted;
    uint64_t expired_active, expired_lazy, expired_reported, reports_rejected, hidden_reads;
    uint64_t expired_fields;
    histogram lateness_us, field_lateness_us; /* of each dead key, and each dead field, that was reclaimed */
} store_counters;

struct key_ref;

/* A callback for lookups of keys. */
typedef struct read_listener {
    void (*note)(void *context, const struct key_ref *found); /* or NULL */
    void *context;
} read_listener;

typedef enum removal_reason {
    REMOVED_BY_EXPIRY,
    REMOVED_BY_EVICTION,
    REMOVED_BY_DELETE,
    REMOVED_BY_RENAME,
    REMOVED_BY_FLUSH,
    REMOVED_BY_SWAP,
} removal_reason;

/* Callbacks that are told just before keys leave a database. For rollbacks, see `noted_removals` in journal.h. */
typedef struct removal_listener {
    void (*note_key)(void *context, const struct key_ref *key, removal_reason reason);
    void (*note_flush)(void *context, int database);
    void (*note_swap)(void *context, int database, int other);
    void (*note_new_data)(void *context); /* a load has replaced all keys, and the secret of their hashes */
    void *context;                        /* NULL if there is no listener */
} removal_listener;

/* A key's usage, before a lookup for writing counted as a use. */
typedef struct earlier_usage {
    uint64_t hash;
    char header[sizeof(entry)];
} earlier_usage;

typedef struct store {
    store_host host;
    const moment *now;           /* the host's time, or the fixed time of the running transaction or script */
    bool is_paused;              /* writes are paused: nothing is evicted, and dead keys are only hidden */
    bool is_replaying;           /* Redis's commands or data are being applied: nothing is dead to them, or evicted */
    bool is_replaying_redis_6;   /* and they are that release's */
    read_listener reads;         /* is told of each lookup that is not for writing, whether or not it finds the key */
    read_listener uses;          /* is told of each lookup that counts as a use of a live key */
    read_listener quiet_changes; /* is told at once of each change that observers do not hear of, such as an XACK */
    change_guard *guard;         /* is told before each change; or NULL */
    removal_listener removals;
    earlier_usage before_writes[2]; /* the latest first; a command such as RENAME looks up two keys */

    int database_count;
    keyspace **keyspaces;
    occupancy occupancy;
    meter used; /* what `maxmemory` bounds */
    script_cache scripts;
    library_set libraries;

    /* The blobs that hold the running command's large arguments, or NULL. Values and records share them instead of
     * copying. */
    const segment_list *arguments;
    size_t argument_hint; /* where the next search of `arguments` starts */

    buffer scratch; /* for a command to put a value together in; it leaves this empty */

    key_sample sample;
    journal journal;
    expiry expiry;
    eviction eviction;
    density density;
    store_compression compression;
    generator generator;
    store_counters counters;

    /* Where a full sync keeps `data_secret`: one is for the data that is served, and one for the data that is loading.
     */
    hash_secret synced_secrets[2];
} store;

store *store_create(store_host host);
void store_destroy(store *store);

/* Whether the data is changed only by applying records, and never by commands, expiry or eviction. */
static inline bool store_is_replica(const store *store) { return role_applies_records(*store->host.role); }

/* A write takes a key or a field as dead if its deadline is at or before this. */
static inline int64_t store_dead_by_ms(const store *store) {
    return store->is_replaying ? ALREADY_PAST - 1 : store->now->ms;
}

/* Installs the keyspace as this database. The caller owns the keyspace that was there. */
void store_set_keyspace(store *store, int database, keyspace *keyspace);

/* The database at an index below `occupancy.count`. Those are all that have keys, and perhaps some that have none. */
static inline keyspace *store_occupied(const store *store, int index) {
    return store->keyspaces[store->occupancy.databases[index]];
}

/* A key reference: the result of a lookup. Changes are made through it, and keep it up to date. A change through
 * another reference to the same key makes it stale. It borrows the bytes of `key`, which must not lie in the entry if
 * the entry is to change. */
typedef struct key_ref {
    store *store;
    keyspace *keyspace;
    slice key;
    uint64_t hash;
    entry *entry;      /* NULL if there is no such key */
    const char *plain; /* the bytes of a compressed string, after store_decompress */
} key_ref;

enum {
    FIND_COUNTED = 1 << 0,  /* count the lookup as a hit or a miss */
    FIND_USED = 1 << 1,     /* count it as a use, for the eviction policy */
    FIND_TO_WRITE = 1 << 2, /* needed before any change: a dead key in the way is deleted even inside a group */
    FIND_QUIET = 1 << 3,    /* a counted miss sends no `keymiss` event */
};

/* Looks for a live key. A primary deletes a dead one that it meets, and a replica reports it. A hash that it finds may
 * still hold dead fields: see types/field_deadlines.h. */
key_ref store_find(store *store, int database, slice key, unsigned how);

static inline void store_note_if_sampled(const key_ref *ref, key_event_kind kind) {
    const key_sample *sample = &ref->store->sample;
    if (key_sample_has(sample, ref->hash)) sample->note(sample->context, ref, kind);
}

/* Counts a use of a key that a replica has reported. It is no hit or miss, and leaves a dead key alone. */
void store_use(store *store, int database, slice key);

/* For a key that the running command has looked up for writing: the time for which it had been idle until then. */
int64_t store_idle_before_write_ms(const key_ref *key);

/* Looks for a key, dead or alive, and has no other effect. */
key_ref store_locate(store *store, int database, slice key);

/* A reference to an entry that was found by walking its table. It is good only for deleting the entry. */
static inline key_ref store_ref_of(store *store, keyspace *keyspace, entry *entry) {
    return (key_ref){store, keyspace, entry_key(entry), hash_of(store->host.data_secret, entry_key(entry)), entry};
}

/* Calls `visit` with the live entries that the reader gives. `visit` must not change the store. */
typedef void entry_visitor(void *context, const entry *entry);
void store_scan(store *store, int database, table_reader *reader, entry_visitor *visit, void *context);

/* Finds a key as a scan would: it counts no use, and only hides a dead key. */
const entry *store_find_shown(store *store, int database, slice key);

/* A live entry, or NULL if there is none. */
const entry *store_random_entry(store *store, int database);

/* Includes dead keys that have not been reclaimed yet. */
static inline size_t store_key_count(const store *store, int database) {
    return store->keyspaces[database]->table.count;
}

static inline size_t store_total_key_count(const store *store) {
    size_t count = 0;
    for (int i = 0; i < store->occupancy.count; i++) count += store_occupied(store, i)->table.count;
    return count;
}

/* The blob that holds exactly these bytes, if they are an argument of the running command; else NULL. */
static inline blob *store_argument_blob(store *store, slice bytes) {
    if (bytes.length < DETACHED_ARGUMENT_BYTES || !store->arguments) return NULL;
    return segments_find_blob(store->arguments, bytes, &store->argument_hint);
}

/* Free an entry or a keyspace that has been taken out of the store: on a background thread, if that would take long. */
void store_discard_entry(store *store, entry *entry);
void store_discard_keyspace(store *store, keyspace *keyspace);

/* Does a few microseconds' worth of shrinking tables, and returns whether there is more. */
bool store_shrink_tables(store *store);
