/* The part of the stream that tells how old its stream and its data are. freshness.h has the idea. */
#include "replication/sender.h"

/* So a heartbeat or two may be late before a sound replica passes its staleness bound. */
enum { HEARTBEATS_PER_BOUND = 4 };

int64_t repl_stream_written_us(const repl_stream *stream, uint64_t offset) {
    if (offset >= repl_stream_offset(stream) || timeline_is_empty(&stream->timeline)) return NEVER;
    return timeline_time_us(&stream->timeline, offset);
}

int64_t repl_stream_vouch(repl_stream *stream) {
    if (!repl_stream_is_primary(stream)) return stream->freshness.vouched_us;
    const cluster_clock *clock = stream->host.clock;
    freshness_set_lead(&stream->freshness, clock, clock->now.us - clock->local_us);
    if (stream->is_current) stream->freshness.vouched_us = clock->now.us;
    return stream->freshness.vouched_us;
}

void repl_stream_note_vouched(repl_stream *stream, int64_t vouched_us) {
    if (vouched_us <= stream->freshness.vouched_us) return;
    if (stream->freshness.vouched_us)
        histogram_add(&stream->staleness_peaks_us, (uint64_t)repl_stream_staleness_us(stream), 1);
    stream->freshness.vouched_us = vouched_us;
}

int64_t repl_stream_staleness_us(const repl_stream *stream) {
    if (repl_stream_is_primary(stream)) return 0;
    if (!stream->freshness.vouched_us) return stream->host.clock->local_us - stream->created_us;
    return MAX(0, repl_stream_now_us(stream) - stream->freshness.vouched_us);
}

uint32_t repl_stream_wanted_heartbeat_ms(const repl_stream *stream) {
    uint32_t wanted_ms =
        (uint32_t)((stream->host.options->max_staleness_ms + HEARTBEATS_PER_BOUND - 1) / HEARTBEATS_PER_BOUND);
    list_each (each, &stream->senders, sender, node)
        if (each->wanted_heartbeat_ms && (!wanted_ms || each->wanted_heartbeat_ms < wanted_ms))
            wanted_ms = each->wanted_heartbeat_ms;
    return wanted_ms;
}
