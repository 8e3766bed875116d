#include "server/clients/connection_commands.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "common/number.h"
#include "server/clients/clients.h"
#include "server/commands/transaction.h"
#include "server/commands/version.h"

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

static void echo(call *call) { reply_bulk(call->reply, call->args[1]); }

static void quit(call *call) {
    client_of(call)->fate = CLIENT_QUITS;
    reply_ok(call->reply);
}

/* Digests have one length, so the time that comparing takes says nothing about the password. */
static bool is_same_secret(slice one, slice other) {
    unsigned char digests[2][SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)one.data, one.length, digests[0]);
    SHA256((const unsigned char *)other.data, other.length, digests[1]);
    return CRYPTO_memcmp(digests[0], digests[1], SHA256_DIGEST_LENGTH) == 0;
}

static bool authenticate(call *call, slice user, slice password) {
    slice required = buffer_slice(&((const clients *)call->context)->host.options->password);
    if (slice_equals(user, SLICE("default")) && (!required.length || is_same_secret(password, required)))
        return call->session->is_authenticated = true;
    reply_error(call->reply, "WRONGPASS invalid username-password pair or user is disabled.");
    return false;
}

static void auth(call *call) {
    if (call->count > 3)
        call_syntax_error(call);
    else if (call->count == 2 && !call->dispatcher->needs_password)
        reply_error(call->reply, "ERR AUTH <password> called without any password configured for the default user. "
                                 "Are you sure your configuration is correct?");
    else if (authenticate(call, call->count == 3 ? call->args[1] : SLICE("default"), call->args[call->count - 1]))
        reply_ok(call->reply);
}

typedef struct greeting {
    int64_t protocol;
    const slice *credentials, *name;
} greeting;

static bool parse_greeting(call *call, greeting *greeting) {
    if (call->count > 1 && !parse_integer(call->args[1], &greeting->protocol)) {
        reply_error(call->reply, "ERR Protocol version is not an integer or out of range");
        return false;
    }
    if (greeting->protocol != 2 && greeting->protocol != 3) {
        reply_error(call->reply, "NOPROTO unsupported protocol version");
        return false;
    }
    for (size_t i = 2; i < call->count; i++) {
        if (slice_is(call->args[i], "auth") && i + 2 < call->count) {
            greeting->credentials = &call->args[i + 1];
            i += 2;
        } else if (slice_is(call->args[i], "setname") && i + 1 < call->count) {
            greeting->name = &call->args[++i];
            if (!client_name_is_valid(call, *greeting->name)) return false;
        } else {
            reply_error(call->reply, "ERR Syntax error in HELLO option '%.*s'", SLICE_QUOTE(call->args[i]));
            return false;
        }
    }
    return true;
}

static void hello(call *call) {
    greeting asked = {.protocol = call->reply->protocol};
    if (!parse_greeting(call, &asked)) return;
    if (asked.credentials && !authenticate(call, asked.credentials[0], asked.credentials[1])) return;
    if (!call->session->is_authenticated && call->dispatcher->needs_password) {
        reply_error(call->reply, "NOAUTH HELLO must be called with the client already authenticated, otherwise the "
                                 "HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and "
                                 "select the RESP protocol version at the same time");
        return;
    }
    if (asked.name) client_set_name(client_of(call), *asked.name);

    reply *reply = call->reply;
    reply->protocol = (int)asked.protocol;
    reply_map(reply, 7);
    reply_text(reply, "server");
    reply_text(reply, "redis");
    reply_text(reply, "version");
    reply_text(reply, REDIS_VERSION);
    reply_text(reply, "proto");
    reply_integer(reply, asked.protocol);
    reply_text(reply, "id");
    reply_integer(reply, (int64_t)client_of(call)->id);
    reply_text(reply, "mode");
    reply_text(reply, "standalone");
    reply_text(reply, "role");
    reply_text(reply, call->store->is_replica ? "replica" : "master");
    reply_text(reply, "modules");
    reply_array(reply, 0);
}

static void reset(call *call) {
    client *client = client_of(call);
    transaction_reset(call->dispatcher, call->session);
    client_withdraw(client);
    buffer_free(&client->name);
    call->session->reply_mode = REPLY_ON;
    client->is_spared = false;
    call->session->database = 0;
    call->session->is_authenticated = !call->dispatcher->needs_password;
    call->session->leaves_usage_alone = false;
    call->reply->protocol = 2;
    reply_status(call->reply, SLICE("RESET"));
}

enum { ANY_TIME = NOT_IN_SCRIPT | BEFORE_AUTH | WHILE_LOADING | WHILE_BUSY | FAST };

static const command rows[] = {
    {"ping", ping, .arity = -1, .flags = FAST | WHILE_SUBSCRIBED, .summary = "Answer PONG, or with a message."},
    {"echo", echo, .arity = 2, .flags = FAST | WHILE_LOADING, .summary = "Answer with a message."},
    {"quit", quit, .arity = -1, .flags = ANY_TIME | NOT_QUEUED | WHILE_SUBSCRIBED, .summary = "Close the connection."},
    {"auth", auth, .arity = -2, .flags = ANY_TIME, .summary = "Give the password."},
    {"hello", hello, .arity = -1, .flags = ANY_TIME,
     .summary = "Choose the protocol, and perhaps give the password and a name."},
    {"reset", reset, .arity = 1, .flags = ANY_TIME | NOT_QUEUED | WHILE_SUBSCRIBED,
     .summary = "Make the connection as good as new."},
    {0},
};

const command_family connection_commands = {"connection", rows};
