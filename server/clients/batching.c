/* Parses the ready clients' requests into a batch, prefetches their keys, and runs them. */
#include "server/clients/batching.h"

#include "proto/request_index.h"
#include "server/clients/clients.h"

/* A client with more to run than this goes on in the next turn, after the others. */
enum { COMMANDS_PER_TURN = 1024 };

/* The buffer limits are checked after each reply of this size, and otherwise at the end of the batch. */
enum { NOTABLE_REPLY_BYTES = 4 * KIB };

enum { ARGUMENT_LIMIT = 64 * 1024 * 1024 };

/* Enough for AUTH and HELLO. */
static const request_limits unauthenticated_limits = {.arguments = 10, .argument_bytes = 16 * KIB};

void request_batch_init(request_batch *batch, meter *meter) {
    *batch = (request_batch){.parser = {.arguments.meter = meter, .words.meter = meter}};
}

void request_batch_free(request_batch *batch) {
    buffer_free(&batch->parser.arguments);
    buffer_free(&batch->parser.words);
}

/* Takes the next request from the client's index, if there is one. The thread that made it knew no limits, so a request
 * that might be past one is left to the parser. */
static bool take_indexed(request_parser *parser, client *client, slice bytes) {
    input *input = &client->input;
    if (input->index_start == input->index_end) return false;
    const indexed_request *next = (const void *)(client->clients->indexes.data + input->index_start);
    if (next->count > parser->limits.arguments || next->length > parser->limits.argument_bytes) {
        input_drop_index(input);
        return false;
    }
    request_index_apply(parser, next, bytes.data);
    input->index_start += indexed_request_bytes(next->count);
    client->clients->threads.parsed++;
    return true;
}

static request_status parse_next(request_parser *parser, client *client, slice input) {
    if (take_indexed(parser, client, input)) return REQUEST_COMPLETE;
    size_t limit_bytes = (size_t)client->clients->host.options->input_limit_bytes;
    request_status status = request_parse(parser, input, &client->input.progress);
    parser->detached = NULL; /* only a client's first request can have such arguments */
    if (status != REQUEST_INCOMPLETE) return status;
    if (client->input.arguments.bytes + MAX(input.length, client->input.progress.needed_bytes) <= limit_bytes)
        return status;
    strcpy(parser->problem, "the request is over client-query-buffer-limit");
    return REQUEST_MALFORMED;
}

/* Adds the client's whole requests to the batch, and returns whether the batch can take more. It cannot after a
 * malformed or inline request, whose text is in the parser, or after a request of an unauthenticated client, whose
 * limits may be about to change. */
static bool take_requests(request_batch *batch, client *client) {
    const clients_host *host = &client->clients->host;
    request_parser *parser = &batch->parser;
    bool needs_auth = session_needs_auth(host->dispatcher, &client->session);
    parser->limits =
        needs_auth
            ? unauthenticated_limits
            : (request_limits){ARGUMENT_LIMIT, MIN((size_t)host->options->argument_limit_bytes, STRING_LIMIT_BYTES)};

    parser->detached = &client->input.arguments;
    request_status status = request_skip(parser, &client->input.unread, &client->input.remainder);
    for (slice input = client->input.unread; batch->count < BATCH_REQUESTS;) {
        size_t first = BUFFER_COUNT(&parser->arguments, slice);
        if (status == REQUEST_COMPLETE) status = parse_next(parser, client, input);
        if (status == REQUEST_INCOMPLETE) {
            client->input.is_exhausted = true;
            list_remove(&client->in_ready);
            return true;
        }
        size_t length = status == REQUEST_COMPLETE ? parser->length : 0;
        batch->requests[batch->count++] =
            (request){client, first, BUFFER_COUNT(&parser->arguments, slice) - first, length};
        client->commands_this_turn++;
        if (!length || needs_auth || request_is_inline(input)) return false;
        input = slice_after(input, length);
    }
    return false;
}

bool request_batch_fill(clients *clients) {
    request_batch *batch = &clients->batch;
    batch->count = batch->next = 0;
    buffer_clear(&batch->parser.arguments);
    for (client *next; (next = list_first(&clients->ready, client, in_ready));) {
        client_touch(next);
        if (next->is_running || !client_may_run(next) || next->commands_this_turn >= COMMANDS_PER_TURN)
            list_remove(&next->in_ready);
        else if (!take_requests(batch, next))
            break;
    }
    return batch->count != 0;
}

static const slice *arguments_of(const request_batch *batch, const request *request) {
    return BUFFER_ITEMS(&batch->parser.arguments, slice) + request->first_argument;
}

static void find_and_prefetch(request_batch *batch, dispatcher *dispatcher) {
    coming_lookup lookups[BATCH_REQUESTS];
    size_t lookup_count = 0;
    for (request *each = batch->requests; each < batch->requests + batch->count; each++) {
        if (!each->count) continue;
        const slice *args = arguments_of(batch, each);
        each->known = dispatcher_find(dispatcher, args, each->count);
        size_t key = each->known ? command_first_key(each->known->row) : 0;
        if (!key || key >= each->count) continue;
        lookups[lookup_count++] = coming_lookup_of(each->client->session.database, args, each->count, key);
    }
    store_prefetch(dispatcher->store, lookups, lookup_count);
}

static void put_back(client *client) {
    input_drop_index(&client->input);
    client->input.progress = (request_progress){0};
    client->input.is_exhausted = false;
    client_wake(client);
}

request_batch request_batch_set_aside(request_batch *batch) {
    for (size_t i = batch->next; i < batch->count; i++) put_back(batch->requests[i].client);
    batch->count = batch->next;
    request_batch interrupted = *batch;
    request_batch_init(batch, interrupted.parser.arguments.meter);
    return interrupted;
}

static void refuse_malformed(client *client, const char *problem) {
    log_write(client->clients->host.logger, LOG_VERBOSE, "Protocol error from client %" PRIu64 ": %s", client->id,
              problem);
    reply_error(&client->session.reply, "ERR Protocol error: %s", problem);
    stats_hooks *stats = client->clients->host.dispatcher->stats;
    stats->note_error(stats, NULL, SLICE("-ERR Protocol error"));
    client->state = CLIENT_QUITS;
}

/* A web page can make a browser send a request to this port, with commands in its body. */
static bool looks_like_http(slice name) { return slice_is(name, "post") || slice_is(name, "host:"); }

static void limit_output(client *client, size_t reply_bytes) {
    buffers_note_reply(client, reply_bytes);
    if (client->session.reply.bytes.length >= SEAL_BEFORE_APPEND_BYTES)
        output_seal(&client->output, &client->session.reply, client_account(client));
    buffers_review(client->clients);
}

/* A request that was refused is left out, since it is not known which of its words are passwords. */
static void note_sizes(const call *call, bool has_run, size_t reply_bytes) {
    stats_hooks *stats = call->dispatcher->stats;
    if (MAX(call->request_bytes, reply_bytes) < stats->noted_bytes) return;
    const transaction *transaction = &call->session->transaction;
    if (has_run || (transaction->is_open && !transaction->is_refused))
        stats->note_sizes(stats, call, call->request_bytes, reply_bytes);
}

void request_run_command(clients *clients, client *client, call *call) {
    client->last_command = call->known;
    client->active_ms = clients->host.clock->local_ms;

    bool is_fresh = client_reads_fresh(client), is_fresh_read = is_fresh && fresh_reads_is_read(call);
    bool must_hold = clients->deferred.safe_offset != ALL_IS_SAFE && !is_fresh_read && deferred_replies_applies(call);
    uint64_t commands_run = call->dispatcher->commands_run;
    uint64_t start = client_output_end(client);
    if (must_hold) clients->deferred.writer = client;
    clients->running = client;
    client->is_running = true;
    if (is_fresh_read)
        fresh_reads_run(call);
    else
        dispatcher_handle(call);
    client->is_running = false;
    clients->running = NULL;
    if (must_hold) clients->deferred.writer = NULL;
    commands_run = call->dispatcher->commands_run - commands_run;
    client->commands_run += commands_run;
    if (must_hold && commands_run) deferred_replies_add(client, start);
    if (must_hold && commands_run && is_fresh) fresh_reads_note_write(clients);
    if (client->tracker) tracking_end_command(client->tracker, call);
    size_t reply_bytes = MAX(client_output_end(client), start) - start;
    note_sizes(call, commands_run, reply_bytes);
    if (reply_bytes > NOTABLE_REPLY_BYTES) limit_output(client, reply_bytes);
    /* The statistics hooks tick the clock after a command that is not FAST, but notifying the observers may have taken
     * long too. */
    if (journal_is_observed(&call->store->journal) && call->known && !(call->known->row->flags & FAST))
        clock_tick(clients->host.clock);
}

/* Checks a command that MULTI will queue against the buffer limits: it grows the transaction, even if it came in one
 * read. */
static bool is_admitted(client *client, const request *request) {
    bool is_queued =
        client->session.transaction.is_open && request->known && !(request->known->row->flags & NOT_QUEUED);
    return !is_queued || buffers_admit_request(client, request->length + client->input.arguments.bytes, 0);
}

static void run_request(clients *clients, request request) {
    client *client = request.client;
    store *store = clients->host.dispatcher->store;
    const slice *args = request.count ? arguments_of(&clients->batch, &request) : NULL;
    client->input.unread = slice_after(client->input.unread, request.length);
    clients_take_reply_buffer(clients, &client->session.reply.bytes);
    if (!request.length) {
        refuse_malformed(client, clients->batch.parser.problem);
    } else if (args && !request.known && looks_like_http(args[0])) {
        client_kill(client, "it sent an HTTP request");
    } else if (args && is_admitted(client, &request)) {
        call call;
        call_init(&call, clients->host.dispatcher, &client->session, request.known, args, request.count, FROM_CLIENT);
        call.request_bytes = request.length + client->input.arguments.bytes;
        if (call.request_bytes >= LARGE_CALL_BYTES && request.known) {
            request.known->stats.untimed_calls_left = 0;
            store->arguments = &client->input.arguments;
        }
        call.is_without_data = request.destination == RUN_WITHOUT_DATA;
        if (request.destination == HAND_OVER)
            clients->routing->take(clients->routing, client, &call);
        else
            request_run_command(clients, client, &call);
        client->routing.waited_ms = 0;
        store->arguments = NULL;
        if (key_waits_are_ready(&clients->key_waits)) key_waits_serve(clients);
    }
    input_end_request(&client->input);
}

static __attribute__((noinline)) destination choose_destination(client *client, const request *request) {
    const clients *clients = client->clients;
    if (!request->count || !request->length) return clients->routing->choose(clients->routing, client, NULL);
    call call;
    call_init(&call, clients->host.dispatcher, &client->session, request->known, arguments_of(&clients->batch, request),
              request->count, FROM_CLIENT);
    call.request_bytes = request->length;
    return clients->routing->choose(clients->routing, client, &call);
}

/* Sets the request's destination, or blocks the client. */
static bool may_begin(client *client, request *request) {
    const clients *clients = client->clients;
    if (!client_may_run(client)) return false;
    bool is_fresh = client_reads_fresh(client), is_routed = client_forwards(client) || client->routing.channel;
    if (!(clients->pauses.scope || clients->key_locks.count || is_fresh || is_routed)) return true;
    const slice *args = request->known ? arguments_of(&clients->batch, request) : NULL;
    if (args && clients->pauses.scope && pause_hold(client, request->known, args, request->count)) return false;
    if (is_routed) request->destination = choose_destination(client, request);
    if (request->destination != RUN_HERE || !args) return request->destination != HOLD_BACK;
    return !(clients->key_locks.count && key_locks_hold(client, request->known, args, request->count)) &&
           !(is_fresh && fresh_reads_hold(client, request->known, args, request->count, request->length));
}

void request_batch_run(clients *clients) {
    request_batch *batch = &clients->batch;
    clock_tick(clients->host.clock);
    find_and_prefetch(batch, clients->host.dispatcher);
    while (batch->next < batch->count) {
        client *client = batch->requests[batch->next].client;
        if (may_begin(client, &batch->requests[batch->next])) {
            run_request(clients, batch->requests[batch->next++]);
            continue;
        }
        put_back(client);
        while (batch->next < batch->count && batch->requests[batch->next].client == client) batch->next++;
    }
    buffers_review(clients);
}
