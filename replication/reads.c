#include "replication/reads.h"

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

static size_t pending_count(const reads *reads) { return BUFFER_COUNT(&reads->lengths, uint32_t); }

static size_t pending_bytes(const reads *reads) { return reads_cost_bytes(pending_count(reads), reads->keys.length); }

static void keep_first(reads *reads, size_t count, size_t key_bytes) {
    reads->databases.length = reads->lengths.length = count * sizeof(uint32_t);
    reads->keys.length = key_bytes;
    reads->salt = random_next(&reads->generator);
}

static void begin_report(reads *reads) {
    keep_first(reads, 0, 0);
    reads->odds_mask = 0;
    reads->due_ms = NEVER;
}

static void drop_pending(reads *reads) {
    reads->counters->dropped += pending_count(reads);
    begin_report(reads);
    buffer_free(&reads->databases);
    buffer_free(&reads->lengths);
    buffer_free(&reads->keys);
}

void reads_init(reads *reads, read_counters *counters, meter *meter) {
    *reads =
        (struct reads){.counters = counters, .databases.meter = meter, .lengths.meter = meter, .keys.meter = meter};
    begin_report(reads);
}

void reads_stop(reads *reads) {
    reads_steer(reads, (reads_wanted){0}, 0);
    reads->sent_bytes = 0;
}

static void size_room(reads *reads) {
    double least_bytes = reads->wanted.bytes_per_second / 1000.0 * OVER_BUDGET_EVERY_MS;
    reads->room_bytes = (size_t)MIN(MAX(reads->credit_bytes, least_bytes), READS_LIMIT_BYTES);
}

void reads_steer(reads *reads, reads_wanted wanted, uint64_t confirmed_bytes) {
    if (!wanted.bytes_per_second) drop_pending(reads);
    if (!reads->wanted.bytes_per_second) reads->credit_bytes = wanted.bytes_per_second;
    reads->wanted = wanted;
    reads->confirmed_bytes = MIN(confirmed_bytes, reads->sent_bytes);
    size_room(reads);
}

static void drop_half(reads *reads) {
    uint32_t *databases = BUFFER_ITEMS(&reads->databases, uint32_t), *lengths = BUFFER_ITEMS(&reads->lengths, uint32_t);
    size_t count = pending_count(reads), kept = 0, kept_bytes = 0;
    for (size_t i = 0, offset = 0; i < count; offset += lengths[i++]) {
        if (random_next(&reads->generator) & 1) continue;
        memmove(reads->keys.data + kept_bytes, reads->keys.data + offset, lengths[i]);
        kept_bytes += lengths[i];
        databases[kept] = databases[i];
        lengths[kept++] = lengths[i];
    }
    keep_first(reads, kept, kept_bytes);
    reads->counters->dropped += count - kept;
    reads->odds_mask = reads->odds_mask << 1 | 1;
}

static bool is_repeat(reads *reads, int database, uint64_t hash) {
    uint64_t mark = (hash + (uint64_t)database) ^ reads->salt, *slot = &reads->recent[mark % READ_MEMORY_SLOTS];
    bool is_pending = *slot == mark;
    *slot = mark;
    return is_pending;
}

void reads_add(reads *reads, int database, slice key, uint64_t hash) {
    if (!reads->wanted.bytes_per_second) return;
    if (random_next(&reads->generator) & reads->odds_mask || key.length > READ_KEY_LIMIT_BYTES) {
        reads->counters->dropped++;
        return;
    }
    if (!reads->wanted.with_repeats && is_repeat(reads, database, hash)) return;
    *BUFFER_PUSH(&reads->databases, uint32_t) = (uint32_t)database;
    *BUFFER_PUSH(&reads->lengths, uint32_t) = (uint32_t)key.length;
    buffer_append(&reads->keys, key);
    while (pending_bytes(reads) > reads->room_bytes && pending_count(reads) > FEWEST_KEYS) drop_half(reads);
}

static void append_report(reads *reads, buffer *output) {
    Wire__ReadsReport report = WIRE__READS_REPORT__INIT;
    report.n_databases = report.n_lengths = pending_count(reads);
    report.databases = BUFFER_ITEMS(&reads->databases, uint32_t);
    report.lengths = BUFFER_ITEMS(&reads->lengths, uint32_t);
    report.keys = field_of_slice(buffer_slice(&reads->keys));
    reads->credit_bytes -= (double)(pending_bytes(reads) + (output->length ? 0 : LONE_REPORT_COST_BYTES));
    reads->sent_bytes += pending_bytes(reads);
    reads->counters->sent += pending_count(reads);

    Wire__Up message = UP(READS, reads, &report);
    frame_append(output, &message.base);
    begin_report(reads);
}

static int64_t write_if_due(reads *reads, buffer *output, int64_t now_ms, double bytes_per_ms) {
    if (!pending_count(reads) || reads->sent_bytes - reads->confirmed_bytes >= READS_LIMIT_BYTES) return NEVER;
    reads->due_ms = MIN(reads->due_ms, now_ms + SEND_WITHIN_MS);
    if (reads->credit_bytes < 0) return now_ms + 1 + (int64_t)(-reads->credit_bytes / bytes_per_ms);
    if (!output->length && now_ms < reads->due_ms) return reads->due_ms;
    append_report(reads, output);
    return NEVER;
}

int64_t reads_write(reads *reads, buffer *output, int64_t now_ms) {
    if (!reads->wanted.bytes_per_second) return NEVER;
    double bytes_per_ms = reads->wanted.bytes_per_second / 1000.0;
    double saved_bytes = reads->credit_bytes + bytes_per_ms * (double)(now_ms - reads->credited_ms);
    reads->credit_bytes = MIN(saved_bytes, MIN(1000 * bytes_per_ms, 2 * READS_LIMIT_BYTES));
    reads->credited_ms = now_ms;

    int64_t next_ms = write_if_due(reads, output, now_ms, bytes_per_ms);
    size_room(reads);
    return next_ms;
}

const char *reads_check(const Wire__ReadsReport *report, int databases) {
    if (report->n_databases != report->n_lengths) return "a report has more or fewer databases than keys";
    uint64_t key_bytes = 0;
    for (size_t i = 0; i < report->n_lengths; i++) {
        if (report->databases[i] >= (uint32_t)databases) return "a report names a database that does not exist";
        key_bytes += report->lengths[i];
    }
    return key_bytes == report->keys.len ? NULL : "the lengths in a report do not add up to its keys";
}
