/* The dead keys that a replica has yet to report. Reports are hints, so past its bounds it drops them: the key is
 * reported again when it is next read. */
#pragma once

#include "proto/batch.h"

enum { REPORT_LIMIT_BYTES = 256 * KIB, REPORT_MEMORY_SLOTS = 1024 };

typedef struct expired_reports {
    batch pending;
    uint64_t recent[REPORT_MEMORY_SLOTS]; /* hashes of what has been queued since it last forgot */
} expired_reports;

static inline void expired_reports_init(expired_reports *expired_reports, meter *meter) {
    batch_init(&expired_reports->pending, meter);
}

static inline void expired_reports_free(expired_reports *expired_reports) { batch_free(&expired_reports->pending); }

/* The deadline tells one life of a key from the next. It is NEVER for a report that is only passed on. */
void expired_reports_add(expired_reports *expired_reports, int database, slice key, int64_t deadline_ms);

/* Lets keys be reported again, in case a report was lost on its way. */
static inline void expired_reports_forget(expired_reports *expired_reports) {
    memset(expired_reports->recent, 0, sizeof expired_reports->recent);
}

/* Appends a frame with all that is pending, if anything is, and returns the number of keys. */
size_t expired_reports_write(expired_reports *expired_reports, buffer *output);

/* Returns NULL, or what is wrong with a report that has come. */
const char *expired_reports_check(const Wire__ExpiredReport *report, int databases);
