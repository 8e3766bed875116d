/* The reads that a replica has yet to report, so that its primary's eviction policy sees them.
 *
 * They go up with the next acknowledgement, or soon on their own. Two things can hold them back: the link's budget,
 * and a window on what the primary has yet to confirm, without which a slow link would queue megabytes of reports
 * in front of an acknowledgement. What is pending is always an even sample of the reads since the last report: when it
 * outgrows its room, a random half of it is dropped, and so is half of whatever comes after. */
#pragma once

#include "common/random.h"
#include "proto/frame.h"

enum {
    READS_LIMIT_BYTES = 128 * KIB, /* of a report, and of the window */
    READS_CONFIRMED_EVERY_BYTES = READS_LIMIT_BYTES / 4,
    READ_KEY_LIMIT_BYTES = 64 * KIB,
    READ_MEMORY_SLOTS = 2048,
};

/* What a node asks of a link, or of all of its links together. */
typedef struct reads_wanted {
    uint32_t bytes_per_second; /* 0 for no reports */
    bool with_repeats;
} reads_wanted;

typedef struct read_counters {
    uint64_t sent, dropped, received;
} read_counters;

typedef struct read_reports {
    reads_wanted wanted;
    read_counters *counters;
    generator generator;

    buffer databases, lengths, keys; /* the columns of the report */
    size_t room_bytes;
    uint64_t odds_mask; /* a read is taken if these bits of a random number are all 0 */
    int64_t due_ms;

    /* Salted hashes of pending keys. A new salt forgets them all. */
    uint64_t salt, recent[READ_MEMORY_SLOTS];

    double credit_bytes; /* a report may overdraw it, and the next then waits */
    int64_t credited_ms;
    uint64_t sent_bytes, confirmed_bytes; /* on this link */
} read_reports;

/* What keys count for, in the budget and the window. Even the shortest costs the primary a lookup. */
static inline size_t read_reports_cost_bytes(size_t count, size_t key_bytes) { return 8 * count + key_bytes; }

void read_reports_init(read_reports *read_reports, read_counters *counters, meter *meter);

/* The link has ended: drops what is pending, frees its memory, and takes no more until reads are wanted again. */
void read_reports_stop(read_reports *read_reports);

/* Takes what a heartbeat says. */
void read_reports_steer(read_reports *read_reports, reads_wanted wanted, uint64_t confirmed_bytes);

/* Any hash of the key will do. */
void read_reports_add(read_reports *read_reports, int database, slice key, uint64_t hash);

/* Appends a frame with what is pending, if that is allowed, and either due or able to go with the output that is
 * already there. Returns when to call again, if nothing else happens. */
int64_t read_reports_write(read_reports *read_reports, buffer *output, int64_t now_ms);

/* Returns NULL, or what is wrong with a report that has come. */
const char *read_reports_check(const Wire__ReadsReport *report, int databases);
