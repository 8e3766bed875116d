#include "replication/reports/expired_reports.h"

#include <xxhash.h>

#include "proto/frame.h"

void expired_reports_add(expired_reports *expired_reports, int database, slice key, int64_t deadline_ms) {
    if (batch_bytes(&expired_reports->pending) + key.length > REPORT_LIMIT_BYTES) return;
    if (deadline_ms != NEVER) {
        uint64_t hash = XXH3_64bits_withSeed(key.data, key.length, (uint64_t)deadline_ms ^ (uint64_t)database << 48);
        uint64_t *slot = &expired_reports->recent[hash % REPORT_MEMORY_SLOTS];
        if (*slot == hash) return;
        *slot = hash;
    }
    batch_append(&expired_reports->pending, &(record){RECORD_NOTICE, .database = database, .key = key});
}

size_t expired_reports_write(expired_reports *expired_reports, buffer *output) {
    if (batch_is_empty(&expired_reports->pending)) return 0;
    buffer databases = {0}, keys = {0};
    batch_reader reader = batch_read(&expired_reports->pending);
    for (record dead; batch_next(&reader, &dead);) {
        *BUFFER_PUSH(&databases, uint32_t) = (uint32_t)dead.database;
        *BUFFER_PUSH(&keys, ProtobufCBinaryData) = field_of_slice(dead.key);
    }
    Wire__ExpiredReport report = WIRE__EXPIRED_REPORT__INIT;
    report.n_databases = report.n_keys = BUFFER_COUNT(&databases, uint32_t);
    report.databases = BUFFER_ITEMS(&databases, uint32_t);
    report.keys = BUFFER_ITEMS(&keys, ProtobufCBinaryData);
    Wire__Up message = UP(EXPIRED, expired, &report);
    frame_append(output, &message.base);

    buffer_free(&databases);
    buffer_free(&keys);
    batch_clear(&expired_reports->pending);
    return report.n_keys;
}

const char *expired_reports_check(const Wire__ExpiredReport *report, int databases) {
    if (report->n_databases != report->n_keys) return "a report has more or fewer databases than keys";
    for (size_t i = 0; i < report->n_keys; i++)
        if (report->databases[i] >= (uint32_t)databases) return "a report names a database that does not exist";
    return NULL;
}
