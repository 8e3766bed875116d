/* An entry's 40 bits of usage have one of two forms. The density policies write the second, and all others the first:
 *
 *     used_at                                                              frequency
 *     0 | the time, in steps of 4 ms (31)                                  the LFU counter
 *     1 | the time, in seconds (21) | level (2) | the tick's high byte     the tick's low byte */
#include "server/store/eviction/usage.h"

#include "server/store/eviction/use_order.h"

enum { STEP_MS = USAGE_STEP_MS, SECOND_MS = 1000, WINDOW_STEPS = 1 << 14 };
enum { STEP_MASK = INT32_MAX, SECOND_MASK = (1 << 21) - 1 };
enum { MARKED_SHIFT = 31, SECOND_SHIFT = 10, LEVEL_SHIFT = 8 };

/* Idle times stop well short of where they would start again from 0, which is after 99 days, or 24 with a mark. */
enum { DAY_SECONDS = 24 * 3600, LONGEST_IDLE_SECONDS = 60 * DAY_SECONDS, LONGEST_MARKED_SECONDS = 20 * DAY_SECONDS };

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

static uint32_t step_of(int64_t ms) { return (uint64_t)ms / STEP_MS & STEP_MASK; }

static void write_time(const store *store, entry *entry) { entry->used_at = step_of(usage_now_ms(store)); }

static inline int64_t used_ms(const store *store, const entry *entry) {
    int64_t step = usage_now_ms(store) / STEP_MS, second = usage_now_ms(store) / SECOND_MS;
    if (usage_has_mark(entry))
        return (second - ((second - (entry->used_at >> SECOND_SHIFT)) & SECOND_MASK)) * SECOND_MS;
    return (step - ((step - entry->used_at) & STEP_MASK)) * STEP_MS;
}

static inline void make_most_recent(store *store, keyspace *keyspace, entry *entry) {
    if (!keyspace->link_bytes) return;
    use_link *link = use_link_of(entry);
    list_remove(&link->node);
    list_append(&keyspace->by_use, &link->node);
    link->sequence = ++store->eviction.uses;
}

void usage_begin(const key_ref *inserted) {
    store *store = inserted->store;
    entry *entry = inserted->entry;
    if (policy_is_density(store->host.options->policy)) {
        write_mark(entry, density_insert(inserted), usage_now_ms(store) / SECOND_MS);
    } else {
        entry->frequency = FIRST_FREQUENCY;
        write_time(store, entry);
    }
    make_most_recent(store, inserted->keyspace, entry);
}

void usage_note_first_deadline(const key_ref *key) {
    store *store = key->store;
    if (store->host.options->policy != VOLATILE_DENSITY) return;
    unsigned level = usage_mark(store, key->entry).level;
    density_mark mark = density_insert(key);
    usage_set_mark(key->entry, (density_mark){mark.last, MAX(mark.level, level)});
}

/* As of the last use. */
static unsigned stored_frequency(const entry *entry) {
    return usage_has_mark(entry) ? FIRST_FREQUENCY + read_mark(entry).level : entry->frequency;
}

static unsigned decayed_frequency(const store *store, const entry *entry, int64_t from_ms, int64_t until_ms) {
    return frequency_decayed(store->host.options, stored_frequency(entry), from_ms, until_ms);
}

static inline void note_step(store *store, keyspace *keyspace, entry *entry, uint32_t step) {
    entry->used_at = step;
    if (frequency_rises(store->host.options, entry->frequency, &store->generator)) entry->frequency++;
    make_most_recent(store, keyspace, entry);
}

/* Decaying the LFU counter takes two divisions. Other policies keep the counter only in case the policy changes, so
 * they round both times down to windows of about a minute, and only a key's first use in a window pays. */
static __attribute__((noinline)) void note_with_decay(store *store, keyspace *keyspace, entry *entry) {
    int64_t now_ms = usage_now_ms(store);
    int64_t mask = policy_is_lfu(store->host.options->policy) ? -1 : -(int64_t)WINDOW_STEPS * STEP_MS;
    entry->frequency = decayed_frequency(store, entry, used_ms(store, entry) & mask, now_ms & mask);
    note_step(store, keyspace, entry, step_of(now_ms));
}

static __attribute__((noinline)) void note_mark(store *store, keyspace *keyspace, entry *entry) {
    write_mark(entry, density_use(&store->density.clock, usage_mark(store, entry)), usage_now_ms(store) / SECOND_MS);
    make_most_recent(store, keyspace, entry);
}

/* The first two cases are not inlined, so that the common third one saves no registers. */
void usage_note(store *store, keyspace *keyspace, entry *entry) {
    eviction_policy policy = store->host.options->policy;
    uint32_t step = step_of(usage_now_ms(store));
    if (policy_is_density(policy))
        note_mark(store, keyspace, entry);
    else if ((step ^ entry->used_at) >= WINDOW_STEPS || policy_is_lfu(policy)) /* a mark differs in the highest bit */
        note_with_decay(store, keyspace, entry);
    else
        note_step(store, keyspace, entry, step);
}

void usage_adopt(const store *store, entry *entry, past_usage past) {
    if (policy_is_lfu(store->host.options->policy)) {
        if (past.frequency == USAGE_UNKNOWN) return;
        write_time(store, entry);
        entry->frequency = (uint8_t)past.frequency;
    } else if (past.idle_seconds != USAGE_UNKNOWN) {
        entry->frequency = usage_frequency(store, entry);
        entry->used_at = step_of(usage_now_ms(store) - MIN(past.idle_seconds, LONGEST_IDLE_SECONDS) * SECOND_MS);
    }
}

static void cap_idle_time(const store *store, entry *entry) {
    int64_t longest_seconds = usage_has_mark(entry) ? LONGEST_MARKED_SECONDS : LONGEST_IDLE_SECONDS;
    int64_t earliest_ms = usage_now_ms(store) - longest_seconds * SECOND_MS;
    if (used_ms(store, entry) >= earliest_ms) return;
    if (usage_has_mark(entry))
        write_mark(entry, read_mark(entry), earliest_ms / SECOND_MS);
    else
        entry->used_at = step_of(earliest_ms);
}

void usage_cap_idle_times(const store *store, usage_hand *hand, size_t bucket_count) {
    while (bucket_count && hand->index < store->occupancy.count) {
        const table *table = &store_occupied(store, hand->index)->table;
        if (hand->bucket >= table->buckets.count) {
            *hand = (usage_hand){hand->index + 1};
            continue;
        }
        for (size_t i = table_bucket_size(table, hand->bucket); i-- > 0;)
            cap_idle_time(store, table_bucket_item(table, hand->bucket, i));
        hand->bucket++;
        bucket_count--;
    }
    if (hand->index >= store->occupancy.count) *hand = (usage_hand){0};
}

int64_t usage_idle_ms(const store *store, const entry *entry) { return usage_now_ms(store) - used_ms(store, entry); }

static uint64_t recency_at(int64_t ms) { return (uint64_t)(ms / STEP_MS) << 16 & UINT64_MAX >> 8; }

/* Marks of the same second are in the order of their ticks, and then of their levels. */
uint64_t usage_recency(const store *store, const entry *entry) {
    enum { OLDEST = UINT16_MAX >> 2 };
    uint64_t recency = recency_at(used_ms(store, entry));
    if (!usage_has_mark(entry)) return recency | UINT16_MAX;
    density_mark mark = read_mark(entry);
    unsigned age = (uint16_t)(store->density.clock.tick - mark.last);
    return recency | (OLDEST - MIN(age, OLDEST)) << 2 | mark.level;
}

unsigned usage_frequency(const store *store, const entry *entry) {
    return decayed_frequency(store, entry, used_ms(store, entry), usage_now_ms(store));
}

static density_mark mark_from_time(const store *store, const entry *entry) {
    unsigned steps = MAX(usage_frequency(store, entry), FIRST_FREQUENCY) - FIRST_FREQUENCY;
    return (density_mark){density_tick_at(&store->density.clock, used_ms(store, entry)), MIN(steps, HIGHEST_LEVEL)};
}

density_mark usage_mark(const store *store, entry *entry) {
    if (usage_has_mark(entry)) return read_mark(entry);
    density_mark mark = mark_from_time(store, entry);
    write_mark(entry, mark,
               MAX(used_ms(store, entry) / SECOND_MS, usage_now_ms(store) / SECOND_MS - LONGEST_MARKED_SECONDS));
    return mark;
}

void usage_set_mark(entry *entry, density_mark mark) { write_mark(entry, mark, entry->used_at >> SECOND_SHIFT); }

void usage_begin_chunk(const store *store, batch *chunk) {
    const store_options *options = store->host.options;
    chunk->usage = (usage_reading){MAX(usage_now_ms(store), 1), store->density.clock.tick,
                                   options->exact_lru ? store->eviction.uses : 0, policy_is_density(options->policy),
                                   options->exact_lru};
}

void usage_send(const store *store, const entry *entry, batch *chunk) {
    const usage_reading *reading = &chunk->usage;
    key_usage usage = {.later_uses = reading->has_later_uses ? reading->sequence - use_link_of(entry)->sequence : 0};
    if (reading->has_ages) {
        density_mark mark = usage_has_mark(entry) ? read_mark(entry) : mark_from_time(store, entry);
        usage.idle_time = (uint32_t)(reading->ms / SECOND_MS - used_ms(store, entry) / SECOND_MS);
        usage.frequency = (uint8_t)mark.level;
        usage.age = (uint16_t)(reading->tick - mark.last);
    } else {
        usage.idle_time = (step_of(reading->ms) - step_of(used_ms(store, entry))) & STEP_MASK;
        usage.frequency = (uint8_t)stored_frequency(entry);
    }
    batch_append_usage(chunk, usage);
}

/* A sender without `lru-exact` numbers no uses, and then their recency stands in for the sequence. */
void usage_follow_sender(store *loading, const usage_reading *reading) {
    usage_clock *clock = &loading->density.usage_clock;
    int64_t now_ms = MAX(usage_now_ms(loading), clock->loaded_ms);
    if (reading->ms) {
        now_ms = clock->is_senders ? MAX(now_ms, reading->ms) : reading->ms;
        clock->is_senders = true;
        loading->density.clock.first_tick = loading->density.clock.tick = reading->tick;
        uint64_t sequence = reading->sequence ? reading->sequence : recency_at(reading->ms) | UINT16_MAX;
        loading->eviction.uses = MAX(loading->eviction.uses, sequence);
    }
    clock->loaded_ms = now_ms;
    clock->lead_ms = now_ms - loading->now->ms;
}

void usage_receive(const key_ref *put, batch_reader *chunk) {
    usage_reading reading = batch_usage_reading(chunk);
    key_usage usage = batch_next_usage(chunk);
    entry *entry = put->entry;
    if (reading.has_ages) {
        density_mark mark = {(uint16_t)(reading.tick - MIN(usage.age, HIGHEST_AGE)),
                             MIN(usage.frequency, HIGHEST_LEVEL)};
        write_mark(entry, mark, reading.ms / SECOND_MS - MIN(usage.idle_time, LONGEST_MARKED_SECONDS));
    } else {
        int64_t idle_ms = MIN((int64_t)usage.idle_time * STEP_MS, (int64_t)LONGEST_IDLE_SECONDS * SECOND_MS);
        entry->used_at = step_of(reading.ms - idle_ms);
        entry->frequency = usage.frequency;
    }
    if (put->keyspace->link_bytes)
        use_link_of(entry)->sequence =
            reading.has_later_uses ? reading.sequence - usage.later_uses : usage_recency(put->store, entry);
}

void usage_take_loaded(store *store, const struct store *loaded) {
    int64_t loaded_ms = loaded->density.usage_clock.loaded_ms;
    store->density.usage_clock.lead_ms = loaded_ms ? loaded_ms - store->now->ms : 0;
    store->eviction.uses = loaded->eviction.uses;
    density_take_loaded(store, &loaded->density.clock);
    use_order_begin(store);
}
