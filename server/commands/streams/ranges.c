/* XLEN, XRANGE and XREVRANGE. */
#include "server/commands/streams/shared.h"

static void xlen(call *call) {
    key_ref key;
    if (call_find(call, call->args[1], TYPE_STREAM, &key))
        reply_integer(call->reply, key.entry ? (int64_t)stream_of(key.entry)->length : 0);
}

static void reply_range(call *call, bool is_backwards) {
    id_range range;
    if (!call_id_range(call, call->args[is_backwards ? 3 : 2], call->args[is_backwards ? 2 : 3], &range)) return;
    int64_t limit = INT64_MAX;
    for (size_t at = 4; at < call->count; at += 2) {
        if (at + 1 == call->count || !slice_is(call->args[at], "count")) {
            call_syntax_error(call);
            return;
        }
        if (!call_integer(call, call->args[at + 1], &limit)) return;
    }
    key_ref key;
    if (!call_find(call, call->args[1], TYPE_STREAM, &key)) return;
    if (!key.entry)
        reply_array(call->reply, 0);
    else if (limit <= 0)
        reply_null_array(call->reply);
    else
        reply_stream_range(call->reply, stream_of(key.entry), range, is_backwards, (size_t)limit);
}

static void xrange(call *call) { reply_range(call, false); }

static void xrevrange(call *call) { reply_range(call, true); }

static const command rows[] = {
    {"xlen", xlen, .arity = 2, .keys = KEY_AT(1), .key_use = {KEY_INSPECTED}, .flags = READS | FAST,
     .summary = "Count a stream's entries."},
    {"xrange", xrange, .arity = -4, .keys = KEY_AT(1), .flags = READS,
     .summary = "Get a stream's entries between two IDs."},
    {"xrevrange", xrevrange, .arity = -4, .keys = KEY_AT(1), .flags = READS,
     .summary = "Get a stream's entries between two IDs, newest first."},
    {0},
};

const command_family stream_range_commands = {GROUP_STREAM, rows};
