#include "server/node/position_wait.h"

#include "common/number.h"
#include "server/commands/arguments.h"
#include "server/node/node.h"

/* A replica whose data is this much newer than a position, and that still lacks its history, will never get it. */
enum { NEWS_TRAVEL_MS = 3000 };

typedef struct awaited {
    char history[HISTORY_ID_BYTES];
    int64_t offset, time_ms;
} awaited;

typedef struct waiter {
    const node *owner;
    awaited position;
} waiter;

typedef enum outlook { REACHED, COMING, UNKNOWN, DISCARDED } outlook;

static outlook outlook_of(const node *node, const awaited *position) {
    const repl_stream *stream = node->stream;
    for (size_t i = 0; i < stream->lineage.count; i++) {
        const history *history = &stream->lineage.histories[i];
        if (memcmp(history->id, position->history, HISTORY_ID_BYTES) != 0) continue;
        if (i && (uint64_t)position->offset > history->end) return DISCARDED;
        return !node->dispatcher->is_loading && (uint64_t)position->offset <= repl_stream_offset(stream) ? REACHED
                                                                                                         : COMING;
    }
    bool would_know = stream->is_primary ? stream->is_current
                                         : stream->freshness.vouched_us / 1000 - NEWS_TRAVEL_MS > position->time_ms;
    return would_know && !node->dispatcher->is_loading ? DISCARDED : UNKNOWN;
}

static bool is_settled(outlook outlook) { return outlook == REACHED || outlook == DISCARDED; }

static void reply_outlook(reply *reply, outlook outlook) {
    if (outlook == REACHED || outlook == COMING)
        reply_integer(reply, outlook == REACHED);
    else
        reply_error(reply, "NOPOSITION This node's history does not lead through that position. "
                           "A failover or restart may have discarded it.");
}

static void answer(client *client) {
    const waiter *waiter = client->wait.context;
    reply_outlook(&client->session.reply, outlook_of(waiter->owner, &waiter->position));
}

static void release(client *client) { memory_free(client->clients->host.meter, client->wait.context, sizeof(waiter)); }

static const wait_kind for_position = {answer, release};

void position_wait_serve(node *node) {
    list_each (each, &node->role.position_waiters, client, wait.node)
        if (is_settled(outlook_of(node, &((const waiter *)each->wait.context)->position)))
            blocking_interrupt(each, NULL);
}

/* A primary without replicas would begin a fresh line after its next snapshot, unless it goes on recording. */
static void show_position(call *call) {
    const node *node = call->context;
    if (node->stream->is_primary) repl_stream_start_recording(node->stream);
    repl_stream_seal(node->stream);
    buffer text = {0};
    buffer_print(&text, "%s-%" PRIu64 "-%" PRId64, node->stream->lineage.histories[0].id,
                 repl_stream_offset(node->stream), node->clock.now.ms);
    reply_bulk(call->reply, buffer_slice(&text));
    buffer_free(&text);
}

static bool parse_position(slice text, awaited *position) {
    if (text.length <= HISTORY_ID_BYTES || text.data[HISTORY_ID_BYTES] != '-') return false;
    memcpy(position->history, text.data, HISTORY_ID_BYTES);
    slice numbers = slice_after(text, HISTORY_ID_BYTES + 1);
    const char *dash = memchr(numbers.data, '-', numbers.length);
    if (!dash) return false;
    size_t length = (size_t)(dash - numbers.data);
    return parse_integer(slice_first(numbers, length), &position->offset) &&
           parse_integer(slice_after(numbers, length + 1), &position->time_ms);
}

static void await_position(call *call) {
    node *node = call->context;
    awaited position;
    int64_t timeout_ms;
    if (!parse_position(call->args[2], &position)) {
        reply_error(call->reply, "ERR that is no position that LAPSE POSITION gave");
        return;
    }
    if (!call_timeout_ms(call, call->args[3], &timeout_ms)) return;
    outlook outlook = outlook_of(node, &position);
    if (is_settled(outlook) || call->origin != FROM_CLIENT) {
        reply_outlook(call->reply, outlook);
        return;
    }
    client *client = client_of(call);
    waiter *added = memory_allocate(node->clients->host.meter, sizeof *added);
    *added = (waiter){node, position};
    blocking_begin(client, &for_position, added, timeout_ms);
    list_append(&node->role.position_waiters, &client->wait.node);
}

static const command subcommands[] = {
    {"position", show_position, .arity = 2, .flags = FAST | NOT_IN_SCRIPT | NOT_IN_MULTI,
     .summary = "Name the point that this node's data has reached, for LAPSE AWAIT."},
    {"await", await_position, .arity = 4, .flags = BLOCKS | WHILE_LOADING,
     .summary = "Wait for some milliseconds until this node holds all writes up to a position."},
    {0},
};

static const command rows[] = {
    {"lapse", .arity = -2, .subcommands = subcommands, .summary = "Read your own writes on a replica."},
    {0},
};

const command_family position_wait_commands = {"connection", rows};
