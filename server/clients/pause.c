#include "server/clients/pause.h"

#include "common/number.h"
#include "server/clients/clients.h"
#include "server/commands/shared/arguments.h"

static const wait_kind for_pause_to_end = {.is_before_command = true};

/* A pause that no client has asked for must not cost one its answers. */
static const wait_kind for_node = {.outlasts_input = true, .is_before_command = true};

/* The clients that a remaining pause still applies to are held again when they try. */
static void follow_owners(clients *clients) {
    pauses *pauses = &clients->pauses;
    pauses->scope = PAUSE_NOTHING;
    for (int i = 0; i < PAUSE_OWNERS; i++) pauses->scope = MAX(pauses->scope, pauses->owned[i].scope);
    clients->host.dispatcher->store->is_paused = pauses->scope != PAUSE_NOTHING;
    list_each (each, &pauses->held, client, wait.node) blocking_end(each);
}

void pause_begin(clients *clients, pause_owner owner, pause_scope scope, int64_t until_ms) {
    struct owned_pause *owned = &clients->pauses.owned[owner];
    *owned = (struct owned_pause){MAX(owned->scope, scope), MAX(owned->until_ms, until_ms)};
    follow_owners(clients);
}

void pause_end(clients *clients, pause_owner owner) {
    clients->pauses.owned[owner] = (struct owned_pause){0};
    follow_owners(clients);
}

bool request_is_sentinel_hello(const known_command *known, const slice *args, size_t count) {
    sentinel_hello hello;
    return known->row->flags & SENTINEL_HEARTBEAT && count == 3 && sentinel_hello_parse(&hello, args[1], args[2]);
}

/* What would be refused anyway is refused at once. */
static bool must_wait(const client *client, const known_command *known, const slice *args, size_t count) {
    const dispatcher *dispatcher = client->clients->host.dispatcher;
    const session *session = &client->session;
    if (!known) return false;
    if (session_needs_auth(dispatcher, session) && !(known->row->flags & BEFORE_AUTH)) return false;
    if (known->row->flags & WRITES && store_is_replica(dispatcher->store) && !client_forwards(client)) return false;
    if (dispatcher_is_loading(dispatcher) && !(known->row->flags & WHILE_LOADING)) return false;
    pause_scope scope = client->clients->pauses.scope;
    if (request_is_sentinel_hello(known, args, count)) return false;
    return scope == PAUSE_ALL || (scope == PAUSE_DATA && known->row->flags & (READS | RUNS_SCRIPT)) ||
           dispatcher_may_write(dispatcher, known, args, count) ||
           (session->transaction.may_write && known->row->flags & RUNS_TRANSACTION);
}

bool pause_hold(client *client, const known_command *known, const slice *args, size_t count) {
    if (!must_wait(client, known, args, count)) return false;
    bool is_by_command = client->clients->pauses.owned[PAUSED_BY_COMMAND].scope;
    blocking_begin(client, is_by_command ? &for_pause_to_end : &for_node, NULL, 0);
    list_append(&client->clients->pauses.held, &client->wait.node);
    return true;
}

void pause_time_out(clients *clients) {
    for (pause_owner owner = 0; owner < PAUSE_OWNERS; owner++) {
        const struct owned_pause *owned = &clients->pauses.owned[owner];
        if (owned->scope && owned->until_ms <= clients->host.clock->local_ms) pause_end(clients, owner);
    }
}

int64_t pause_next_ms(const pauses *pauses) {
    int64_t next_ms = NEVER;
    for (int i = 0; i < PAUSE_OWNERS; i++)
        if (pauses->owned[i].scope) next_ms = MIN(next_ms, pauses->owned[i].until_ms);
    return next_ms;
}

void client_pause_command(call *call) {
    clients *clients = call->context;
    bool only_writes = call->count == 4 && slice_is(call->args[3], "write");
    int64_t timeout_ms;
    if (call->count > 4) {
        call_subcommand_error(call);
    } else if (call->count == 4 && !only_writes && !slice_is(call->args[3], "all")) {
        reply_error(call->reply, "ERR CLIENT PAUSE mode must be WRITE or ALL");
    } else if (!call_timeout_ms(call, call->args[2], &timeout_ms)) {
        return;
    } else if (timeout_ms > INT64_MAX - moment_unix_us(call->store->now) / 1000) {
        reply_error(call->reply, "ERR timeout is out of range");
    } else {
        /* The current millisecond is partly gone, and does not count. */
        int64_t until_ms = saturating_add(clients->host.clock->local_ms + 1, timeout_ms);
        if (timeout_ms) pause_begin(clients, PAUSED_BY_COMMAND, only_writes ? PAUSE_WRITES : PAUSE_ALL, until_ms);
        reply_ok(call->reply);
    }
}

void client_unpause_command(call *call) {
    pause_end(call->context, PAUSED_BY_COMMAND);
    reply_ok(call->reply);
}
