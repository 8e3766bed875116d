#include "server/store/usage.h"

/* 32 bits of these last for half a year. */
enum { TICK_MS = 4 };

/* A new key starts above zero, so that it is not the first to be evicted. */
enum { FIRST_FREQUENCY = 5, HIGHEST_FREQUENCY = 255 };

static uint32_t tick_now(const store *store) { return (uint32_t)(store->now->ms / TICK_MS); }

static void make_most_recent(store *store, keyspace *keyspace, entry *entry) {
    entry->used_at = tick_now(store);
    if (!keyspace->link_bytes) return;
    use_link *link = use_link_of(entry);
    list_remove(&link->node);
    list_append(&keyspace->by_use, &link->node);
    link->sequence = ++store->eviction.uses;
}

void usage_begin(store *store, keyspace *keyspace, entry *entry) {
    entry->frequency = FIRST_FREQUENCY;
    make_most_recent(store, keyspace, entry);
}

/* Each step up takes more uses than the one before. */
static unsigned raised_frequency(store *store, unsigned frequency) {
    uint64_t steps = frequency > FIRST_FREQUENCY ? frequency - FIRST_FREQUENCY : 0;
    uint64_t odds = steps * (uint64_t)store->host.options->lfu_log_factor + 1;
    return frequency + (frequency < HIGHEST_FREQUENCY && random_below(&store->generator, odds) == 0);
}

void usage_note(store *store, keyspace *keyspace, entry *entry) {
    if (policy_is_lfu(store->host.options->policy))
        entry->frequency = raised_frequency(store, usage_frequency(store, entry));
    make_most_recent(store, keyspace, entry);
}

int64_t usage_idle_ms(const store *store, const entry *entry) {
    return (int64_t)(uint32_t)(tick_now(store) - entry->used_at) * TICK_MS;
}

unsigned usage_frequency(const store *store, const entry *entry) {
    int64_t period_ms = store->host.options->lfu_decay_minutes * 60000, now_ms = store->now->ms;
    int64_t periods = period_ms ? now_ms / period_ms - (now_ms - usage_idle_ms(store, entry)) / period_ms : 0;
    return periods < entry->frequency ? entry->frequency - (unsigned)periods : 0;
}
