/* LAPSE PATTERNS: what fills the cache, by patterns of key names.
 *
 * A background pass reads the size of every key, since any sample could miss the one that holds a tenth of the memory.
 * Finding a key's pattern costs more, so that is done for a sample, in which a key's chance grows with its size. There
 * is no pass while nothing changes. Hits, misses and evictions have a tree of their own, which outlives the passes. */
#pragma once

#include "server/insight/base.h"
#include "server/insight/pattern_tree.h"
#include "server/insight/read_keys.h"

enum { PATTERN_ROW_LIMIT = 100 };

typedef struct pattern_row {
    char name[PATTERN_LIMIT_BYTES + 1]; /* valid UTF-8 without control characters, and a NUL */
    uint64_t keys, bytes, hits, misses, evictions;
    double no_ttl_share;
    double never_read_share; /* -1 if none of its keys is in the sample of keys */
} pattern_row;

typedef struct pattern_pass {
    pattern_tree tree;
    int64_t began_ms; /* on the local clock */
    int database;
    uint64_t cursor;
    uint64_t seen_keys, sampled_keys, steps;

    /* The store as it was at the start. */
    size_t keys, bytes;
    uint64_t changes;
} pattern_pass;

typedef struct patterns {
    insight_host *host;
    pattern_pass running, finished;
    bool is_running;
    bool is_outdated; /* by something that the store's size and its count of changes do not show */
    int64_t ended_ms;
    pattern_tree activity;
    read_keys read;
} patterns;

void patterns_init(patterns *patterns, insight_host *host);

/* Forgets everything, and frees all memory. It can be used again. */
void patterns_clear(patterns *patterns);
void patterns_reset_statistics(patterns *patterns);

/* These four are as in insight.h. */
void patterns_note_key(patterns *patterns, const key_event *event);
void patterns_note_request(patterns *patterns, const key_event *event);
void patterns_note_flush(patterns *patterns, int database);
int64_t patterns_run(patterns *patterns, int64_t until_us);

/* Puts the largest patterns into an empty buffer of pattern_row, largest first. A viewer, which may be NULL, gets only
 * those of which it may read all keys. A replica has none. */
void patterns_list(patterns *patterns, const user *viewer, buffer *rows);

void patterns_command(patterns *patterns, call *call);

extern const metric patterns_metrics[];
