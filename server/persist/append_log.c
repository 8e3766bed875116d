/* Writes and syncs the append-only log as `appendfsync` says, and reports how much of it is safely on disk. */
#include <stdio.h>

#include "server/persist/parts.h"

enum {
    /* Unless replies wait for it, the log is written no more often than this, to spare the threads. */
    LOG_WRITE_EVERY_MS = 4,
    LOG_SYNC_EVERY_MS = 1000,
};

static void give_up_log(persist *persist) {
    if (writer_has_failed(persist->log)) {
        buffer problem = {0};
        disk_describe_failure(&persist->log->file, &problem);
        snprintf(persist->log_problem, sizeof persist->log_problem, "%s", buffer_text(&problem));
        log_write(logger_of(persist), LOG_WARNING, "The log has to be written anew: %s", buffer_text(&problem));
        buffer_free(&problem);
    }
    persist->of[LOG_FILE].is_wanted = true;
    persist_close_writer(persist, &persist->log);
}

static int64_t sync_due_ms(const persist *persist) {
    const writer *log = persist->log;
    if (log->is_synced && !log->whole_bytes) return NEVER;
    if (persist->is_stopping || persist->host.options->sync == SYNC_ALWAYS) return 0;
    return persist->host.options->sync == SYNC_EVERY_SECOND ? persist->log_synced_ms + LOG_SYNC_EVERY_MS : NEVER;
}

static int64_t write_due_ms(const persist *persist) {
    if (!persist->log->whole_bytes) return NEVER;
    return persist->log->transport.congested ? 0 : persist->log_written_ms + LOG_WRITE_EVERY_MS;
}

int64_t append_log_advance(persist *persist) {
    writer *log = persist->log;
    if (writer_has_failed(log) || !log->sender) {
        give_up_log(persist);
        return 0;
    }
    int64_t next_ms = writer_gather(log);
    if (log->is_busy) return next_ms;
    int64_t due_ms = MIN(sync_due_ms(persist), write_due_ms(persist));
    if (due_ms > now_ms(persist)) return MIN(next_ms, due_ms);

    bool syncs = sync_due_ms(persist) <= now_ms(persist);
    persist->log_written_ms = now_ms(persist);
    if (syncs) persist->log_synced_ms = now_ms(persist);
    writer_submit(log, syncs ? DISK_SYNC : 0);
    return 0;
}

bool persist_holds_replies(const persist *persist) {
    return persist->host.options->keeps_log && persist->host.options->sync == SYNC_ALWAYS;
}

/* While a rewritten log is being renamed into place, records that only the old log has may be lost at any moment, so
 * they do not count as synced. */
uint64_t persist_synced_offset(const persist *persist) {
    if (!persist->log) return 0;
    bool is_being_replaced = rewrite_is_of(persist, LOG_FILE) && persist->rewrite.stage == REWRITE_RENAMING;
    return MIN(persist->log->synced_offset, is_being_replaced ? persist->rewrite.writer->job.offset : UINT64_MAX);
}

/* A log loses its sender when the data is replaced, and its offset is then one of another history. */
uint64_t persist_logged_end(const persist *persist) {
    return persist->log && persist->log->sender ? persist_synced_offset(persist) + 1 : 0;
}
