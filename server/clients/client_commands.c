#include "common/number.h"
#include "server/clients/clients.h"
#include "server/clients/connection_commands.h"

enum { LABEL_LIMIT_BYTES = 64 * KIB };

static bool is_one_word(slice text) {
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] < '!' || text.data[i] > '~') return false;
    return text.length <= LABEL_LIMIT_BYTES;
}

static void set_label(buffer *label, slice text) {
    buffer_free(label);
    if (text.length) buffer_append(label, text);
}

bool client_name_is_valid(call *call, slice name) {
    if (is_one_word(name)) return true;
    reply_error(call->reply, "ERR Client names cannot contain spaces, newlines or special characters.");
    return false;
}

void client_set_name(client *client, slice name) { set_label(&client->name, name); }

static void id(call *call) { reply_integer(call->reply, (int64_t)client_of(call)->id); }

static void setname(call *call) {
    if (!client_name_is_valid(call, call->args[2])) return;
    client_set_name(client_of(call), call->args[2]);
    reply_ok(call->reply);
}

static void getname(call *call) {
    if (client_of(call)->name.length)
        reply_bulk(call->reply, buffer_slice(&client_of(call)->name));
    else
        reply_null(call->reply);
}

static void setinfo(call *call) {
    client *client = client_of(call);
    slice what = call->args[2];
    if (!slice_is(what, "lib-name") && !slice_is(what, "lib-ver")) {
        reply_error(call->reply, "ERR Unrecognized option '%.*s'", SLICE_QUOTE(what));
    } else if (!is_one_word(call->args[3])) {
        reply_error(call->reply, "ERR %.*s cannot contain spaces, newlines or special characters.", SLICE_QUOTE(what));
    } else {
        set_label(slice_is(what, "lib-name") ? &client->library_name : &client->library_version, call->args[3]);
        reply_ok(call->reply);
    }
}

static void print_flags(buffer *text, const client *client) {
    const session *session = &client->session;
    size_t start = text->length;
    if (session->is_subscribed) buffer_append_byte(text, 'P');
    if (session->transaction.is_open) buffer_append_byte(text, 'x');
    if (client->wait.kind) buffer_append_byte(text, 'b');
    if (session->transaction.is_spoiled) buffer_append_byte(text, 'd');
    if (client->fate == CLIENT_QUITS) buffer_append_byte(text, 'c');
    if (!client->transport->peer.port) buffer_append_byte(text, 'U');
    if (client->is_spared) buffer_append_byte(text, 'e');
    if (session->leaves_usage_alone) buffer_append_byte(text, 'T');
    if (text->length == start) buffer_append_byte(text, 'N');
}

static void print_endpoint(buffer *text, const char *field, const endpoint *address) {
    buffer_print(text, strchr(address->host, ':') ? " %s=[%s]:%d" : " %s=%s:%d", field, address->host, address->port);
}

static void print_label(buffer *text, const char *field, const buffer *label) {
    buffer_print(text, " %s=", field);
    buffer_append(text, buffer_slice(label));
}

/* The fields for buffers that Lapse does not have are there because clients parse them. */
static void print_client(buffer *text, const client *client) {
    const session *session = &client->session;
    const transaction *transaction = &session->transaction;
    int64_t now_ms = client->clients->host.clock->local_ms;
    buffer_print(text, "id=%" PRIu64, client->id);
    print_endpoint(text, "addr", &client->transport->peer);
    print_endpoint(text, "laddr", &client->transport->local);
    buffer_print(text, " fd=%d", client->transport->descriptor);
    print_label(text, "name", &client->name);
    buffer_print(text, " age=%" PRId64 " idle=%" PRId64 " flags=", (now_ms - client->created_ms) / 1000,
                 (now_ms - client->active_ms) / 1000);
    print_flags(text, client);
    buffer_print(text, " db=%d sub=%zu psub=%zu ssub=%zu multi=%" PRId64, session->database,
                 client->subscriptions[TO_CHANNEL].count, client->subscriptions[TO_PATTERN].count,
                 client->subscriptions[TO_SHARD_CHANNEL].count,
                 transaction->is_open ? (int64_t)transaction->count : -1);
    buffer_print(text, " qbuf=%zu qbuf-free=%zu argv-mem=0 multi-mem=%zu rbs=0 rbp=0 obl=0 oll=0 omem=%zu tot-mem=%zu",
                 client->unread.length, client->input.capacity - client->input.length, transaction->queue.length,
                 client_unsent_bytes(client),
                 sizeof *client + client->input.capacity + session->reply.bytes.capacity + transaction->queue.capacity);
    buffer_print(text, " events=%s%s cmd=%s user=default redir=-1 resp=%d", client->is_reading ? "r" : "",
                 client->transport->congested ? "w" : "", client->last_command ? client->last_command->name : "NULL",
                 session->reply.protocol);
    print_label(text, "lib-name", &client->library_name);
    print_label(text, "lib-ver", &client->library_version);
    buffer_append_byte(text, '\n');
}

static void reply_and_free(call *call, buffer *text) {
    reply_verbatim(call->reply, buffer_slice(text));
    buffer_free(text);
}

static void info(call *call) {
    buffer text = {0};
    print_client(&text, client_of(call));
    reply_and_free(call, &text);
}

static client *client_with_id(const clients *clients, int64_t id) {
    list_each (each, &clients->all, client, in_all)
        if (each->id == (uint64_t)id) return each;
    return NULL;
}

static void list_by_id(call *call) {
    buffer text = {0};
    for (size_t i = 3; i < call->count; i++) {
        int64_t id;
        if (!parse_integer(call->args[i], &id)) {
            reply_error(call->reply, "ERR Invalid client ID");
            buffer_free(&text);
            return;
        }
        const client *found = client_with_id(call->context, id);
        if (found) print_client(&text, found);
    }
    reply_and_free(call, &text);
}

static bool is_client_type(slice type) {
    return slice_is(type, "normal") || slice_is(type, "pubsub") || slice_is(type, "master") ||
           slice_is(type, "replica") || slice_is(type, "slave");
}

static void list(call *call) {
    bool has_type = call->count == 4 && slice_is(call->args[2], "type");
    if (call->count > 3 && slice_is(call->args[2], "id")) {
        list_by_id(call);
    } else if (call->count != 2 && !has_type) {
        call_syntax_error(call);
    } else if (has_type && !is_client_type(call->args[3])) {
        reply_error(call->reply, "ERR Unknown client type '%.*s'", SLICE_QUOTE(call->args[3]));
    } else {
        buffer text = {0};
        list_each (each, &((const clients *)call->context)->all, client, in_all)
            if (!has_type || slice_is(call->args[3], each->session.is_subscribed ? "pubsub" : "normal"))
                print_client(&text, each);
        reply_and_free(call, &text);
    }
}

static void set_reply_mode(call *call) {
    if (slice_is(call->args[2], "on")) {
        call->session->reply_mode = REPLY_ON;
        reply_ok(call->reply);
    } else if (slice_is(call->args[2], "off")) {
        call->session->reply_mode = REPLY_OFF;
    } else if (!slice_is(call->args[2], "skip")) {
        call_syntax_error(call);
    } else if (call->session->reply_mode == REPLY_ON) {
        call->session->reply_mode = REPLY_SKIP_NEXT;
    }
}

static void set_switch(call *call, bool *value) {
    if (!slice_is(call->args[2], "on") && !slice_is(call->args[2], "off")) {
        call_syntax_error(call);
        return;
    }
    *value = slice_is(call->args[2], "on");
    reply_ok(call->reply);
}

static void no_evict(call *call) { set_switch(call, &client_of(call)->is_spared); }

static void no_touch(call *call) { set_switch(call, &call->session->leaves_usage_alone); }

static void unblock(call *call) {
    bool with_error = call->count == 4 && slice_is(call->args[3], "error");
    int64_t id;
    if (call->count > 4) {
        call_subcommand_error(call);
        return;
    }
    if (call->count == 4 && !with_error && !slice_is(call->args[3], "timeout")) {
        reply_error(call->reply, "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
        return;
    }
    if (!call_integer(call, call->args[2], &id)) return;
    client *found = client_with_id(call->context, id);
    reply_integer(call->reply, found && found->wait.kind);
    if (found && found->wait.kind)
        blocking_interrupt(found, with_error ? "UNBLOCKED client unblocked via CLIENT UNBLOCK" : NULL);
}

enum { OWN = NOT_IN_SCRIPT | WHILE_LOADING, OTHERS = OWN | ADMIN };

static const command client_rows[] = {
    {"id", id, .arity = 2, .flags = OWN, .summary = "Get this connection's id."},
    {"setname", setname, .arity = 3, .flags = OWN, .summary = "Name this connection."},
    {"getname", getname, .arity = 2, .flags = OWN, .summary = "Get this connection's name."},
    {"setinfo", setinfo, .arity = 4, .flags = OWN, .summary = "Say which library this connection uses."},
    {"info", info, .arity = 2, .flags = OWN, .summary = "Describe this connection."},
    {"list", list, .arity = -2, .flags = OTHERS, .summary = "Describe the connections."},
    {"reply", set_reply_mode, .arity = 3, .flags = OWN | NOT_IN_MULTI,
     .summary = "Turn replies off or on, or skip the next."},
    {"no-evict", no_evict, .arity = 3, .flags = OTHERS, .summary = "Keep this connection open when buffers are short."},
    {"no-touch", no_touch, .arity = 3, .flags = OWN,
     .summary = "Keep this connection's commands from counting as uses of keys."},
    {"unblock", unblock, .arity = -3, .flags = OTHERS, .summary = "End another connection's wait."},
    {0},
};

static const command rows[] = {
    {"client", .arity = -2, .subcommands = client_rows, .summary = "Inspect and control connections."},
    {0},
};

const command_family client_commands = {"connection", rows};
