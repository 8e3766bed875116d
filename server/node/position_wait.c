/* A replica whose data is this much newer than a position, and that still lacks its history, will never get it. */
#include "server/node/position_wait.h"

#include "common/number.h"
#include "server/clients/clients.h"
#include "server/commands/shared/arguments.h"

enum { NEWS_TRAVEL_MS = 3000 };

typedef struct awaited_position {
    char history[HISTORY_ID_BYTES];
    int64_t offset, time_ms;
} awaited_position;

typedef struct waiter {
    const position_waits *owner;
    awaited_position position;
} waiter;

typedef enum position_status { REACHED, COMING, UNKNOWN, DISCARDED } position_status;

static position_status check_position(const position_waits *waits, const awaited_position *position) {
    const repl_stream *stream = waits->failover->stream;
    for (size_t i = 0; i < stream->lineage.count; i++) {
        const history *history = &stream->lineage.histories[i];
        if (memcmp(history->id, position->history, HISTORY_ID_BYTES) != 0) continue;
        if (i && (uint64_t)position->offset > history->end) return DISCARDED;
        return !failover_is_loading(waits->failover) && (uint64_t)position->offset <= repl_stream_offset(stream)
                   ? REACHED
                   : COMING;
    }
    bool would_know = repl_stream_is_primary(stream)
                          ? stream->is_current
                          : stream->freshness.vouched_us / 1000 - NEWS_TRAVEL_MS > position->time_ms;
    return would_know && !failover_is_loading(waits->failover) ? DISCARDED : UNKNOWN;
}

static bool is_settled(position_status status) { return status == REACHED || status == DISCARDED; }

static void reply_status_of(reply *reply, position_status status) {
    if (status == REACHED || status == COMING)
        reply_integer(reply, status == REACHED);
    else
        reply_error(reply, "NOPOSITION This node's history does not lead through that position. "
                           "A failover or restart may have discarded it.");
}

static void answer(client *client) {
    const waiter *waiter = client->wait.context;
    reply_status_of(&client->session.reply, check_position(waiter->owner, &waiter->position));
}

static void release(client *client) { memory_free(client->clients->host.meter, client->wait.context, sizeof(waiter)); }

static const wait_kind for_position = {answer, release};

void position_waits_serve(position_waits *waits) {
    list_each (each, &waits->clients, client, wait.node)
        if (is_settled(check_position(waits, &((const waiter *)each->wait.context)->position)))
            blocking_interrupt(each, NULL);
}

/* A primary without replicas would begin a fresh lineage after its next snapshot, unless it goes on recording. */
void position_show(const position_waits *waits, call *call) {
    if (repl_stream_is_primary(waits->failover->stream)) repl_stream_start_recording(waits->failover->stream);
    repl_stream_seal(waits->failover->stream);
    buffer text = {0};
    buffer_print(&text, "%s-%" PRIu64 "-%" PRId64, waits->failover->stream->lineage.histories[0].id,
                 repl_stream_offset(waits->failover->stream), waits->failover->clock->now.ms);
    reply_bulk(call->reply, buffer_slice(&text));
    buffer_free(&text);
}

static bool parse_position(slice text, awaited_position *position) {
    if (text.length <= HISTORY_ID_BYTES || text.data[HISTORY_ID_BYTES] != '-') return false;
    memcpy(position->history, text.data, HISTORY_ID_BYTES);
    slice numbers = slice_after(text, HISTORY_ID_BYTES + 1);
    const char *dash = memchr(numbers.data, '-', numbers.length);
    if (!dash) return false;
    size_t length = (size_t)(dash - numbers.data);
    return parse_integer(slice_first(numbers, length), &position->offset) &&
           parse_integer(slice_after(numbers, length + 1), &position->time_ms);
}

void position_await(position_waits *waits, call *call) {
    awaited_position position;
    int64_t timeout_ms;
    if (!parse_position(call->args[2], &position)) {
        reply_error(call->reply, "ERR that is no position that LAPSE POSITION gave");
        return;
    }
    if (!call_timeout_ms(call, call->args[3], &timeout_ms)) return;
    position_status status = check_position(waits, &position);
    if (is_settled(status) || call->origin != FROM_CLIENT) {
        reply_status_of(call->reply, status);
        return;
    }
    client *client = client_of(call);
    waiter *added = memory_allocate(client->clients->host.meter, sizeof *added);
    *added = (waiter){waits, position};
    blocking_begin_call(call, &for_position, added, timeout_ms);
    list_append(&waits->clients, &client->wait.node);
}
