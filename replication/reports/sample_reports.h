/* The samples of its reads that a replica has yet to report, so that its primary can explain the whole group's cache.
 * Unlike read_reports.h, they are sent under every policy, and have misses and counts.
 *
 * They share the window of the reads reports, so a slow link never queues many in front of an acknowledgement. What
 * does not fit meanwhile is dropped, and counted.
 *
 * A primary whose replicas have overdrawn its budget asks for no samples until that is made up for. A pause leaves out
 * the totals too, so the shares of misses stay about right, where dropping only keys would flatten their curve. */
#pragma once

#include "replication/reports/read_reports.h"

enum { SAMPLES_LIMIT_BYTES = 32 * KIB, SAMPLED_KEY_LIMIT_BYTES = 4 * KIB, SAMPLE_MEMORY_SLOTS = 512 };

/* The bits of a read's `kind`. */
enum { READ_MISSED = 1, READ_FROM_REQUESTS = 2 /* else it is from the sample of keys */ };

typedef struct sampled_read {
    int database;
    slice key;
    unsigned kind;
    uint32_t count;
    uint64_t traffic_bytes;
} sampled_read;

typedef enum report_urgency { SEND_IN_TIME, SEND_SOON, SEND_NOW } report_urgency;

typedef struct sample_reports {
    /* Of the sample of keys. A primary sets it, and heartbeats pass it down. While it is 0, nothing is reported. */
    uint64_t threshold;

    /* Takes a report, which has been checked, from a replica below this node. It may be NULL. */
    void (*take)(void *context, const Wire__SampleReport *report);
    void *context;

    buffer rows, keys;
    uint16_t recent[SAMPLE_MEMORY_SLOTS]; /* by hash, the row that may be of the same key */
    uint64_t reads, misses;               /* all since the last report, sampled or not */
    int64_t due_ms;                       /* 0 while nothing is pending */
    report_urgency urgency;               /* of what is pending */
    uint64_t dropped;

    /* What the reports from below have cost, less what the budget had allowed by that time. */
    double owed_bytes;
    int64_t owed_at_ms;
} sample_reports;

/* When the link ends or a pause begins: drops what is pending, frees its memory, and takes no more until a heartbeat
 * asks. */
void sample_reports_stop(sample_reports *reports);

/* Any hash of the key will do. */
void sample_reports_add(sample_reports *reports, const sampled_read *read, uint64_t hash);

/* Appends a frame with what is pending, if that is due and the window has room. Returns when to call again. */
int64_t sample_reports_write(sample_reports *reports, read_reports *window, buffer *output, int64_t now_ms);

/* The threshold for a heartbeat, which is 0 during a pause. */
uint64_t sample_reports_wanted_threshold(sample_reports *reports, int64_t bytes_per_second, int64_t now_ms);

/* What a report counts for in the window. In the budget it counts for its frame too, since it may have no keys. */
enum { SAMPLE_FRAME_BYTES = 64 };
size_t sample_report_cost_bytes(const Wire__SampleReport *report);

/* Returns NULL, or what is wrong with a report that has come. */
const char *sample_report_check(const Wire__SampleReport *report, int databases);

/* The read at an index of a checked report. `keys` begins as the report's keys, and this takes the first off. */
sampled_read sample_report_read(const Wire__SampleReport *report, size_t index, slice *keys);
