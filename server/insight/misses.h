/* LAPSE MISSES: the share of reads that would miss with more or less memory.
 *
 * A few hot keys can make most of the reads, and whether they are in the sample is chance. So the sample is not asked
 * for a ratio. It says only how many more or fewer misses each size has than the real cache had on the same keys. That
 * is scaled up, added to the real misses of all keys, and divided by the real reads of all keys. A hot key that always
 * hits, or always misses, then adds no error. */
#pragma once

#include "server/insight/miniature.h"

enum { MISS_CURVE_POINTS = MINIATURE_SIZES, MISS_PERIODS = 12 };

typedef struct miss_totals {
    uint64_t reads, misses;
    double excess_misses[MINIATURE_SIZES];
} miss_totals;

typedef struct misses {
    insight_host *host;
    miniature miniature;
    int64_t maxmemory_bytes; /* the option, for which the totals hold */

    /* A command writes a key once for each member, and uses it only once. So the latest write waits for the next event
     * or the end of the turn, and a further write of the same command replaces it. It has no name and no entry. */
    key_event pending_write;  /* its count is 0 if there is none */
    uint64_t pending_command; /* the dispatcher's count at that write */

    double excess_misses[MINIATURE_SIZES];
    miss_totals period_starts[MISS_PERIODS];               /* oldest first */
    int64_t period_end_ms, next_tick_ms, next_widening_ms; /* by the local clock */

    /* The simulation may work up to this total. Time and requests raise it. */
    uint64_t work_limit, credited_requests;
    int64_t credited_ms;
} misses;

typedef struct miss_point {
    size_t bytes;
    double share;
    bool is_present_size;
} miss_point;

/* The metrics' module is the misses. */
extern const metric misses_metrics[];

void misses_init(misses *misses, insight_host *host);
void misses_free(misses *misses);

/* Forgets everything. */
void misses_restart(misses *misses);

/* For CONFIG RESETSTAT, which also zeroes the counts of reads. The simulated caches keep their keys. */
void misses_reset_statistics(misses *misses);

void misses_note_key(misses *misses, const key_event *event);
void misses_note_flush(misses *misses, int database);

/* To be called in every turn of a primary. */
void misses_run(misses *misses);

/* The reads that the curve covers. */
uint64_t misses_covered_reads(const misses *misses);

/* Fills in all points, smallest first, and returns their number. If no read is covered, as on a replica, it returns 0
 * and the shares are 0. */
size_t misses_curve(const misses *misses, miss_point points[static MISS_CURVE_POINTS]);

void misses_reply(const misses *misses, call *call);
