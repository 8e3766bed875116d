#include "replication/lag/lag_limit.h"

static uint64_t excused_bytes(const sender *sender) {
    uint64_t first_unsent = MAX(sender->excused.start, sender->sent_offset);
    return sender->excused.end - MIN(sender->excused.end, first_unsent);
}

void lag_limit_end_group(sender *sender) {
    uint64_t end = repl_stream_offset(sender->stream);
    if (end - sender->group_start >= excused_bytes(sender)) {
        sender->excused.start = sender->group_start;
        sender->excused.end = end;
    }
    sender->group_start = end;
}

/* As in Redis, it is no lower than the backlog's size, so that a replica that resumes is not dropped for that. */
static size_t hard_limit_bytes(const repl_stream *stream) {
    size_t hard_bytes = stream->replica_limit.hard_bytes;
    return hard_bytes ? MAX(hard_bytes, (size_t)stream->host.options->backlog_bytes) : SIZE_MAX;
}

static size_t soft_limit_bytes(const repl_stream *stream) {
    return stream->replica_limit.soft_bytes ? stream->replica_limit.soft_bytes : SIZE_MAX;
}

size_t lag_limit_bytes(const sender *sender) {
    const repl_stream *stream = sender->stream;
    return MIN(stream->lag_limit_bytes, MIN(hard_limit_bytes(stream), soft_limit_bytes(stream)));
}

static bool is_over_output_limit(sender *sender) {
    const repl_stream *stream = sender->stream;
    size_t record_bytes = repl_stream_offset(stream) - sender->sent_offset;
    int64_t now_ms = stream->host.clock->local_ms, *since_ms = &sender->over_soft_limit_since_ms;
    *since_ms = record_bytes >= soft_limit_bytes(stream) ? MIN(*since_ms, now_ms) : NEVER;
    return record_bytes >= hard_limit_bytes(stream) ||
           (*since_ms != NEVER && (now_ms - *since_ms) / 1000 > stream->replica_limit.soft_seconds);
}

/* The option whose limit the link has passed, or NULL. */
static const char *passed_limit(sender *sender) {
    const repl_stream *stream = sender->stream;
    if (sender->is_file && repl_stream_is_primary(stream)) return NULL;
    size_t record_bytes = repl_stream_offset(stream) - sender->sent_offset - excused_bytes(sender);
    if (record_bytes && record_bytes + stream->queued_bytes > stream->lag_limit_bytes) return "buffer-allowance";
    return !sender->is_file && is_over_output_limit(sender) ? "client-output-buffer-limit" : NULL;
}

bool lag_limit_enforce(sender *sender) {
    const char *option = passed_limit(sender);
    if (!option) return false;
    buffer reason = {0};
    buffer_print(&reason, "%s, with %zu bytes still to be sent. To allow more, raise %s",
                 sender->is_synced ? "it has fallen too far behind" : "its full sync cannot keep up with the writes",
                 sender_unsent_bytes(sender), option);
    sender_drop_at_level(sender, LOG_WARNING, buffer_text(&reason));
    buffer_free(&reason);
    return true;
}
