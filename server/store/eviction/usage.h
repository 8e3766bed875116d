/* The usage that each entry stores for eviction: when it was last used, and roughly how often. Every policy can read
 * what any other wrote, so a change of policy needs no pass over the keys. */
#pragma once

#include "server/store/store.h"

static inline int64_t usage_now_ms(const store *store) { return store->now->ms + store->density.usage_clock.lead_ms; }

/* Times of use are rounded to this. */
enum { USAGE_STEP_MS = 4 };

/* A new key starts above zero, so that it is not the first to be evicted. A level counts as one step from there. */
enum { FIRST_FREQUENCY = 5, HIGHEST_FREQUENCY = 255 };

static inline unsigned frequency_decayed(const store_options *options, unsigned frequency, int64_t from_ms,
                                         int64_t until_ms) {
    int64_t period_ms = options->lfu_decay_minutes * 60000;
    int64_t periods = period_ms ? until_ms / period_ms - from_ms / period_ms : 0;
    return periods < frequency ? frequency - (unsigned)periods : 0;
}

/* Whether a use counts. Each step up takes more uses than the one before, but up to FIRST_FREQUENCY every use does. */
static inline bool frequency_rises(const store_options *options, unsigned frequency, generator *generator) {
    enum { CHANCE_BITS = 24 };
    int64_t odds = ((int64_t)frequency - FIRST_FREQUENCY) * options->lfu_log_factor + 1;
    int64_t chance = (int64_t)(random_next_rough(generator) >> (64 - CHANCE_BITS));
    return chance * odds < 1 << CHANCE_BITS && frequency < HIGHEST_FREQUENCY;
}

/* For an entry that has just been inserted. */
void usage_begin(const key_ref *inserted);

/* For an entry that had no deadline and now has one. To `volatile-density` that is its insertion. */
void usage_note_first_deadline(const key_ref *key);

/* Counts one use of the entry. */
void usage_note(store *store, keyspace *keyspace, entry *entry);

/* A key's usage as RESTORE or an RDB file states it. */
enum { USAGE_UNKNOWN = -1 };
typedef struct past_usage {
    int64_t idle_seconds, frequency;
} past_usage;

/* For an entry that has just been put. An LFU policy takes only the frequency, and the others only the idle time. */
void usage_adopt(const store *store, entry *entry, past_usage past);

/* A snapshot carries usage in the form of the sender's policy, and the receiver stores it in that form. The sender
 * calls usage_begin_chunk before the records of a chunk, and usage_send once for each Put and Create. */
void usage_begin_chunk(const store *store, batch *chunk);
void usage_send(const store *store, const entry *entry, batch *chunk);

/* A store that is being loaded calls usage_follow_sender before each batch, and usage_receive after each Put and Create
 * of a batch that carries usage. */
void usage_follow_sender(store *loading, const usage_reading *reading);
void usage_receive(const key_ref *put, batch_reader *chunk);

/* For a store that has taken over the entries of `loaded`. The cluster clock may have been set since the last batch. */
void usage_take_loaded(store *store, const struct store *loaded);

/* Zeroed, it is at the start. */
typedef struct usage_hand {
    int index; /* among the occupied databases */
    size_t bucket;
} usage_hand;

/* Keeps the idle times in the next buckets from wrapping around. The hand has to go round within four days. */
void usage_cap_idle_times(const store *store, usage_hand *hand, size_t bucket_count);

/* The time since the last use. It stops at about 60 days, or at 20 for an entry with a mark. */
int64_t usage_idle_ms(const store *store, const entry *entry);

/* A number below 2^56, which is higher for a later use. */
uint64_t usage_recency(const store *store, const entry *entry);

/* A logarithmic count of uses, from 0 to 255, which falls by one for each `lfu-decay-time` of idleness. */
unsigned usage_frequency(const store *store, const entry *entry);

/* Whether the entry's usage is in the form of the density policies (see density_mark). */
bool usage_has_mark(const entry *entry);

/* Only under a density policy. An entry that has no mark is given one, from its time and frequency. */
density_mark usage_mark(const store *store, entry *entry);

/* Replaces the mark of an entry that has one. This does not count as a use. */
void usage_set_mark(entry *entry, density_mark mark);
