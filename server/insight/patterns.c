#include "server/insight/patterns.h"

enum {
    /* A pass samples about this many keys by their bytes. A pattern with 5% of those has a standard error of 2.5%. */
    SAMPLES_BY_BYTES = 32768,
    SAMPLES_BY_COUNT = 4096,
    STEP_KEYS = 128,
    /* A small cache is passed over quickly, and a large one at the pace that takes LONGEST_PASS_MS. */
    SMALL_CACHE_KEYS = 100000,
    SMALL_CACHE_STEPS_PER_MS = 8,
    LONGEST_PASS_MS = 15000,
    /* The rest between passes grows with the keys, so that passes take an even share of the time. */
    KEYS_PER_REST_MS = 64,
    SHORTEST_REST_MS = 1200,
    LONGEST_REST_MS = 25000,
    /* Up to this many keys and buckets, a pass is quick enough to be made for the one who asks. */
    IMMEDIATE_PASS_LIMIT = 2500,
    /* Once there have been more evictions than this, ever fewer are sampled, down to one in EVICTION_STRIDE. */
    EXACT_EVICTIONS = 4096,
    EVICTION_STRIDE = 64,
};

static double share_of_ranks(uint64_t rank) { return (double)rank / (double)UINT64_MAX; }

static void add_key(pattern_tree *tree, slice key, const pattern_tally *tally) {
    char room[SHAPE_LIMIT_BYTES];
    pattern_tree_add(tree, key_shape_of(key, room), tally);
}

void patterns_init(patterns *patterns, insight_host *host) {
    pattern_tree empty = {&host->memory};
    *patterns = (struct patterns){
        host, {empty}, {empty}, .is_outdated = true, .activity = empty, .read = read_keys_make(&host->memory)};
}

void patterns_clear(patterns *patterns) {
    pattern_tree_free(&patterns->running.tree);
    pattern_tree_free(&patterns->finished.tree);
    pattern_tree_free(&patterns->activity);
    read_keys_clear(&patterns->read);
    patterns_init(patterns, patterns->host);
}

void patterns_reset_statistics(patterns *patterns) {
    pattern_tree_free(&patterns->activity);
    patterns->is_outdated = true;
}

static void note_eviction(patterns *patterns, const key_event *event) {
    const store *store = patterns->host->store;
    double wanted = MAX(EXACT_EVICTIONS / ((double)store->counters.evicted + 1), 1.0 / EVICTION_STRIDE);
    double chance = MIN(share_of_ranks(store->sample.threshold), wanted);
    if (share_of_ranks(event->rank) >= chance) return;
    add_key(&patterns->activity, event->key,
            &(pattern_tally){.evictions = 1 / chance, .weight = 1 / chance, .database = event->database});
}

void patterns_note_key(patterns *patterns, const key_event *event) {
    if (event->kind == SAMPLED_MISS || event->kind == SAMPLED_WRITE) return;
    if (event->kind != SAMPLED_HIT)
        read_keys_remove(&patterns->read, event->database, event->rank);
    else if (event->entry && read_keys_add(&patterns->read, event->database, event->rank))
        patterns->is_outdated = true;
    if (event->kind == SAMPLED_EVICTION) note_eviction(patterns, event);
}

void patterns_note_request(patterns *patterns, const key_event *event) {
    if (!event->count || (event->kind != SAMPLED_HIT && event->kind != SAMPLED_MISS)) return;
    pattern_tally tally = {.weight = event->count, .database = event->database};
    *(event->kind == SAMPLED_HIT ? &tally.hits : &tally.misses) = event->count;
    add_key(&patterns->activity, event->key, &tally);
}

void patterns_note_flush(patterns *patterns, int database) {
    if (store_total_key_count(patterns->host->store))
        read_keys_remove_database(&patterns->read, database);
    else
        read_keys_clear(&patterns->read);
}

/* The choice follows from the key's hash, so that the figures stay the same while the keys do. */
static void count_entry(patterns *patterns, const keyspace *keyspace, const entry *entry) {
    pattern_pass *pass = &patterns->running;
    uint64_t rank = key_sample_rank(hash_of(keyspace->table.secret, entry_key(entry)));
    double bytes = (double)(keyspace_entry_bytes(keyspace, entry) + sizeof(void *));
    double byte_share = bytes / (double)MAX(pass->bytes, 1), key_share = 1 / (double)MAX(pass->keys, 1);
    double even_chance = key_share * SAMPLES_BY_COUNT, chance = byte_share * SAMPLES_BY_BYTES + even_chance;
    double draw = share_of_ranks(rank);
    pass->seen_keys++;
    if (draw >= chance) return;

    pass->sampled_keys++;
    double keys = 1 / MIN(chance, 1);
    bool is_watched = draw < even_chance && rank < patterns->read.rank_limit;
    pattern_tally tally = {
        .keys = keys,
        .bytes = keys * bytes,
        .lasting_keys = entry->has_deadline ? 0 : keys,
        .weight = keys * MAX(byte_share, key_share),
        .watched_keys = is_watched,
        .unread_keys = is_watched && !read_keys_has(&patterns->read, keyspace->database, rank),
        .database = keyspace->database,
    };
    add_key(&pass->tree, entry_key(entry), &tally);
}

static bool is_current(const patterns *patterns) {
    const store *store = patterns->host->store;
    return !patterns->is_running && !patterns->is_outdated && patterns->finished.changes == store->counters.changes &&
           patterns->finished.bytes == store->used.bytes;
}

static void begin_pass(patterns *patterns) {
    insight_host *host = patterns->host;
    pattern_tree_free(&patterns->running.tree);
    patterns->running = (pattern_pass){.tree = {&host->memory},
                                       .began_ms = host->clock->local_ms,
                                       .keys = store_total_key_count(host->store),
                                       .bytes = host->store->used.bytes,
                                       .changes = host->store->counters.changes};
    /* With no key left, the sample of read keys can be as wide as at the start. */
    if (!patterns->running.keys) read_keys_clear(&patterns->read);
    read_keys_narrow(&patterns->read, host->store->sample.threshold);
    patterns->is_running = true;
    patterns->is_outdated = false;
}

static void end_pass(patterns *patterns) {
    pattern_tree_free(&patterns->finished.tree);
    patterns->finished = patterns->running;
    patterns->running = (pattern_pass){.tree = {&patterns->host->memory}};
    patterns->is_running = false;
    patterns->ended_ms = patterns->host->clock->local_ms;
}

/* It reads the table itself, since store_scan would count the dead keys that it meets as reads. */
static void take_step(patterns *patterns) {
    const store *store = patterns->host->store;
    pattern_pass *pass = &patterns->running;
    while (pass->database < store->database_count && !store_key_count(store, pass->database)) {
        pass->database++;
        pass->cursor = 0;
    }
    if (pass->database == store->database_count) {
        end_pass(patterns);
        return;
    }
    const keyspace *keyspace = store->keyspaces[pass->database];
    table_reader reader = {pass->cursor, .is_scan = true, .items_left = STEP_KEYS, .buckets_left = STEP_KEYS};
    void *entries[TABLE_READ_LIMIT];
    for (size_t count; (count = table_read(&keyspace->table, &reader, entries));)
        for (size_t i = 0; i < count; i++)
            if (entry_deadline_ms(entries[i]) > store->now->ms) count_entry(patterns, keyspace, entries[i]);
    pass->cursor = reader.cursor;
    pass->database += !reader.cursor;
    pass->steps++;
}

int64_t patterns_run(patterns *patterns, int64_t until_us) {
    cluster_clock *clock = patterns->host->clock;
    const store *store = patterns->host->store;
    read_keys_narrow(&patterns->read, store->sample.threshold);
    if (is_current(patterns)) return NEVER;
    if (!patterns->is_running) {
        int64_t due_ms = patterns->ended_ms + SHORTEST_REST_MS;
        if (clock->local_ms < due_ms) return due_ms;
        size_t keys = MIN(patterns->finished.keys, store_total_key_count(store));
        due_ms = patterns->ended_ms + (int64_t)MIN(keys / KEYS_PER_REST_MS, LONGEST_REST_MS);
        if (clock->local_ms < due_ms) return due_ms;
        begin_pass(patterns);
    }
    const pattern_pass *pass = &patterns->running;
    /* The pace follows the keys that are there now, or a pass that began while the cache filled would end late. */
    uint64_t steps_per_ms = MAX(pass->keys, store_total_key_count(store)) / STEP_KEYS / LONGEST_PASS_MS + 1;
    if (pass->keys <= SMALL_CACHE_KEYS) steps_per_ms = MAX(steps_per_ms, SMALL_CACHE_STEPS_PER_MS);
    uint64_t due_steps = (uint64_t)(clock->local_ms - pass->began_ms + 1) * steps_per_ms;
    while (patterns->is_running && pass->steps < due_steps) {
        take_step(patterns);
        clock_tick(clock);
        if (clock->local_us >= until_us) return 0;
    }
    return clock->local_ms + 1;
}

static bool is_tiny(const store *store) {
    size_t size = 0;
    for (int i = 0; i < store->occupancy.count; i++)
        size += store_occupied(store, i)->table.count + store_occupied(store, i)->table.buckets.count;
    return size <= IMMEDIATE_PASS_LIMIT;
}

typedef struct listing {
    pattern_tree tree;
    double activity_weight;
    const user *viewer;
    buffer *rows;
} listing;

static void add_activity(void *context, slice pattern, const pattern_tally *tally) {
    listing *listing = context;
    pattern_tally scaled = *tally;
    scaled.weight /= listing->activity_weight;
    pattern_tree_add(&listing->tree, pattern, &scaled);
}

/* Whether the viewer may read the key that has this run of bytes for each of the pattern's stars. */
static bool may_read_example(const user *viewer, int database, slice pattern, int filler, size_t filler_bytes) {
    buffer key = {0};
    for (size_t i = 0; i < pattern.length; i++) {
        if (pattern.data[i] == '*') {
            memset(buffer_extend(&key, filler_bytes), filler, filler_bytes);
            continue;
        }
        i += pattern.data[i] == '\\' && i + 1 < pattern.length;
        buffer_append_byte(&key, pattern.data[i]);
    }
    bool may_read = insight_may_show(viewer, database, buffer_slice(&key));
    buffer_free(&key);
    return may_read;
}

/* A rule that allows nothing, a long run and each byte in place of a star has a star there itself. */
static bool may_read_all(const user *viewer, int database, slice pattern) {
    enum { LONG_FILLER_BYTES = 32 };
    if (!viewer) return true;
    for (int filler = 0; filler <= UINT8_MAX; filler++)
        if (!may_read_example(viewer, database, pattern, filler, 1)) return false;
    return may_read_example(viewer, database, pattern, 1, 0) &&
           may_read_example(viewer, database, pattern, 1, LONG_FILLER_BYTES);
}

static int compare_rows(const void *left, const void *right) {
    const pattern_row *a = left, *b = right;
    if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
    if (a->misses != b->misses) return a->misses > b->misses ? -1 : 1;
    return strcmp(a->name, b->name);
}

static uint64_t rounded(double figure) { return (uint64_t)(figure + 0.5); }

static void add_row(void *context, slice pattern, const pattern_tally *tally) {
    listing *listing = context;
    if (!may_read_all(listing->viewer, tally->database, pattern)) return;
    pattern_row row = {
        .keys = rounded(tally->keys),
        .bytes = rounded(tally->bytes),
        .hits = rounded(tally->hits),
        .misses = rounded(tally->misses),
        .evictions = rounded(tally->evictions),
        .no_ttl_share = tally->keys > 0 ? tally->lasting_keys / tally->keys : 0,
        .never_read_share = tally->watched_keys ? (double)tally->unread_keys / tally->watched_keys : -1,
    };
    slice_copy(row.name, pattern);
    size_t count = BUFFER_COUNT(listing->rows, pattern_row), place = count;
    while (place && compare_rows(&row, BUFFER_ITEMS(listing->rows, pattern_row) + place - 1) < 0) place--;
    buffer_insert(listing->rows, place * sizeof row, (slice){(const char *)&row, sizeof row});
    listing->rows->length = MIN(count + 1, PATTERN_ROW_LIMIT) * sizeof row;
}

void patterns_list(patterns *patterns, const user *viewer, buffer *rows) {
    const store *store = patterns->host->store;
    if (store_is_replica(store)) return;
    if (!is_current(patterns) && is_tiny(store))
        for (begin_pass(patterns); patterns->is_running;) take_step(patterns);
    listing listing = {pattern_tree_copy(&patterns->finished.tree), pattern_tree_weight(&patterns->activity), viewer,
                       rows};
    pattern_tree_visit(&patterns->activity, add_activity, &listing);
    pattern_tree_finish(&listing.tree);
    pattern_tree_visit(&listing.tree, add_row, &listing);
    pattern_tree_free(&listing.tree);
}

static void reply_row(reply *reply, const pattern_row *row) {
    reply_map(reply, 8);
    reply_named_text(reply, "pattern", row->name);
    reply_named_integer(reply, "keys", (int64_t)row->keys);
    reply_named_integer(reply, "bytes", (int64_t)row->bytes);
    reply_text(reply, "no_ttl_share");
    reply_double(reply, row->no_ttl_share);
    reply_text(reply, "never_read_share");
    if (row->never_read_share < 0)
        reply_null(reply);
    else
        reply_double(reply, row->never_read_share);
    reply_named_integer(reply, "hits", (int64_t)row->hits);
    reply_named_integer(reply, "misses", (int64_t)row->misses);
    reply_named_integer(reply, "evictions", (int64_t)row->evictions);
}

void patterns_command(patterns *patterns, call *call) {
    if (!insight_admits(call)) return;
    buffer rows = {0};
    patterns_list(patterns, insight_viewer(call), &rows);
    reply_array(call->reply, BUFFER_COUNT(&rows, pattern_row));
    for (size_t i = 0; i < BUFFER_COUNT(&rows, pattern_row); i++)
        reply_row(call->reply, BUFFER_ITEMS(&rows, pattern_row) + i);
    buffer_free(&rows);
}

static int64_t seen_keys(const void *module) { return (int64_t)((const patterns *)module)->finished.seen_keys; }

static int64_t sampled_keys(const void *module) { return (int64_t)((const patterns *)module)->finished.sampled_keys; }

static int64_t age_ms(const void *module) {
    const patterns *patterns = module;
    if (store_is_replica(patterns->host->store) || !patterns->finished.began_ms) return -1;
    return is_current(patterns) ? 0 : patterns->host->clock->local_ms - patterns->finished.began_ms;
}

const metric patterns_metrics[] = {
    {"Stats", "patterns_scanned_keys", METRIC_GAUGE, .read = seen_keys,
     .help = "Keys whose sizes the last pass for LAPSE PATTERNS read."},
    {"Stats", "patterns_sampled_keys", METRIC_GAUGE, .read = sampled_keys,
     .help = "Those of them whose names it used. If that is all, its keys and bytes are exact."},
    {"Stats", "patterns_age_ms", METRIC_GAUGE, .read = age_ms, .series = NO_SERIES,
     .help = "How long ago that pass began: 0 if nothing has changed since, and -1 if there was none."},
    {0},
};
