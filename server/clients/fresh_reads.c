#include "server/clients/fresh_reads.h"

#include "replication/read_index.h"
#include "server/clients/clients.h"

enum { WINDOW_MS = 4, MANY_READERS = 32, GATHERED_SHARE = 4 };

#define TIMEOUT_ERROR                                                                                                  \
    "MASTERDOWN No primary has confirmed within replica-reads-timeout-ms that this node's data is fresh."

static const char *const refusal_errors[READ_REFUSALS] = {
    [READS_NEED_UPGRADE] = "ERR A node that this one follows runs an older release of Lapse, which cannot serve fresh "
                           "reads. Upgrade it first, or read with 'replica-reads local'",
    [READS_FOLLOW_REDIS] = "ERR This node's data comes from a Redis or Valkey, which cannot serve fresh reads. Read "
                           "with 'replica-reads local'",
};

/* The wait's `offset` is its round, and its `count` is when it began. */
static const wait_kind for_round = {.outlasts_input = true, .is_before_command = true};

static const repl_stream *stream_of(const clients *clients) { return clients->fresh.index->failover->stream; }

/* Besides the reads of keys: WATCH, and what lists scripts and functions. */
static bool shows_data(const known_command *known) {
    const command *row = known->row;
    if (row->flags & (READS | RUNS_SCRIPT)) return true;
    if (command_may_write(row) || row->flags & WHILE_BUSY) return false;
    return row->keys.first || known->categories & ACL_SCRIPTING;
}

static bool queue_shows_data(const call *exec) {
    size_t offset = 0;
    for (call queued; command_queue_next(&exec->session->transaction.queue, exec, &offset, &queued);)
        if (shows_data(queued.known)) return true;
    return false;
}

static bool is_queued(const call *call) {
    return call->session->transaction.is_open && !(call->known->row->flags & NOT_QUEUED);
}

/* A read that is only queued shows nothing. But it would be refused while the node is between two roles. */
bool fresh_reads_is_read(const call *call) {
    const known_command *known = call->known;
    if (!known || !command_takes(known->row, call->count)) return false;
    if (is_queued(call)) return shows_data(known) && dispatcher_is_loading(call->dispatcher);
    if (known->row->flags & RUNS_TRANSACTION) return !deferred_replies_applies(call) && queue_shows_data(call);
    return shows_data(known) &&
           !(deferred_replies_applies(call) && dispatcher_may_write(call->dispatcher, known, call->args, call->count));
}

static bool is_refused_anyway(const call *call) {
    const dispatcher *dispatcher = call->dispatcher;
    return session_needs_auth(dispatcher, call->session) || dispatcher_is_busy(dispatcher) ||
           (call->session->is_restricted && !dispatcher->acl->allows(call)) ||
           dispatcher_redirection(dispatcher, call->session, call->known->row->flags) ||
           !client_of(call)->clients->fresh.index->failover->has_started;
}

/* A round says nothing of data that has replaced the node's since. */
static bool is_decided(const client *client, size_t length) {
    const fresh_client *fresh = &client->fresh;
    if (client->input.received_bytes - client->input.unread.length + length > fresh->decided_position) return false;
    return fresh->error || (fresh->restarts == stream_of(client->clients)->restarts &&
                            !dispatcher_is_loading(client->clients->host.dispatcher));
}

static void count_reader(fresh_reads *reads, fresh_client *reader, int64_t now_ms) {
    int64_t window = now_ms / WINDOW_MS;
    if (window != reads->window) {
        reads->earlier_readers = window == reads->window + 1 ? reads->readers : 0;
        reads->readers = 0;
        reads->window = window;
    }
    reads->readers += reader->window != window;
    reader->window = window;
    if (!reads->gathered++) reads->gathering_ms = now_ms;
}

bool fresh_reads_hold(client *client, known_command *known, const slice *args, size_t count, size_t length) {
    clients *clients = client->clients;
    read_index *index = clients->fresh.index;
    call call;
    call_init(&call, clients->host.dispatcher, &client->session, known, args, count, FROM_CLIENT);
    if (read_index_is_trivial(index) || !fresh_reads_is_read(&call) || is_refused_anyway(&call)) return false;
    if (is_decided(client, length)) {
        client->fresh.is_refused = client->fresh.error != NULL;
        return false;
    }
    blocking_begin(client, &for_round, NULL, 0);
    client->wait.offset = index->begun + 1;
    client->wait.count = clients->host.clock->local_ms;
    client->fresh.decided_position = client->input.received_bytes;
    client->fresh.error = TIMEOUT_ERROR;
    list_append(&clients->fresh.waiting, &client->wait.node);
    count_reader(&clients->fresh, &client->fresh, clients->host.clock->local_ms);
    return true;
}

void fresh_reads_run(call *call) {
    client *client = client_of(call);
    clients *clients = client->clients;
    fresh_reads *reads = &clients->fresh;
    if (client->fresh.is_refused) {
        client->fresh.is_refused = false;
        reads->refused++;
        dispatcher_refuse(call, client->fresh.error);
        return;
    }
    uint64_t start = client_output_end(client), commands_run = call->dispatcher->commands_run;
    dispatcher_handle(call);
    if (call->dispatcher->commands_run == commands_run) return;
    reads->served++;
    const repl_stream *stream = stream_of(clients);
    uint64_t seen = repl_stream_offset(stream) + !batch_is_empty(&stream->unsealed);
    if (seen <= reads->index->safe_offset) return;
    deferral_add(&client->fresh.deferral, start, clients->host.clock->local_ms);
    list_append(&reads->held, &client->fresh.deferral.in_deferred);
    read_index_want_safe(reads->index, seen);
}

void fresh_reads_note_write(clients *clients) { read_index_note_write(clients->fresh.index); }

static int64_t due_ms(const clients *clients, int64_t since_ms) {
    return since_ms + clients->host.options->fresh_timeout_ms + 1;
}

static void give_up(client *client, const char *reason) {
    list_remove(&client->fresh.deferral.in_deferred);
    client_kill(client, reason);
}

static void follow_restarts(clients *clients) {
    fresh_reads *reads = &clients->fresh;
    if (reads->restarts == stream_of(clients)->restarts) return;
    reads->restarts = stream_of(clients)->restarts;
    list_each (each, &reads->held, client, fresh.deferral.in_deferred)
        give_up(each, "the data that its fresh read saw has been replaced");
}

void fresh_reads_wake(clients *clients) {
    const read_index *index = clients->fresh.index;
    follow_restarts(clients);
    list_each (each, &clients->fresh.waiting, client, wait.node) {
        if (each->wait.offset <= index->ended)
            each->fresh.error = refusal_errors[index->refusal];
        else if (clients->host.clock->local_ms < due_ms(clients, each->wait.count))
            return;
        else
            each->fresh.decided_position = each->input.received_bytes; /* or each would wait as long again */
        each->fresh.restarts = clients->fresh.restarts;
        blocking_end(each);
    }
}

/* A round costs the primary as much as a few reads would. On a quick network, rounds that follow each other at once
 * serve hardly more than that. So a replica with many readers waits for a share of them, but only until the next
 * millisecond. */
static bool is_gathering(const clients *clients) {
    const fresh_reads *reads = &clients->fresh;
    size_t readers = MAX(reads->readers, reads->earlier_readers);
    return readers >= MANY_READERS && reads->gathered < readers / GATHERED_SHARE &&
           clients->host.clock->local_ms == reads->gathering_ms && reads->index->failover->receiver;
}

/* A round also serves what its clients have sent since they began to wait. */
int64_t fresh_reads_send(clients *clients) {
    fresh_reads *reads = &clients->fresh;
    read_index *index = reads->index;
    uint64_t begun = index->begun;
    bool waits = reads->gathered && is_gathering(clients);
    if (reads->gathered && !waits) read_index_want_round(index);
    int64_t wanted_ms = read_index_send(index);
    if (index->begun == begun) return waits ? MIN(wanted_ms, reads->gathering_ms + 1) : wanted_ms;
    reads->gathered = 0;
    reads->rounds++;
    list_each (each, &clients->fresh.waiting, client, wait.node)
        each->fresh.decided_position = each->input.received_bytes;
    return wanted_ms;
}

int64_t fresh_reads_release(clients *clients) {
    fresh_reads *reads = &clients->fresh;
    const client *first = list_first(&reads->waiting, client, wait.node);
    int64_t next_ms = first ? due_ms(clients, first->wait.count) : NEVER;
    follow_restarts(clients);
    list_each (each, &reads->held, client, fresh.deferral.in_deferred) {
        deferral *deferral = &each->fresh.deferral;
        if (deferral_advance(deferral, repl_stream_offset(stream_of(clients)), reads->index->safe_offset))
            client_touch(each);
        if (!deferral->count) continue;
        int64_t until_ms = due_ms(clients, deferral->parts[0].since_ms);
        if (clients->host.clock->local_ms >= until_ms) give_up(each, "what its fresh read saw has not become safe");
        next_ms = MIN(next_ms, until_ms);
    }
    return next_ms;
}

void fresh_reads_command(call *call) {
    static const char *const names[] = {
        [READS_BY_DEFAULT] = "default", [READS_LOCAL] = "local", [READS_FRESH] = "fresh"};
    client *client = client_of(call);
    if (call->count == 2) {
        reply_text(call->reply, names[client_reads_fresh(client) ? READS_FRESH : READS_LOCAL]);
        return;
    }
    for (read_mode mode = 0; mode < COUNT_OF(names) && call->count == 3; mode++) {
        if (!slice_is(call->args[2], names[mode])) continue;
        client->fresh.mode = mode;
        reply_ok(call->reply);
        return;
    }
    reply_error(call->reply, "ERR LAPSE READS takes one of LOCAL, FRESH and DEFAULT");
}

const metric fresh_read_metrics[] = {
    {"Stats", "fresh_reads", METRIC_COUNTER, offsetof(fresh_reads, served), .help = "Fresh reads that have run."},
    {"Stats", "fresh_reads_refused", METRIC_COUNTER, offsetof(fresh_reads, refused),
     .help = "Fresh reads that got an error, since no primary confirmed them."},
    {"Stats", "fresh_read_rounds", METRIC_COUNTER, offsetof(fresh_reads, rounds),
     .help = "Round trips that this node began for fresh reads, to its primary or its voters."},
    {0},
};
