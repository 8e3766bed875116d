/* CLIENT INFO, CLIENT LIST and CLIENT KILL. */
#include "server/clients/client_list.h"

#include "common/number.h"
#include "server/clients/client_filter.h"
#include "server/clients/clients.h"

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

static void print_endpoint(buffer *text, const char *field, const endpoint *address) {
    buffer_print(text, " %s=%s", field, endpoint_named(address).text);
}

static void print_label(buffer *text, const char *field, const buffer *label) {
    buffer_print(text, " %s=", field);
    buffer_append(text, buffer_slice(label));
}

/* The fields for buffers that Lapse does not have are there because clients parse them. */
static void print_client(buffer *text, const client *client, connection_type type) {
    const session *session = &client->session;
    const transaction *transaction = &session->transaction;
    buffer_print(text, "id=%" PRIu64, client->id);
    print_endpoint(text, "addr", &client->transport->peer);
    print_endpoint(text, "laddr", &client->transport->local);
    buffer_print(text, " fd=%d", client->transport->descriptor);
    print_label(text, "name", &client->name);
    buffer_print(text, " age=%" PRId64 " idle=%" PRId64 " flags=%s capa=%s", client_age_seconds(client),
                 client_idle_seconds(client), client_flags_of(client, type).letters, client_capabilities(client));
    buffer_print(text, " db=%d sub=%zu psub=%zu ssub=%zu multi=%" PRId64 " watch=%zu", session->database,
                 client->subscriptions[TO_CHANNEL].count, client->subscriptions[TO_PATTERN].count,
                 client->subscriptions[TO_SHARD_CHANNEL].count,
                 transaction->is_open ? (int64_t)transaction->queue.count : -1, transaction->watches.count);
    buffer_print(text, " qbuf=%zu qbuf-free=%zu argv-mem=0 multi-mem=%zu rbs=0 rbp=0 obl=0 oll=0 omem=%zu tot-mem=%zu",
                 client_unread_bytes(client), client->input.kept.capacity - client->input.kept.length,
                 command_queue_bytes(&transaction->queue), client_unsent_bytes(client),
                 sizeof *client + buffers_held_bytes(client));
    buffer_print(text, " events=%s%s cmd=%s user=", client->input.is_reading ? "r" : "",
                 client->transport->congested ? "w" : "", client->last_command ? client->last_command->name : "NULL");
    buffer_append(text, session->user ? buffer_slice(&session->user->name) : SLICE("(superuser)"));
    buffer_print(text, " redir=%" PRId64 " resp=%d", client_redirect_id(client), session->reply.protocol);
    print_label(text, "lib-name", &client->library_name);
    print_label(text, "lib-ver", &client->library_version);
    buffer_print(text, " tot-net-in=%" PRIu64 " tot-net-out=%" PRIu64 " tot-cmds=%" PRIu64,
                 client->input.received_bytes, client->output.sent_bytes, client->commands_run);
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

static connection_type type_of(const client *client) {
    return client->session.is_subscribed ? SUBSCRIBED_CLIENT : NORMAL_CLIENT;
}

void client_describe(const client *client, buffer *text) { print_client(text, client, type_of(client)); }

/* Returns an array of `connection`, with the clients and the replication links. The caller frees it. */
static buffer list_connections(const clients *clients) {
    buffer connections = {0};
    list_each (each, &clients->all, client, in_all)
        if (each->state != CLIENT_IS_KILLED)
            *BUFFER_PUSH(&connections, connection) =
                (connection){type_of(each), each->transport, each->active_ms, each};
    clients->host.list_links(clients->host.context, &connections);
    return connections;
}

static bool matches(const client_filter *filter, clients *clients, const connection *connection) {
    client room;
    return client_filter_matches(filter, as_client(clients, connection, &room), connection->type);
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

static bool print_by_ids(call *call, const buffer *connections, buffer *text) {
    for (size_t at = 3; at < call->count; at++) {
        int64_t id;
        if (!parse_integer(call->args[at], &id)) {
            reply_error(call->reply, "ERR Invalid client ID");
            return false;
        }
        for (size_t i = 0; i < BUFFER_COUNT(connections, connection); i++) {
            const connection *each = &BUFFER_ITEMS(connections, connection)[i];
            if (each->transport->id == (uint64_t)id) print_connection(text, call->context, each);
        }
    }
    return true;
}

static bool print_list(call *call, const buffer *connections, buffer *text) {
    if (has_only_ids(call)) return print_by_ids(call, connections, text);
    client_filter filter = {0};
    bool is_valid = client_filter_parse(&filter, call);
    for (size_t i = 0; is_valid && i < BUFFER_COUNT(connections, connection); i++) {
        const connection *each = &BUFFER_ITEMS(connections, connection)[i];
        if (matches(&filter, call->context, each)) print_connection(text, call->context, each);
    }
    client_filter_free(&filter);
    return is_valid;
}

void client_list_command(call *call) {
    buffer connections = list_connections(call->context), text = {0};
    if (print_list(call, &connections, &text)) reply_verbatim(call->reply, buffer_slice(&text));
    buffer_free(&connections);
    buffer_free(&text);
}

static int64_t kill_matches(const call *call, const client_filter *filter) {
    clients *clients = call->context;
    buffer connections = list_connections(clients);
    int64_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&connections, connection); i++) {
        const connection *each = &BUFFER_ITEMS(&connections, connection)[i];
        if (!matches(filter, clients, each)) continue;
        count++;
        if (each->client)
            client_close_by_command(each->client);
        else
            clients->host.drop_link(clients->host.context, each->transport, "CLIENT KILL has closed the link");
    }
    buffer_free(&connections);
    return count;
}

void client_kill_command(call *call) {
    if (call->count == 3) {
        if (kill_matches(call, &(client_filter){.wanted[BY_ADDRESS] = {true, call->args[2]}}))
            reply_ok(call->reply);
        else
            reply_error(call->reply, "ERR No such client");
        return;
    }
    client_filter filter = {.skipped = client_of(call)};
    if (client_filter_parse(&filter, call)) reply_integer(call->reply, kill_matches(call, &filter));
    client_filter_free(&filter);
}
