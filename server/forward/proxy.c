#include "server/forward/proxy.h"

#include "server/clients/connection_commands.h"
#include "server/dispatch/transaction.h"
#include "server/forward/channel.h"

static proxy *proxy_with(transport *transport) { return CONTAINER_OF(transport, proxy, transport); }

static void set_slot(const proxy *slot, proxy *value) {
    BUFFER_ITEMS(&slot->downlink->proxies, proxy *)[slot->number] = value;
}

static void leave_link(proxy *proxy) {
    list_remove(&proxy->in_starved);
    list_remove(&proxy->in_full);
    list_remove(&proxy->in_unserved);
    set_slot(proxy, NULL);
    proxy->downlink = NULL;
}

/* The transport. */

static size_t write_piece(transport *transport, slice bytes) {
    proxy *proxy = proxy_with(transport);
    if (!proxy->downlink || proxy->has_gone) return bytes.length;
    forward_link *link = &proxy->downlink->link;
    slice piece = slice_first(bytes, forward_link_has_room(link) && !proxy->is_stopped ? PIECE_BYTES : 0);
    if (piece.length) forward_link_add(link, (item){ITEM_DATA, proxy->number, piece});
    transport->congested = piece.length < bytes.length;
    if (transport->congested && !proxy->is_stopped) list_append(&proxy->downlink->full, &proxy->in_full);
    return piece.length;
}

/* downlink.c looks at the client's own `is_reading`. */
static void set_reading(transport *transport, bool reading) { (void)transport, (void)reading; }

static void close_transport(transport *transport) {
    proxy *proxy = proxy_with(transport);
    clients *clients = proxy->client->clients;
    if (proxy->downlink) {
        bool is_returned = proxy->is_returning && proxy->client->state == CLIENT_QUITS;
        forward_link_add(&proxy->downlink->link, (item){is_returned ? ITEM_RETURNED : ITEM_CLOSED, proxy->number});
        leave_link(proxy);
    }
    clients->proxy_count--;
    buffer_free(&proxy->unfed);
    buffer_free(&proxy->user);
    memory_free(clients->host.meter, proxy, sizeof *proxy);
}

static const transport_operations operations = {write_piece, set_reading, close_transport};

void proxy_create(downlink *downlink, uint32_t number) {
    clients *clients = downlink->forwarding->clients;
    const transport *link = downlink->link.frames.transport;
    proxy *created = memory_allocate(clients->host.meter, sizeof *created);
    *created = (proxy){{&operations, .peer = link->peer, .local = link->peer, .descriptor = -1},
                       .downlink = downlink,
                       .number = number,
                       .unfed.meter = clients->host.meter,
                       .user.meter = clients->host.meter};
    created->client = client_create(clients, &created->transport);
    created->client->routing.is_proxy = created->client->session.is_authenticated = true;
    created->client->fresh.mode = READS_FRESH;
    clients->proxy_count++;
    set_slot(created, created);
}

void proxy_abandon(proxy *proxy) {
    leave_link(proxy);
    client_kill(proxy->client, NULL);
}

void proxy_make_writable(proxy *proxy) {
    list_remove(&proxy->in_full);
    proxy->transport.congested = false;
    proxy->transport.handler->writable(proxy->client);
}

/* Requests. */

/* Returns what the client has not taken. */
static slice feed(const proxy *proxy, slice bytes) {
    while (bytes.length) {
        size_t capacity;
        char *room = input_reserve(proxy->client, &capacity);
        if (!capacity) break;
        slice taken = slice_first(bytes, capacity);
        slice_copy(room, taken);
        input_received(proxy->client, taken.length);
        bytes = slice_after(bytes, taken.length);
    }
    return bytes;
}

/* A client that will read no more, such as a blocked one, has to see the end of its input all the same. */
void proxy_feed(proxy *proxy) {
    slice rest = feed(proxy, buffer_slice(&proxy->unfed));
    if (rest.length) {
        buffer_remove_first(&proxy->unfed, proxy->unfed.length - rest.length);
    } else {
        buffer_free(&proxy->unfed);
        list_remove(&proxy->in_starved);
    }
    proxy->transport.held_bytes = proxy->unfed.capacity;
    if (proxy->has_ended && (!rest.length || proxy->client->wait.kind))
        proxy->transport.handler->ended(proxy->client, "the replica's client has gone");
}

static void take_data(proxy *proxy, slice bytes) {
    if (proxy->is_recalled || proxy->has_ended) return;
    if (!proxy->unfed.length) bytes = feed(proxy, bytes);
    if (!bytes.length) return;
    buffer_append(&proxy->unfed, bytes);
    proxy->transport.held_bytes = proxy->unfed.capacity;
    list_append(&proxy->downlink->starved, &proxy->in_starved);
    if (proxy->unfed.length > (size_t)proxy->client->clients->host.options->input_limit_bytes)
        client_kill(proxy->client, "its requests are over client-query-buffer-limit");
}

/* The address is only shown. That of a Unix socket means nothing here, so the replica's stands for it. */
static const char *take_caller(proxy *proxy, const Wire__Caller *caller) {
    client *client = proxy->client;
    session *session = &client->session;
    if (!caller || (caller->protocol != 2 && caller->protocol != 3) || caller->database > INT32_MAX ||
        caller->waited_ms > INT64_MAX / 2 || caller->user.len > USER_NAME_LIMIT_BYTES ||
        !client_label_is_valid(slice_of_field(caller->name)))
        return "a caller is malformed";
    if (client->routing.unanswered || client->wait.kind) return "a caller changes in the middle of a command";
    endpoint address;
    if (caller->port && endpoint_make(&address, caller->host, caller->port)) proxy->transport.peer = address;
    client_set_name(client, slice_of_field(caller->name));
    buffer_clear(&proxy->user);
    buffer_append(&proxy->user, slice_of_field(caller->user));
    proxy->has_user = false;
    proxy->rights_digest = caller->rights_digest;
    proxy->transport.is_local = proxy->downlink->link.frames.transport->is_local && !caller->is_remote;
    proxy->hops = caller->hops;
    if (!caller->keeps_watches) transaction_reset(client->clients->host.dispatcher, session);
    session->gave_password = caller->gave_password;
    session->database = (int)caller->database;
    session->reply.protocol = (int)caller->protocol;
    session->is_no_touch = caller->is_no_touch;
    client->routing.waited_ms = (int64_t)caller->waited_ms;
    return NULL;
}

/* The user is looked at for each request, since it may have been changed or created since the last.
 *
 * The replica cannot check what a script calls, or which keys a pattern names. This node's checks stand for the
 * replica's only if the rules are the same. */
const char *proxy_refusal(client *client, const command *row) {
    proxy *proxy = proxy_of(client);
    const session *session = &client->session;
    if (!proxy->has_user) proxy->has_user = proxy->hops && access_become(client, buffer_slice(&proxy->user));
    if (!proxy->has_user || !session->user->is_enabled)
        return "NOPERM This user does not exist on the primary, or is disabled there.";
    if (!session->gave_password && !session->user->takes_any_password)
        return "NOAUTH This user needs a password on the primary, and the connection has given none.";
    if (!session->gave_password && clients_are_protected_from(client->clients, &proxy->transport))
        return "DENIED The primary is in protected mode, and this connection is from another machine.";
    if (row->flags & (RUNS_SCRIPT | READS_UNNAMED_KEYS) && proxy->rights_digest &&
        proxy->rights_digest != session->user->rights_digest)
        return "NOPERM Scripts and SORT are forwarded only if this user's rules are the same on the primary.";
    if (session->database >= client->clients->host.dispatcher->store->database_count)
        return "ERR DB index is out of range on the primary";
    return proxy->hops > HOP_LIMIT ? "MASTERDOWN No primary is within 16 replicas. The command has not run." : NULL;
}

/* Ending. */

/* A client that quits runs nothing more, and is closed once its replies are written. A command that has begun and
 * cannot be repeated, such as MIGRATE, has to end first. */
static bool begin_return(proxy *proxy) {
    client *client = proxy->client;
    const wait_kind *wait = client->wait.kind;
    if (wait && !wait->is_before_command && !wait->write_request && !client->routing.unanswered) return false;
    if (client->state != CLIENT_OPEN) return true;
    client->state = CLIENT_QUITS;
    proxy->is_returning = true;
    if (client->routing.channel) channel_recall(client->routing.channel);
    client_touch(client);
    return true;
}

void proxy_recall(proxy *proxy) {
    proxy->is_recalled = true;
    proxy->unfed.length = 0;
    if (!begin_return(proxy)) list_append(&proxy->downlink->unserved, &proxy->in_unserved);
}

/* It comes after the turn's commands, so a command that came together with its CLIENT UNBLOCK has blocked by now. */
void proxy_serve(proxy *proxy) {
    if (proxy->unblock) blocking_unblock(proxy->client, proxy->unblock == UNBLOCK_WITH_ERROR);
    proxy->unblock = NO_UNBLOCK;
    if (!proxy->is_recalled || begin_return(proxy)) list_remove(&proxy->in_unserved);
}

const char *proxy_take(proxy *proxy, item item) {
    switch (item.kind) {
    case ITEM_DATA: take_data(proxy, item.bytes); return NULL;
    case ITEM_CALLER: {
        bool is_whole = frame_bytes(item.bytes) == item.bytes.length;
        Wire__Caller *caller = is_whole ? frame_unpack(&wire__caller__descriptor, item.bytes) : NULL;
        const char *problem = take_caller(proxy, caller);
        frame_release(caller);
        return problem;
    }
    case ITEM_STOP: proxy->is_stopped = true; return NULL;
    case ITEM_UNBLOCK:
        proxy->unblock = item.bytes.length ? UNBLOCK_WITH_ERROR : UNBLOCK_AS_TIMEOUT;
        list_append(&proxy->downlink->unserved, &proxy->in_unserved);
        return NULL;
    case ITEM_RECALL: proxy_recall(proxy); break;
    case ITEM_END:
        proxy->has_ended = true;
        proxy->has_gone = !item.bytes.length;
        proxy_feed(proxy);
        if (!proxy->has_gone) return NULL;
        break;
    case ITEM_GO: break;
    default: return "it has sent an item that only a primary sends";
    }
    proxy->is_stopped = false;
    proxy_make_writable(proxy);
    return NULL;
}
