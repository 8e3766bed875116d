/* CLIENT INFO, CLIENT LIST and CLIENT KILL. */
#include "server/clients/client_list.h"

#include "common/number.h"
#include "server/clients/clients.h"

static void print_flags(buffer *text, const client *client, connection_type type) {
    const session *session = &client->session;
    size_t start = text->length;
    if (list_is_linked(&client->in_monitors)) buffer_append_byte(text, 'O');
    if (type == LINK_TO_REPLICA) buffer_append_byte(text, 'S');
    if (type == LINK_TO_PRIMARY) buffer_append_byte(text, 'M');
    if (session->is_subscribed) buffer_append_byte(text, 'P');
    if (session->transaction.is_open) buffer_append_byte(text, 'x');
    if (client->wait.kind) buffer_append_byte(text, 'b');
    if (client->tracker) buffer_append_byte(text, 't');
    if (client->tracker && !client->tracker->recipient) buffer_append_byte(text, 'R');
    if (client->tracker && client->tracker->mode & TRACKS_BY_PREFIX) buffer_append_byte(text, 'B');
    if (session->transaction.is_dirty) buffer_append_byte(text, 'd');
    if (client->state == CLIENT_QUITS) buffer_append_byte(text, 'c');
    if (!client->transport->peer.port) buffer_append_byte(text, 'U');
    if (client->is_no_evict) buffer_append_byte(text, 'e');
    if (session->is_no_touch) buffer_append_byte(text, 'T');
    if (text->length == start) buffer_append_byte(text, 'N');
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
    int64_t now_ms = client->clients->host.clock->local_ms;
    buffer_print(text, "id=%" PRIu64, client->id);
    print_endpoint(text, "addr", &client->transport->peer);
    print_endpoint(text, "laddr", &client->transport->local);
    buffer_print(text, " fd=%d", client->transport->descriptor);
    print_label(text, "name", &client->name);
    buffer_print(text, " age=%" PRId64 " idle=%" PRId64 " flags=", (now_ms - client->transport->opened_ms) / 1000,
                 (now_ms - client->active_ms) / 1000);
    print_flags(text, client, type);
    buffer_print(text, " db=%d sub=%zu psub=%zu ssub=%zu multi=%" PRId64, session->database,
                 client->subscriptions[TO_CHANNEL].count, client->subscriptions[TO_PATTERN].count,
                 client->subscriptions[TO_SHARD_CHANNEL].count,
                 transaction->is_open ? (int64_t)transaction->queue.count : -1);
    buffer_print(text, " qbuf=%zu qbuf-free=%zu argv-mem=0 multi-mem=%zu rbs=0 rbp=0 obl=0 oll=0 omem=%zu tot-mem=%zu",
                 client->input.unread.length + client->input.arguments.bytes,
                 client->input.kept.capacity - client->input.kept.length, command_queue_bytes(&transaction->queue),
                 client_unsent_bytes(client), sizeof *client + buffers_held_bytes(client));
    buffer_print(text, " events=%s%s cmd=%s user=", client->input.is_reading ? "r" : "",
                 client->transport->congested ? "w" : "", client->last_command ? client->last_command->name : "NULL");
    buffer_append(text, session->user ? buffer_slice(&session->user->name) : SLICE("(superuser)"));
    buffer_print(text, " redir=%" PRId64 " resp=%d", client_redirect_id(client), session->reply.protocol);
    print_label(text, "lib-name", &client->library_name);
    print_label(text, "lib-ver", &client->library_version);
}

/* A link is shown as a client that has never done anything. */
static void print_connection(buffer *text, clients *clients, const connection *shown) {
    client link = {.session = {.reply.protocol = 2, .user = shown->transport->user},
                   .clients = clients,
                   .transport = shown->transport,
                   .input.is_reading = true,
                   .id = shown->transport->id,
                   .active_ms = shown->active_ms};
    print_client(text, shown->client ? shown->client : &link, shown->type);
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

/* Selects connections. A field that is zero or NULL matches all. */
typedef struct filter {
    connection_type type;
    uint64_t id;
    const slice *peer, *local;
    const user *user;
    const client *skipped;
} filter;

static bool has_address(const endpoint *address, const slice *wanted) {
    return !wanted || slice_equals(slice_of(endpoint_named(address).text), *wanted);
}

static bool matches(const filter *filter, const connection *connection) {
    const transport *transport = connection->transport;
    const user *user = connection->client ? connection->client->session.user : transport->user;
    return (!filter->user || filter->user == user) && (!filter->type || filter->type == connection->type) &&
           (!filter->id || filter->id == transport->id) &&
           (!filter->skipped || filter->skipped != connection->client) && has_address(&transport->peer, filter->peer) &&
           has_address(&transport->local, filter->local);
}

static bool parse_type(call *call, slice word, connection_type *type) {
    static const struct {
        const char *name;
        connection_type type;
    } types[] = {{"normal", NORMAL_CLIENT},  {"pubsub", SUBSCRIBED_CLIENT}, {"replica", LINK_TO_REPLICA},
                 {"slave", LINK_TO_REPLICA}, {"master", LINK_TO_PRIMARY},   {"primary", LINK_TO_PRIMARY}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        *type = types[i].type;
        if (slice_is(word, types[i].name)) return true;
    }
    reply_error(call->reply, "ERR Unknown client type '%.*s'", SLICE_QUOTE(word));
    return false;
}

void client_info_command(call *call) {
    buffer text = {0};
    client_describe(client_of(call), &text);
    buffer_append_byte(&text, '\n');
    reply_verbatim(call->reply, buffer_slice(&text));
    buffer_free(&text);
}

static void print_matches(buffer *text, clients *clients, const buffer *connections, filter filter) {
    for (size_t i = 0; i < BUFFER_COUNT(connections, connection); i++) {
        const connection *each = &BUFFER_ITEMS(connections, connection)[i];
        if (matches(&filter, each)) print_connection(text, clients, each);
    }
}

static bool print_list(call *call, const buffer *connections, buffer *text) {
    if (call->count > 3 && slice_is(call->args[2], "id")) {
        for (size_t i = 3; i < call->count; i++) {
            int64_t id;
            if (!parse_integer(call->args[i], &id)) {
                reply_error(call->reply, "ERR Invalid client ID");
                return false;
            }
            if (id > 0) print_matches(text, call->context, connections, (filter){.id = (uint64_t)id});
        }
        return true;
    }
    filter filter = {0};
    if (call->count != 2 && !(call->count == 4 && slice_is(call->args[2], "type"))) {
        call_syntax_error(call);
        return false;
    }
    if (call->count == 4 && !parse_type(call, call->args[3], &filter.type)) return false;
    print_matches(text, call->context, connections, filter);
    return true;
}

void client_list_command(call *call) {
    buffer connections = list_connections(call->context), text = {0};
    if (print_list(call, &connections, &text)) reply_verbatim(call->reply, buffer_slice(&text));
    buffer_free(&connections);
    buffer_free(&text);
}

/* Parses one filter of CLIENT KILL: `pair` is its name and its value. */
static bool parse_filter(call *call, const slice *pair, filter *filter) {
    slice name = pair[0], value = pair[1];
    int64_t id;
    if (slice_is(name, "type")) return parse_type(call, value, &filter->type);
    if (slice_is(name, "id")) {
        bool is_valid = parse_integer(value, &id) && id > 0;
        if (is_valid) filter->id = (uint64_t)id;
        if (!is_valid) reply_error(call->reply, "ERR client-id should be greater than 0");
        return is_valid;
    }
    if (slice_is(name, "user")) {
        filter->user = users_find(&client_of(call)->clients->access.users, value);
        if (filter->user) return true;
        reply_error(call->reply, "ERR No such user '%.*s'", SLICE_QUOTE(value));
        return false;
    }
    if (slice_is(name, "addr")) {
        filter->peer = &pair[1];
    } else if (slice_is(name, "laddr")) {
        filter->local = &pair[1];
    } else if (slice_is(name, "skipme") && (slice_is(value, "yes") || slice_is(value, "no"))) {
        filter->skipped = slice_is(value, "yes") ? client_of(call) : NULL;
    } else {
        call_syntax_error(call);
        return false;
    }
    return true;
}

static int64_t kill_matches(const call *call, filter filter) {
    const clients *clients = call->context;
    buffer connections = list_connections(clients);
    int64_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&connections, connection); i++) {
        const connection *each = &BUFFER_ITEMS(&connections, connection)[i];
        if (!matches(&filter, each)) continue;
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
        if (kill_matches(call, (filter){.peer = &call->args[2]}))
            reply_ok(call->reply);
        else
            reply_error(call->reply, "ERR No such client");
        return;
    }
    filter filter = {.skipped = client_of(call)};
    for (size_t i = 2; i + 1 < call->count; i += 2)
        if (!parse_filter(call, &call->args[i], &filter)) return;
    if (call->count % 2)
        call_syntax_error(call);
    else
        reply_integer(call->reply, kill_matches(call, filter));
}
