/* The dead keys that a replica has yet to report. Reports are hints, so past its bounds it drops them: the key is
 * reported again when it is next read. */
#pragma once

#include "proto/batch.h"

enum { REPORT_LIMIT_BYTES = 256 * KIB, REPORT_MEMORY_SLOTS = 1024 };

typedef struct reports {
    batch pending;
    uint64_t recent[REPORT_MEMORY_SLOTS]; /* hashes of what has been queued since it last forgot */
} reports;

static inline void reports_init(reports *reports, meter *meter) { batch_init(&reports->pending, meter); }

static inline void reports_free(reports *reports) { batch_free(&reports->pending); }

/* The deadline tells one life of a key from the next. It is NEVER for a report that is only passed on. */
void reports_add(reports *reports, int database, slice key, int64_t deadline_ms);

/* Lets keys be reported again, in case a report was lost on its way. */
static inline void reports_forget(reports *reports) { memset(reports->recent, 0, sizeof reports->recent); }

/* Appends a frame with all that is pending, if anything is, and returns the number of keys. */
size_t reports_write(reports *reports, buffer *output);

/* Returns NULL, or what is wrong with a report that has come. */
const char *reports_check(const Wire__ExpiredReport *report, int databases);
