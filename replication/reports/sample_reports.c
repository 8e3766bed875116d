#include "replication/reports/sample_reports.h"

#include "common/clock.h"

enum {
    SEND_WITHIN_MS = 20,
    /* A report that is half full, or is wanted soon, goes this much earlier. */
    HASTE_MS = 17,
};

typedef struct pending_read {
    uint32_t database, kind, count, key_at, key_length;
    uint64_t traffic_bytes;
} pending_read;

static size_t pending_count(const sample_reports *reports) { return BUFFER_COUNT(&reports->rows, pending_read); }

static size_t pending_bytes(const sample_reports *reports) {
    return read_reports_cost_bytes(pending_count(reports), reports->keys.length);
}

static void begin_report(sample_reports *reports) {
    reports->rows.length = reports->keys.length = 0;
    reports->reads = reports->misses = 0;
    reports->due_ms = 0;
    reports->urgency = SEND_IN_TIME;
}

void sample_reports_stop(sample_reports *reports) {
    reports->threshold = 0;
    begin_report(reports);
    buffer_free(&reports->rows);
    buffer_free(&reports->keys);
}

static bool try_merge(sample_reports *reports, size_t index, const sampled_read *read) {
    if (index >= pending_count(reports)) return false;
    pending_read *row = &BUFFER_ITEMS(&reports->rows, pending_read)[index];
    if (row->database != (uint32_t)read->database || row->kind != read->kind || row->count > UINT32_MAX - read->count ||
        row->key_length != read->key.length ||
        (row->key_length && !slice_equals((slice){reports->keys.data + row->key_at, row->key_length}, read->key)))
        return false;
    row->count += read->count;
    row->traffic_bytes += read->traffic_bytes;
    return true;
}

void sample_reports_add(sample_reports *reports, const sampled_read *read, uint64_t hash) {
    if (!reports->threshold) return;
    uint16_t *slot = &reports->recent[(hash + read->kind) % SAMPLE_MEMORY_SLOTS];
    if (try_merge(reports, *slot, read)) return;
    if (read->key.length > SAMPLED_KEY_LIMIT_BYTES || pending_bytes(reports) >= SAMPLES_LIMIT_BYTES) {
        reports->dropped++;
        return;
    }
    *slot = (uint16_t)pending_count(reports);
    *BUFFER_PUSH(&reports->rows, pending_read) =
        (pending_read){(uint32_t)read->database,   read->kind,         read->count, (uint32_t)reports->keys.length,
                       (uint32_t)read->key.length, read->traffic_bytes};
    buffer_append(&reports->keys, read->key);
}

static void append_report(const sample_reports *reports, buffer *output) {
    buffer databases = {0}, lengths = {0}, kinds = {0}, counts = {0}, traffic = {0};
    for (size_t i = 0; i < pending_count(reports); i++) {
        const pending_read *row = &BUFFER_ITEMS(&reports->rows, pending_read)[i];
        *BUFFER_PUSH(&databases, uint32_t) = row->database;
        *BUFFER_PUSH(&lengths, uint32_t) = row->key_length;
        *BUFFER_PUSH(&kinds, uint32_t) = row->kind;
        *BUFFER_PUSH(&counts, uint32_t) = row->count;
        *BUFFER_PUSH(&traffic, uint64_t) = row->traffic_bytes;
    }
    Wire__ReadsReport keys = WIRE__READS_REPORT__INIT;
    Wire__SampleReport report = WIRE__SAMPLE_REPORT__INIT;
    keys.n_databases = keys.n_lengths = pending_count(reports);
    keys.databases = BUFFER_ITEMS(&databases, uint32_t);
    keys.lengths = BUFFER_ITEMS(&lengths, uint32_t);
    keys.keys = field_of_slice(buffer_slice(&reports->keys));
    report.keys = &keys;
    report.n_kinds = report.n_counts = report.n_traffic_bytes = pending_count(reports);
    report.kinds = BUFFER_ITEMS(&kinds, uint32_t);
    report.counts = BUFFER_ITEMS(&counts, uint32_t);
    report.traffic_bytes = BUFFER_ITEMS(&traffic, uint64_t);
    report.reads = reports->reads;
    report.misses = reports->misses;
    Wire__Up message = UP(SAMPLES, samples, &report);
    frame_append(output, &message.base);

    buffer_free(&databases);
    buffer_free(&lengths);
    buffer_free(&kinds);
    buffer_free(&counts);
    buffer_free(&traffic);
}

int64_t sample_reports_write(sample_reports *reports, read_reports *window, buffer *output, int64_t now_ms) {
    if (!reports->threshold || !(pending_count(reports) || reports->reads)) return NEVER;
    if (!reports->due_ms) reports->due_ms = now_ms + SEND_WITHIN_MS;
    bool is_early = reports->urgency == SEND_SOON || pending_bytes(reports) > SAMPLES_LIMIT_BYTES / 2;
    int64_t due_ms = reports->due_ms - (is_early ? HASTE_MS : 0);
    if (now_ms < due_ms && reports->urgency != SEND_NOW) return due_ms;
    if (window->sent_bytes - window->confirmed_bytes >= READS_LIMIT_BYTES) return NEVER;
    window->sent_bytes += pending_bytes(reports);
    append_report(reports, output);
    begin_report(reports);
    return NEVER;
}

uint64_t sample_reports_wanted_threshold(sample_reports *reports, int64_t bytes_per_second, int64_t now_ms) {
    double allowed_bytes = (double)bytes_per_second * (double)(now_ms - reports->owed_at_ms) / 1000;
    reports->owed_bytes = MAX(reports->owed_bytes - allowed_bytes, 0);
    reports->owed_at_ms = now_ms;
    return reports->owed_bytes < (double)bytes_per_second ? reports->threshold : 0;
}

size_t sample_report_cost_bytes(const Wire__SampleReport *report) {
    return read_reports_cost_bytes(report->n_kinds, report->keys->keys.len);
}

const char *sample_report_check(const Wire__SampleReport *report, int databases) {
    size_t count = report->n_kinds;
    if (!report->keys || report->keys->n_lengths != count || report->n_counts != count ||
        report->n_traffic_bytes != count)
        return "the columns of a report differ in length";
    if (report->misses > report->reads) return "a report has more misses than reads";
    for (size_t i = 0; i < count; i++)
        if (!report->counts[i]) return "a report counts no read of a key";
    return read_reports_check(report->keys, databases);
}

sampled_read sample_report_read(const Wire__SampleReport *report, size_t index, slice *keys) {
    slice key = slice_first(*keys, report->keys->lengths[index]);
    if (key.length) *keys = slice_after(*keys, key.length);
    return (sampled_read){(int)report->keys->databases[index], key, report->kinds[index], report->counts[index],
                          report->traffic_bytes[index]};
}
