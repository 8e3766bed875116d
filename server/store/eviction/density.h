/* `allkeys-density` and `volatile-density` evict the key with the fewest expected hits per byte and unit of time. The
 * top of density.c explains ticks, levels and ghosts. */
#pragma once

#include "common/basics.h"

struct entry;
struct key_ref;
struct keyspace;
struct store;

enum { TICKS_PER_TURNOVER = 64, HIGHEST_LEVEL = 3, RETURNING_LEVEL = 2, DENSITY_SAMPLE_KEYS = 16 };

/* Ticks have 16 bits. The eviction hand caps each age that it sees at this, and insertions move the hand past all
 * evictable keys before an age can double and wrap around. */
enum { HIGHEST_AGE = 32768 };

/* A key's *mark* is what this policy knows of it. usage.c packs it into the entry. */
typedef struct density_mark {
    uint16_t last; /* the tick of its last use */
    unsigned level;
} density_mark;

/* The marks are relative to this, so a store that takes over another's entries takes its clock too. */
typedef struct density_clock {
    uint16_t tick;
    size_t insertions; /* in this tick */

    /* Keys last used under another policy have a time but no tick. These are the tick at which this policy took over,
     * and the times of a sample of those keys. Each later time here puts such a key one tick before `first_tick`.
     */
    uint16_t first_tick;
    int64_t sampled_ms[TICKS_PER_TURNOVER];
    size_t sampled_count;
} density_clock;

/* The clock for times of use. It runs with the cluster clock, but loading a snapshot sets it to the sender's. So keys
 * keep their LRU order however long they take to arrive, and the time that a file lies on disk does not count as idle
 * time. */
typedef struct usage_clock {
    int64_t lead_ms;   /* over the cluster clock */
    int64_t loaded_ms; /* while loading: its time at the latest batch, or 0 */
    bool is_senders;   /* while loading: then the tick of `density_clock` is the sender's too */
} usage_clock;

typedef struct density {
    usage_clock usage_clock;
    bool is_on;
    density_clock clock;

    unsigned sweep_insertions; /* since the last step of the sweep against wrap-around */
    int swept_index;           /* among the occupied databases */
    size_t buckets_to_sweep;   /* before it goes on to the next database */

    uint8_t *ghosts; /* fingerprints of evicted keys */
    size_t ghost_count;
    size_t reserved_bytes; /* to be kept free below the limit, for the next array of ghosts */
} density;

/* To be called when the policy may have changed. */
void density_restart(struct store *store);

/* To be called when the store has taken over the entries of one that was loaded. */
void density_take_loaded(struct store *store, const density_clock *loaded);

/* Frees ghosts that are of no more use, and brings `reserved_bytes` up to date. */
void density_trim(struct store *store);

void density_free(struct store *store);

/* Counts the insertion of the key, if the policy may evict it, and returns its first mark. */
density_mark density_insert(const struct key_ref *inserted);

static inline density_mark density_use(const density_clock *clock, density_mark mark) {
    return (density_mark){clock->tick, mark.level + (mark.last != clock->tick && mark.level < HIGHEST_LEVEL)};
}

/* Counts an insertion into a cache that holds this many evictable keys. */
static inline void density_count_insertion(density_clock *clock, size_t keys) {
    if (++clock->insertions < keys / TICKS_PER_TURNOVER) return;
    clock->insertions = 0;
    clock->tick++;
}

/* The lowest goes first. */
static inline double density_rank(unsigned level, unsigned age, size_t bytes) {
    return (level + 1) * (level + 1) / ((age + 1) * (double)bytes);
}

/* Whether an array of ghosts still suits this many keys. If not, an empty one with a byte for each takes its place. */
static inline bool density_ghosts_suit(size_t ghost_count, size_t keys) {
    return keys <= 2 * ghost_count && 2 * keys >= ghost_count;
}

/* The tick that stands for a use before the policy took over. */
uint16_t density_tick_at(const density_clock *clock, int64_t used_ms);

/* Chooses a key, which the caller must evict, and leaves its ghost. The reference has no entry if none may go. */
struct key_ref density_take_victim(struct store *store);

/* The density_rank of an entry. */
double density_rank_of(const struct store *store, const struct keyspace *keyspace, struct entry *entry);
