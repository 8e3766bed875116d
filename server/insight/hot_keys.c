#include "server/insight/hot_keys.h"

#include <math.h>
#include <stdlib.h>

enum { BY_REQUESTS, BY_BYTES, RANKINGS };
enum { SETS = 32, WAYS = 8, SLOTS = SETS * RANKINGS * WAYS };

/* A count falls to 1/e in MEMORY_MS, by steps of at least DECAY_STEP_MS. */
enum { MEMORY_MS = 20000, DECAY_STEP_MS = 250 };

/* A single request has decayed to this after a minute. */
#define FORGOTTEN_REQUESTS 0.05

typedef struct hot_key {
    uint64_t hash;
    char *name; /* NULL in an empty slot */
    uint32_t length;
    int database;
    double score, requests, bytes;
} hot_key;

typedef struct hot_key_row {
    int database;
    slice key;
    double requests_per_second, bytes_per_second;
} hot_key_row;

void hot_keys_init(hot_keys *hot, insight_host *host) {
    *hot = (hot_keys){host, .memory.parent = &host->memory, .started_ms = host->clock->local_ms};
}

/* A name has a byte more, so that the empty one has an address too. */
static void vacate(hot_keys *hot, hot_key *slot) {
    if (slot->name) memory_free(&hot->memory, slot->name, slot->length + 1);
    *slot = (hot_key){0};
}

void hot_keys_reset(hot_keys *hot) {
    hot->started_ms = hot->host->clock->local_ms;
    if (!hot->slots) return;
    for (size_t i = 0; i < SLOTS; i++) vacate(hot, &hot->slots[i]);
    memory_free(&hot->memory, hot->slots, SLOTS * sizeof(hot_key));
    hot->slots = NULL;
}

static void decay(hot_keys *hot) {
    int64_t elapsed_ms = hot->host->clock->local_ms - hot->decayed_ms;
    if (elapsed_ms < DECAY_STEP_MS) return;
    hot->decayed_ms += elapsed_ms;
    double factor = exp(-(double)elapsed_ms / MEMORY_MS);
    for (hot_key *slot = hot->slots; slot < hot->slots + SLOTS; slot++) {
        slot->score *= factor;
        slot->requests *= factor;
        slot->bytes *= factor;
        if (slot->requests < FORGOTTEN_REQUESTS) vacate(hot, slot);
    }
}

static slice name_of(const hot_key *slot) { return (slice){slot->name, slot->length}; }

static hot_key *set_of(const hot_keys *hot, uint64_t hash, size_t ranking) {
    return &hot->slots[(hash % SETS * RANKINGS + ranking) * WAYS];
}

static hot_key *find(hot_key *set, uint64_t hash, int database, slice key) {
    for (hot_key *slot = set; slot < set + WAYS; slot++)
        if (slot->hash == hash && slot->name && slot->database == database && slice_equals(name_of(slot), key))
            return slot;
    return NULL;
}

/* Returns NULL if the budget has no room for the name. */
static hot_key *replace_lowest(hot_keys *hot, hot_key *set, const key_event *request) {
    hot_key *lowest = set;
    for (hot_key *slot = set + 1; slot < set + WAYS; slot++)
        if (slot->score < lowest->score) lowest = slot;
    double score = lowest->score;
    vacate(hot, lowest);
    size_t size = request->key.length + 1;
    if (hot->memory.bytes + memory_footprint(size) > insight_budget_bytes(hot->host, SHARE_HOT_KEYS)) return NULL;
    *lowest = (hot_key){request->hash, memory_allocate(&hot->memory, size), (uint32_t)request->key.length,
                        request->database, score};
    if (request->key.length) slice_copy(lowest->name, request->key);
    return lowest;
}

void hot_keys_note(hot_keys *hot, const key_event *request) {
    if (request->key.length > HOT_KEY_LIMIT_BYTES) return;
    if (!hot->slots) hot->slots = memory_allocate_zeroed(&hot->memory, SLOTS * sizeof(hot_key));
    decay(hot);
    for (size_t ranking = 0; ranking < RANKINGS; ranking++) {
        hot_key *set = set_of(hot, request->hash, ranking);
        hot_key *slot = find(set, request->hash, request->database, request->key);
        if (!slot) slot = replace_lowest(hot, set, request);
        if (!slot) return;
        slot->requests += request->count;
        slot->bytes += (double)request->traffic_bytes;
        slot->score += ranking == BY_REQUESTS ? request->count : (double)request->traffic_bytes;
    }
}

/* Of a key's slots, the one that has counted it for longer; or NULL. */
static const hot_key *best_slot(const hot_keys *hot, uint64_t hash, int database, slice key) {
    const hot_key *first = find(set_of(hot, hash, BY_REQUESTS), hash, database, key),
                  *second = find(set_of(hot, hash, BY_BYTES), hash, database, key);
    return !first || (second && second->requests > first->requests) ? second : first;
}

double hot_keys_requests(hot_keys *hot, int database, slice key) {
    if (!hot->slots) return 0;
    decay(hot);
    const hot_key *slot = best_slot(hot, hash_of(hot->host->store->host.data_secret, key), database, key);
    return slot ? slot->requests : 0;
}

static int compare_descending(double left, double right) { return (left < right) - (left > right); }

static int compare_requests(const void *left, const void *right) {
    return compare_descending(((const hot_key_row *)left)->requests_per_second,
                              ((const hot_key_row *)right)->requests_per_second);
}

static int compare_bytes(const void *left, const void *right) {
    return compare_descending(((const hot_key_row *)left)->bytes_per_second,
                              ((const hot_key_row *)right)->bytes_per_second);
}

/* What a steady one request a second would have added up to by now. */
static double window_seconds(const hot_keys *hot) {
    double age_ms = (double)(hot->host->clock->local_ms - hot->started_ms);
    return MAX(-expm1(-age_ms / MEMORY_MS) * MEMORY_MS / 1000, 1.0);
}

/* Puts the leaders of both rankings first, and returns their number. */
static size_t choose_leaders(hot_key_row *rows, size_t count) {
    qsort(rows, count, sizeof *rows, compare_bytes);
    if (count <= HOT_KEY_ROWS) return count;
    double least_bytes = rows[HOT_KEY_ROWS - 1].bytes_per_second;
    qsort(rows, count, sizeof *rows, compare_requests);
    size_t chosen = HOT_KEY_ROWS;
    qsort(rows + chosen, count - chosen, sizeof *rows, compare_bytes);
    while (chosen < MIN(count, (size_t)2 * HOT_KEY_ROWS) && rows[chosen].bytes_per_second >= least_bytes) chosen++;
    return chosen;
}

static size_t collect_rows(hot_keys *hot, const user *viewer, hot_key_row all[static SLOTS]) {
    if (!hot->slots) return 0;
    decay(hot);
    size_t count = 0;
    double seconds = window_seconds(hot);
    for (const hot_key *slot = hot->slots; slot < hot->slots + SLOTS; slot++)
        if (slot->name && slot == best_slot(hot, slot->hash, slot->database, name_of(slot)) &&
            insight_may_show(viewer, slot->database, name_of(slot)))
            all[count++] =
                (hot_key_row){slot->database, name_of(slot), slot->requests / seconds, slot->bytes / seconds};
    count = choose_leaders(all, count);
    qsort(all, count, sizeof *all, compare_requests);
    return count;
}

static void reply_rate(reply *reply, const char *name, double rate) {
    reply_text(reply, name);
    reply_double(reply, round(rate * 1000) / 1000);
}

void hot_keys_command(hot_keys *hot, call *call) {
    hot_key_row rows[SLOTS];
    size_t count = collect_rows(hot, insight_viewer(call), rows);
    reply_array(call->reply, count);
    for (const hot_key_row *row = rows; row < rows + count; row++) {
        reply_map(call->reply, 4);
        reply_text(call->reply, "key");
        reply_bulk(call->reply, row->key);
        reply_named_integer(call->reply, "database", row->database);
        reply_rate(call->reply, "requests_per_second", row->requests_per_second);
        reply_rate(call->reply, "bytes_per_second", row->bytes_per_second);
    }
}
