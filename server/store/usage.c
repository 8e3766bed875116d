/* An entry's 40 bits of usage have one of two forms. `allkeys-density` writes the second, and all others the first:
 *
 *     used_at                                                              frequency
 *     0 | the time, in steps of 4 ms (31)                                  the LFU counter
 *     1 | the time, in seconds (21) | level (2) | the tick's high byte     the tick's low byte */
#include "server/store/usage.h"

enum { STEP_MS = 4, SECOND_MS = 1000 };
enum { STEP_MASK = INT32_MAX, SECOND_MASK = (1 << 21) - 1 };
enum { MARKED_SHIFT = 31, SECOND_SHIFT = 10, LEVEL_SHIFT = 8 };

/* Idle times stop well short of where they would start again from 0, which is after 99 days, or 24 with a mark. */
enum { DAY_SECONDS = 24 * 3600, LONGEST_IDLE_SECONDS = 60 * DAY_SECONDS, LONGEST_MARKED_SECONDS = 20 * DAY_SECONDS };

/* A new key starts above zero, so that it is not the first to be evicted. A level counts as one step from there. */
enum { FIRST_FREQUENCY = 5, HIGHEST_FREQUENCY = 255 };

bool usage_has_mark(const entry *entry) { return entry->used_at >> MARKED_SHIFT; }

static density_mark read_mark(const entry *entry) {
    return (density_mark){(uint16_t)(entry->used_at << 8 | entry->frequency),
                          entry->used_at >> LEVEL_SHIFT & HIGHEST_LEVEL};
}

static void write_mark(entry *entry, density_mark mark, int64_t second) {
    entry->used_at = 1U << MARKED_SHIFT | (uint32_t)(second & SECOND_MASK) << SECOND_SHIFT | mark.level << LEVEL_SHIFT |
                     mark.last >> 8;
    entry->frequency = (uint8_t)mark.last;
}

static void write_time(const store *store, entry *entry) { entry->used_at = store->now->ms / STEP_MS & STEP_MASK; }

static int64_t used_ms(const store *store, const entry *entry) {
    int64_t step = store->now->ms / STEP_MS, second = store->now->ms / SECOND_MS;
    if (usage_has_mark(entry))
        return (second - ((second - (entry->used_at >> SECOND_SHIFT)) & SECOND_MASK)) * SECOND_MS;
    return (step - ((step - entry->used_at) & STEP_MASK)) * STEP_MS;
}

static void make_most_recent(store *store, keyspace *keyspace, entry *entry) {
    if (!keyspace->link_bytes) return;
    use_link *link = use_link_of(entry);
    list_remove(&link->node);
    list_append(&keyspace->by_use, &link->node);
    link->sequence = ++store->eviction.uses;
}

void usage_begin(const place *inserted) {
    store *store = inserted->store;
    entry *entry = inserted->entry;
    if (store->host.options->policy == ALLKEYS_DENSITY) {
        write_mark(entry, density_insert(inserted), store->now->ms / SECOND_MS);
    } else {
        entry->frequency = FIRST_FREQUENCY;
        write_time(store, entry);
    }
    make_most_recent(store, inserted->keyspace, entry);
}

/* Each step up takes more uses than the one before. */
static unsigned raised_frequency(store *store, unsigned frequency) {
    uint64_t steps = frequency > FIRST_FREQUENCY ? frequency - FIRST_FREQUENCY : 0;
    uint64_t odds = steps * (uint64_t)store->host.options->lfu_log_factor + 1;
    return frequency + (frequency < HIGHEST_FREQUENCY && random_below(&store->generator, odds) == 0);
}

void usage_note(store *store, keyspace *keyspace, entry *entry) {
    eviction_policy policy = store->host.options->policy;
    if (policy == ALLKEYS_DENSITY) {
        write_mark(entry, density_use(&store->density.clock, usage_mark(store, entry)), store->now->ms / SECOND_MS);
    } else {
        if (policy_is_lfu(policy))
            entry->frequency = raised_frequency(store, usage_frequency(store, entry));
        else if (usage_has_mark(entry))
            entry->frequency = usage_frequency(store, entry);
        write_time(store, entry);
    }
    make_most_recent(store, keyspace, entry);
}

void usage_adopt(const store *store, entry *entry, past_usage past) {
    if (policy_is_lfu(store->host.options->policy)) {
        if (past.frequency == USAGE_UNKNOWN) return;
        write_time(store, entry);
        entry->frequency = (uint8_t)past.frequency;
    } else if (past.idle_seconds != USAGE_UNKNOWN) {
        entry->frequency = usage_frequency(store, entry);
        entry->used_at =
            (store->now->ms - MIN(past.idle_seconds, LONGEST_IDLE_SECONDS) * SECOND_MS) / STEP_MS & STEP_MASK;
    }
}

static void cap_idle_time(const store *store, entry *entry) {
    int64_t longest_seconds = usage_has_mark(entry) ? LONGEST_MARKED_SECONDS : LONGEST_IDLE_SECONDS;
    int64_t earliest_ms = store->now->ms - longest_seconds * SECOND_MS;
    if (used_ms(store, entry) >= earliest_ms) return;
    if (usage_has_mark(entry))
        write_mark(entry, read_mark(entry), earliest_ms / SECOND_MS);
    else
        entry->used_at = earliest_ms / STEP_MS & STEP_MASK;
}

void usage_cap_idle_times(const store *store, usage_hand *hand, size_t bucket_count) {
    while (bucket_count && hand->database < store->database_count) {
        const table *table = &store->keyspaces[hand->database]->table;
        if (hand->bucket >= table->buckets.count) {
            *hand = (usage_hand){hand->database + 1};
            continue;
        }
        for (size_t i = table_bucket_size(table, hand->bucket); i-- > 0;)
            cap_idle_time(store, table_bucket_item(table, hand->bucket, i));
        hand->bucket++;
        bucket_count--;
    }
    hand->database %= store->database_count;
}

int64_t usage_idle_ms(const store *store, const entry *entry) { return store->now->ms - used_ms(store, entry); }

/* Marks of the same second are in the order of their ticks, and then of their levels. */
uint64_t usage_recency(const store *store, const entry *entry) {
    enum { OLDEST = UINT16_MAX >> 2 };
    uint64_t recency = (uint64_t)(used_ms(store, entry) / STEP_MS) << 16 & UINT64_MAX >> 8;
    if (!usage_has_mark(entry)) return recency | UINT16_MAX;
    density_mark mark = read_mark(entry);
    unsigned age = (uint16_t)(store->density.clock.tick - mark.last);
    return recency | (OLDEST - MIN(age, OLDEST)) << 2 | mark.level;
}

unsigned usage_frequency(const store *store, const entry *entry) {
    unsigned frequency = usage_has_mark(entry) ? FIRST_FREQUENCY + read_mark(entry).level : entry->frequency;
    int64_t period_ms = store->host.options->lfu_decay_minutes * 60000;
    int64_t periods = period_ms ? store->now->ms / period_ms - used_ms(store, entry) / period_ms : 0;
    return periods < frequency ? frequency - (unsigned)periods : 0;
}

density_mark usage_mark(const store *store, entry *entry) {
    if (usage_has_mark(entry)) return read_mark(entry);
    int64_t at_ms = used_ms(store, entry);
    unsigned steps = MAX(usage_frequency(store, entry), FIRST_FREQUENCY) - FIRST_FREQUENCY;
    density_mark mark = {density_tick_at(&store->density.clock, at_ms), MIN(steps, HIGHEST_LEVEL)};
    write_mark(entry, mark, MAX(at_ms / SECOND_MS, store->now->ms / SECOND_MS - LONGEST_MARKED_SECONDS));
    return mark;
}

void usage_set_mark(entry *entry, density_mark mark) { write_mark(entry, mark, entry->used_at >> SECOND_SHIFT); }
