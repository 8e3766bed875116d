#include "replication/reports/read_reports.h"

#include "common/clock.h"

enum {
    SEND_WITHIN_MS = 2,
    /* Over its budget, a link sends a report about this often. */
    OVER_BUDGET_EVERY_MS = 10,
    /* So many keys always have room, or a small budget would pass over the long ones. */
    FEWEST_KEYS = 8,
    /* A report that goes alone costs the primary a system call. */
    LONE_REPORT_COST_BYTES = KIB,
};

static size_t pending_count(const read_reports *read_reports) { return BUFFER_COUNT(&read_reports->lengths, uint32_t); }

static size_t pending_bytes(const read_reports *read_reports) {
    return read_reports_cost_bytes(pending_count(read_reports), read_reports->keys.length);
}

static void keep_first(read_reports *read_reports, size_t count, size_t key_bytes) {
    read_reports->databases.length = read_reports->lengths.length = count * sizeof(uint32_t);
    read_reports->keys.length = key_bytes;
    read_reports->salt = random_next(&read_reports->generator);
}

static void begin_report(read_reports *read_reports) {
    keep_first(read_reports, 0, 0);
    read_reports->odds_mask = 0;
    read_reports->due_ms = NEVER;
}

static void drop_pending(read_reports *read_reports) {
    read_reports->counters->dropped += pending_count(read_reports);
    begin_report(read_reports);
    buffer_free(&read_reports->databases);
    buffer_free(&read_reports->lengths);
    buffer_free(&read_reports->keys);
}

void read_reports_init(read_reports *read_reports, read_counters *counters, meter *meter) {
    *read_reports = (struct read_reports){
        .counters = counters, .databases.meter = meter, .lengths.meter = meter, .keys.meter = meter};
    begin_report(read_reports);
}

void read_reports_stop(read_reports *read_reports) {
    read_reports_steer(read_reports, (reads_wanted){0}, 0);
    read_reports->sent_bytes = 0;
}

static void size_room(read_reports *read_reports) {
    double least_bytes = read_reports->wanted.bytes_per_second / 1000.0 * OVER_BUDGET_EVERY_MS;
    read_reports->room_bytes = (size_t)MIN(MAX(read_reports->credit_bytes, least_bytes), READS_LIMIT_BYTES);
}

void read_reports_steer(read_reports *read_reports, reads_wanted wanted, uint64_t confirmed_bytes) {
    if (!wanted.bytes_per_second) drop_pending(read_reports);
    if (!read_reports->wanted.bytes_per_second) read_reports->credit_bytes = wanted.bytes_per_second;
    read_reports->wanted = wanted;
    read_reports->confirmed_bytes = MIN(confirmed_bytes, read_reports->sent_bytes);
    size_room(read_reports);
}

static void drop_half(read_reports *read_reports) {
    uint32_t *databases = BUFFER_ITEMS(&read_reports->databases, uint32_t),
             *lengths = BUFFER_ITEMS(&read_reports->lengths, uint32_t);
    size_t count = pending_count(read_reports), kept = 0, kept_bytes = 0;
    for (size_t i = 0, offset = 0; i < count; offset += lengths[i++]) {
        if (random_next(&read_reports->generator) & 1) continue;
        memmove(read_reports->keys.data + kept_bytes, read_reports->keys.data + offset, lengths[i]);
        kept_bytes += lengths[i];
        databases[kept] = databases[i];
        lengths[kept++] = lengths[i];
    }
    keep_first(read_reports, kept, kept_bytes);
    read_reports->counters->dropped += count - kept;
    read_reports->odds_mask = read_reports->odds_mask << 1 | 1;
}

static bool is_repeat(read_reports *read_reports, int database, uint64_t hash) {
    uint64_t mark = (hash + (uint64_t)database) ^ read_reports->salt,
             *slot = &read_reports->recent[mark % READ_MEMORY_SLOTS];
    bool is_pending = *slot == mark;
    *slot = mark;
    return is_pending;
}

void read_reports_add(read_reports *read_reports, int database, slice key, uint64_t hash) {
    if (!read_reports->wanted.bytes_per_second) return;
    if (random_next(&read_reports->generator) & read_reports->odds_mask || key.length > READ_KEY_LIMIT_BYTES) {
        read_reports->counters->dropped++;
        return;
    }
    if (!read_reports->wanted.with_repeats && is_repeat(read_reports, database, hash)) return;
    *BUFFER_PUSH(&read_reports->databases, uint32_t) = (uint32_t)database;
    *BUFFER_PUSH(&read_reports->lengths, uint32_t) = (uint32_t)key.length;
    buffer_append(&read_reports->keys, key);
    while (pending_bytes(read_reports) > read_reports->room_bytes && pending_count(read_reports) > FEWEST_KEYS)
        drop_half(read_reports);
}

static void append_report(read_reports *read_reports, buffer *output) {
    Wire__ReadsReport report = WIRE__READS_REPORT__INIT;
    report.n_databases = report.n_lengths = pending_count(read_reports);
    report.databases = BUFFER_ITEMS(&read_reports->databases, uint32_t);
    report.lengths = BUFFER_ITEMS(&read_reports->lengths, uint32_t);
    report.keys = field_of_slice(buffer_slice(&read_reports->keys));
    read_reports->credit_bytes -= (double)(pending_bytes(read_reports) + (output->length ? 0 : LONE_REPORT_COST_BYTES));
    read_reports->sent_bytes += pending_bytes(read_reports);
    read_reports->counters->sent += pending_count(read_reports);

    Wire__Up message = UP(READS, reads, &report);
    frame_append(output, &message.base);
    begin_report(read_reports);
}

static int64_t write_if_due(read_reports *read_reports, buffer *output, int64_t now_ms, double bytes_per_ms) {
    if (!pending_count(read_reports) || read_reports->sent_bytes - read_reports->confirmed_bytes >= READS_LIMIT_BYTES)
        return NEVER;
    read_reports->due_ms = MIN(read_reports->due_ms, now_ms + SEND_WITHIN_MS);
    if (read_reports->credit_bytes < 0) return now_ms + 1 + (int64_t)(-read_reports->credit_bytes / bytes_per_ms);
    if (!output->length && now_ms < read_reports->due_ms) return read_reports->due_ms;
    append_report(read_reports, output);
    return NEVER;
}

int64_t read_reports_write(read_reports *read_reports, buffer *output, int64_t now_ms) {
    if (!read_reports->wanted.bytes_per_second) return NEVER;
    double bytes_per_ms = read_reports->wanted.bytes_per_second / 1000.0;
    double saved_bytes = read_reports->credit_bytes + bytes_per_ms * (double)(now_ms - read_reports->credited_ms);
    read_reports->credit_bytes = MIN(saved_bytes, MIN(1000 * bytes_per_ms, 2 * READS_LIMIT_BYTES));
    read_reports->credited_ms = now_ms;

    int64_t next_ms = write_if_due(read_reports, output, now_ms, bytes_per_ms);
    size_room(read_reports);
    return next_ms;
}

const char *read_reports_check(const Wire__ReadsReport *report, int databases) {
    if (report->n_databases != report->n_lengths) return "a report has more or fewer databases than keys";
    uint64_t key_bytes = 0;
    for (size_t i = 0; i < report->n_lengths; i++) {
        if (report->databases[i] >= (uint32_t)databases) return "a report names a database that does not exist";
        key_bytes += report->lengths[i];
    }
    return key_bytes == report->keys.len ? NULL : "the lengths in a report do not add up to its keys";
}
