/* CLIENT INFO, CLIENT LIST and CLIENT KILL. */
#include "server/clients/client_list.h"

#include "common/containers/buffer_print.h"
#include "common/number.h"
#include "server/clients/client_filter.h"
#include "server/clients/clients.h"

enum { USUAL_LINE_BYTES = 448 };

client_flags client_flags_of(const client *client, connection_type type) {
    const session *session = &client->session;
    client_flags flags = {"N"};
    char *next = flags.letters;
    if (list_is_linked(&client->in_monitors)) *next++ = 'O';
    if (type == LINK_TO_REPLICA) *next++ = 'S';
    if (type == LINK_TO_PRIMARY) *next++ = 'M';
    if (session->is_subscribed) *next++ = 'P';
    if (session->transaction.is_open) *next++ = 'x';
    if (client->wait.kind) *next++ = 'b';
    if (client->tracker) *next++ = 't';
    if (client->tracker && !client->tracker->recipient) *next++ = 'R';
    if (client->tracker && client->tracker->mode & TRACKS_BY_PREFIX) *next++ = 'B';
    if (session->transaction.is_dirty) *next++ = 'd';
    if (client->state == CLIENT_QUITS) *next++ = 'c';
    if (!client->transport->peer.port) *next++ = 'U';
    if (session->reads_on_replica) *next++ = 'r';
    if (client->is_no_evict) *next++ = 'e';
    if (session->is_no_touch) *next++ = 'T';
    return flags;
}

const char *client_capabilities(const client *client) {
    return client->session.follows_redirects ? REDIRECT_CAPABILITY : "";
}

int64_t client_age_seconds(const client *client) {
    return (client->clients->host.clock->local_ms - client->transport->opened_ms) / 1000;
}

int64_t client_idle_seconds(const client *client) {
    return (client->clients->host.clock->local_ms - client->active_ms) / 1000;
}

static inline void print_text(buffer *text, slice field, slice value) {
    slice_copy(slice_copy(buffer_extend(text, field.length + value.length), field), value);
}

static inline void print_number(buffer *text, slice field, int64_t value) {
    buffer_append(text, field);
    buffer_append_integer(text, value);
}

#define TEXT(field, value) print_text(text, SLICE(" " field "="), value)
#define NUMBER(field, value) print_number(text, SLICE(" " field "="), (int64_t)(value))

/* The fields for buffers that Lapse does not have are there because clients parse them. */
static void print_client(buffer *text, const client *client, connection_type type) {
    const session *session = &client->session;
    const transaction *transaction = &session->transaction;
    print_number(text, SLICE("id="), (int64_t)client->id);
    TEXT("addr", slice_of(endpoint_named(&client->transport->peer).text));
    TEXT("laddr", slice_of(endpoint_named(&client->transport->local).text));
    NUMBER("fd", client->transport->descriptor);
    TEXT("name", buffer_slice(&client->name));
    NUMBER("age", client_age_seconds(client));
    NUMBER("idle", client_idle_seconds(client));
    TEXT("flags", slice_of(client_flags_of(client, type).letters));
    TEXT("capa", slice_of(client_capabilities(client)));
    NUMBER("db", session->database);
    NUMBER("sub", client->subscriptions[TO_CHANNEL].count);
    NUMBER("psub", client->subscriptions[TO_PATTERN].count);
    NUMBER("ssub", client->subscriptions[TO_SHARD_CHANNEL].count);
    NUMBER("multi", transaction->is_open ? (int64_t)transaction->queue.count : -1);
    NUMBER("watch", transaction->watches.count);
    NUMBER("qbuf", client_unread_bytes(client));
    NUMBER("qbuf-free", client->input.kept.capacity - client->input.kept.length);
    NUMBER("argv-mem=0 multi-mem", command_queue_bytes(&transaction->queue));
    NUMBER("rbs=0 rbp=0 obl=0 oll=0 omem", client_unsent_bytes(client));
    NUMBER("tot-mem", sizeof *client + buffers_held_bytes(client));
    TEXT("events", client->input.is_reading ? SLICE("r") : SLICE(""));
    if (client->transport->congested) buffer_append_byte(text, 'w');
    TEXT("cmd", slice_of(client->last_command ? client->last_command->name : "NULL"));
    TEXT("user", session->user ? buffer_slice(&session->user->name) : SLICE("(superuser)"));
    NUMBER("redir", client_redirect_id(client));
    NUMBER("resp", session->reply.protocol);
    TEXT("lib-name", buffer_slice(&client->library_name));
    TEXT("lib-ver", buffer_slice(&client->library_version));
    NUMBER("tot-net-in", client->input.received_bytes);
    NUMBER("tot-net-out", client->output.sent_bytes);
    NUMBER("tot-cmds", client->commands_run);
}

/* The connection's client. A link is shown as a client that has never done anything, which is made in `room`. */
static const client *as_client(clients *clients, const connection *shown, client *room) {
    if (shown->client) return shown->client;
    *room = (client){.session = {.reply.protocol = 2, .user = shown->transport->user},
                     .clients = clients,
                     .transport = shown->transport,
                     .input.is_reading = true,
                     .id = shown->transport->id,
                     .active_ms = shown->active_ms};
    return room;
}

static void print_connection(buffer *text, clients *clients, const connection *shown) {
    client room;
    print_client(text, as_client(clients, shown, &room), shown->type);
    buffer_append_byte(text, '\n');
}

void client_describe(const client *client, buffer *text) { print_client(text, client, client_connection_type(client)); }

/* Returns an array of `connection`, with the clients and the replication links that match. The caller frees it. */
static buffer find_connections(clients *clients, const client_filter *filter) {
    buffer found = {0}, links = {0};
    client_filter_select(filter, clients, &found);
    clients->host.list_links(clients->host.context, &links);
    for (size_t i = 0; i < BUFFER_COUNT(&links, connection); i++) {
        const connection *link = &BUFFER_ITEMS(&links, connection)[i];
        client room;
        if (client_filter_matches(filter, as_client(clients, link, &room), link->type))
            *BUFFER_PUSH(&found, connection) = *link;
    }
    buffer_free(&links);
    return found;
}

void client_info_command(call *call) {
    buffer text = {0};
    client_describe(client_of(call), &text);
    buffer_append_byte(&text, '\n');
    reply_verbatim(call->reply, buffer_slice(&text));
    buffer_free(&text);
}

/* Redis's form of the ID filter stands alone, and gives the connections in the order of the ids. */
static bool has_only_ids(const call *call) {
    for (size_t i = 4; i < call->count; i++)
        if (client_filter_is_name(call->args[i])) return false;
    return call->count > 3 && slice_is(call->args[2], "id");
}

static void print_matches(buffer *text, clients *clients, const client_filter *filter) {
    buffer found = find_connections(clients, filter);
    buffer_reserve(text, BUFFER_COUNT(&found, connection) * USUAL_LINE_BYTES);
    for (size_t i = 0; i < BUFFER_COUNT(&found, connection); i++)
        print_connection(text, clients, &BUFFER_ITEMS(&found, connection)[i]);
    buffer_free(&found);
}

static bool print_by_ids(call *call, buffer *text) {
    int64_t id;
    client_filter filter = {.wanted[BY_ID] = {.ids = {(char *)&id, sizeof id}}, .wanted_kinds = 1 << BY_ID};
    for (size_t at = 3; at < call->count; at++) {
        if (!parse_integer(call->args[at], &id)) {
            reply_error(call->reply, "ERR Invalid client ID");
            return false;
        }
        print_matches(text, call->context, &filter);
    }
    return true;
}

static bool print_list(call *call, buffer *text) {
    if (has_only_ids(call)) return print_by_ids(call, text);
    client_filter filter = {0};
    bool is_valid = client_filter_parse(&filter, call);
    if (is_valid) print_matches(text, call->context, &filter);
    client_filter_free(&filter);
    return is_valid;
}

void client_list_command(call *call) {
    buffer text = {0};
    if (print_list(call, &text)) reply_verbatim(call->reply, buffer_slice(&text));
    buffer_free(&text);
}

/* Sentinel closes all clients of a node whose role it changes, so that they look for the primary. */
static bool is_spared(const call *call, const client_filter *filter, const client *client) {
    return client_forwards(client) && call->origin == FROM_TRANSACTION && call->session->transaction.rewrites_config &&
           filter->wanted_kinds == 1U << BY_TYPE && !filter->excluded_kinds;
}

static int64_t kill_matches(const call *call, const client_filter *filter) {
    clients *clients = call->context;
    buffer connections = find_connections(clients, filter);
    size_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&connections, connection); i++) {
        const connection *each = &BUFFER_ITEMS(&connections, connection)[i];
        if (each->client && is_spared(call, filter, each->client)) continue;
        count++;
        if (each->client)
            client_close_by_command(each->client);
        else
            clients->host.drop_link(clients->host.context, each->transport, "CLIENT KILL has closed the link");
    }
    buffer_free(&connections);
    return (int64_t)count;
}

void client_kill_command(call *call) {
    if (call->count == 3) {
        client_filter by_address = client_filter_by_address(call->args[2]);
        if (kill_matches(call, &by_address))
            reply_ok(call->reply);
        else
            reply_error(call->reply, "ERR No such client");
        return;
    }
    client_filter filter = {.skipped = client_of(call)};
    if (client_filter_parse(&filter, call)) reply_integer(call->reply, kill_matches(call, &filter));
    client_filter_free(&filter);
}
