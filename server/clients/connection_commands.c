/* PING, ECHO, QUIT, AUTH, HELLO and RESET. */
#include "server/clients/connection_commands.h"

#include "common/number.h"
#include "server/clients/clients.h"
#include "server/dispatch/transaction.h"
#include "server/dispatch/version.h"

static void ping(call *call) {
    if (call->count > 2) {
        call_arity_error(call);
    } else if (call->session->is_subscribed && call->reply->protocol == 2) {
        reply_array(call->reply, 2);
        reply_text(call->reply, "pong");
        reply_bulk(call->reply, call->count == 2 ? call->args[1] : SLICE(""));
    } else if (call->count == 2) {
        reply_bulk(call->reply, call->args[1]);
    } else {
        reply_status(call->reply, SLICE("PONG"));
    }
}

static void echo(call *call) {
    blob *shared = call->reply->takes_blobs ? store_argument_blob(call->store, call->args[1]) : NULL;
    if (shared)
        reply_shared_bulk(call->reply, shared, call->args[1]);
    else
        reply_bulk(call->reply, call->args[1]);
}

static void quit(call *call) {
    client_of(call)->state = CLIENT_QUITS;
    reply_ok(call->reply);
}

static void auth(call *call) {
    if (call->count > 3)
        call_syntax_error(call);
    else if (call->count == 2 && client_of(call)->clients->access.default_user->takes_any_password)
        reply_error(call->reply, "ERR AUTH <password> called without any password configured for the default user. "
                                 "Are you sure your configuration is correct?");
    else if (access_authenticate(call, call->count == 3 ? call->args[1] : DEFAULT_USER_NAME,
                                 call->args[call->count - 1]))
        reply_ok(call->reply);
}

typedef struct hello_options {
    int64_t protocol;
    const slice *credentials, *name;
} hello_options;

static bool parse_hello_options(call *call, hello_options *hello_options) {
    if (call->count > 1 && !parse_integer(call->args[1], &hello_options->protocol)) {
        reply_error(call->reply, "ERR Protocol version is not an integer or out of range");
        return false;
    }
    if (hello_options->protocol != 2 && hello_options->protocol != 3) {
        reply_error(call->reply, "NOPROTO unsupported protocol version");
        return false;
    }
    for (size_t i = 2; i < call->count; i++) {
        if (slice_is(call->args[i], "auth") && i + 2 < call->count) {
            hello_options->credentials = &call->args[i + 1];
            i += 2;
        } else if (slice_is(call->args[i], "setname") && i + 1 < call->count) {
            hello_options->name = &call->args[++i];
            if (!client_name_is_valid(call, *hello_options->name)) return false;
        } else {
            reply_error(call->reply, "ERR Syntax error in HELLO option '%.*s'", SLICE_QUOTE(call->args[i]));
            return false;
        }
    }
    return true;
}

static void hello(call *call) {
    hello_options asked = {.protocol = call->reply->protocol};
    if (!parse_hello_options(call, &asked)) return;
    if (asked.credentials && !access_authenticate(call, asked.credentials[0], asked.credentials[1])) return;
    if (session_needs_auth(call->dispatcher, call->session)) {
        reply_error(call->reply, "NOAUTH HELLO must be called with the client already authenticated, otherwise the "
                                 "HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and "
                                 "select the RESP protocol version at the same time");
        return;
    }
    if (asked.name) client_set_name(client_of(call), *asked.name);

    reply *reply = call->reply;
    reply->protocol = (int)asked.protocol;
    const char *zone = client_of(call)->clients->host.options->zone;
    reply_map(reply, *zone ? 8 : 7);
    reply_named_text(reply, "server", "redis");
    reply_named_text(reply, "version", REDIS_VERSION);
    reply_named_integer(reply, "proto", asked.protocol);
    reply_named_integer(reply, "id", (int64_t)client_of(call)->id);
    reply_named_text(reply, "mode", "standalone");
    reply_named_text(reply, "role", store_is_replica(call->store) ? "replica" : "master");
    reply_text(reply, "modules");
    reply_array(reply, 0);
    if (*zone) reply_named_text(reply, "availability_zone", zone);
}

static void reset(call *call) {
    client *client = client_of(call);
    transaction_reset(call->dispatcher, call->session);
    client_clear_modes(client);
    buffer_free(&client->name);
    call->session->reply_mode = REPLY_ON;
    client->is_no_evict = false;
    client->fresh.mode = READS_BY_DEFAULT;
    call->session->database = 0;
    access_reset_client(client);
    call->session->is_no_touch = false;
    call->session->reads_on_replica = false;
    call->reply->protocol = 2;
    reply_status(call->reply, SLICE("RESET"));
}

enum { ANY_TIME = NOT_IN_SCRIPT | BEFORE_AUTH | WHILE_LOADING | WHILE_BUSY | FAST };

static const command rows[] = {
    {"ping", ping, .arity = -1, .flags = SAME_ON_ANY_NODE | FAST | WHILE_SUBSCRIBED,
     .summary = "Answer PONG, or with a message."},
    {"echo", echo, .arity = 2, .flags = SAME_ON_ANY_NODE | FAST | WHILE_LOADING, .summary = "Answer with a message."},
    {"quit", quit, .arity = -1, .flags = ANY_TIME | NOT_QUEUED | WHILE_SUBSCRIBED, .summary = "Close the connection."},
    {"auth", auth, .arity = -2, .flags = ANY_TIME, .secret_from = 1, .summary = "Become a user, by its password."},
    {"hello", hello, .arity = -1, .flags = ANY_TIME, .is_secret = follows_auth_option,
     .summary = "Choose the protocol, and perhaps authenticate and name the connection."},
    {"reset", reset, .arity = 1, .flags = ANY_TIME | NOT_QUEUED | WHILE_SUBSCRIBED,
     .summary = "Make the connection as good as new."},
    {0},
};

const command_family connection_commands = {GROUP_CONNECTION, rows};
