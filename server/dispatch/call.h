/* One run of a command, as its handler sees it, and the helpers that handlers share. A helper that returns false has
 * already replied with the error. */
#pragma once

#include "server/dispatch/command.h"
#include "server/dispatch/session.h"
#include "server/store/change.h"

typedef enum call_origin { FROM_CLIENT, FROM_TRANSACTION, FROM_SCRIPT } call_origin;

struct call {
    const slice *args; /* the name comes first */
    size_t count;
    session *session;
    reply *reply; /* the session's reply */
    store *store;
    call_origin origin; /* only a call FROM_CLIENT may block */
    bool is_skipped;    /* CLIENT REPLY SKIP came before it */

    struct dispatcher *dispatcher;
    struct known_command *known;
    void *context;        /* what the command's family was registered with */
    bool is_without_data; /* the node's role and state do not forbid it: see RUN_WITHOUT_DATA */
    size_t request_bytes; /* on the wire, if it has just come from a client; else 0 */
};

/* Looks up a key of any type in the session's database. This updates the key's LRU or LFU data and, unless the command
 * writes, counts as a keyspace hit or miss. */
key_ref call_find_any(call *call, slice key);

/* Like call_find_any, but replies WRONGTYPE if the key exists and has another type. A compressed string is
 * decompressed, or the reply says why it cannot be. */
bool call_find(call *call, slice key, value_type type, key_ref *found);
bool call_has_type(call *call, key_ref *found, value_type type);

/* Like call_find_to_read, for a command that reads a part of one string: see store_decompress_for_part. */
bool call_find_part(call *call, slice key, key_ref *found);

/* Replies with what store_decompress has found wrong. */
void call_value_error(call *call, slice key, const char *problem);

/* Like call_find_any and call_find, but they count a hit or a miss even in a command that writes. */
key_ref call_read_any(call *call, slice key);
bool call_find_to_read(call *call, slice key, value_type type, key_ref *found);

/* Finds the first of the keys that exists, which must have this type. `found->entry` is NULL if none exists. */
bool call_find_first(call *call, const slice *keys, size_t count, value_type type, key_ref *found);

/* A lookup that counts a hit or a miss, but leaves the key's LRU or LFU data alone, as TTL does. */
key_ref call_peek(call *call, slice key);

/* A lookup with no side effects, for a row's callbacks. Returns NULL if the key is absent or expired. */
const entry *call_inspect(const call *call, slice key);

/* For commands such as SUNIONSTORE: replies with `count`, and replaces the key's value with an empty collection, to
 * which the handler must add that many members. If `count` is 0, it deletes the key. */
key_ref call_replace(call *call, slice key, value_type type, size_t count);

/* Sets the keyspace event of the command's next change. The first change has the row's `event` by default. */
static inline void call_label(call *call, event event) { journal_label(&call->store->journal, event); }

bool call_integer(call *call, slice text, int64_t *value);
bool call_database(call *call, slice text, int *database);

/* Replies with a part of a string key's value. A large part is sent from the store's memory, without a copy. */
void call_reply_string(call *call, const entry *entry, slice part);

/* Replies with the plain form of a compressed value of this key, or with an error in its place. */
bool call_reply_compressed(call *call, slice key, slice value);

/* The same for the value of a field in either form. The hash's key is the first argument. */
static inline bool call_reply_field_value(call *call, const member *field) {
    if (field->is_compressed) return call_reply_compressed(call, call->args[1], field->value);
    reply_bulk(call->reply, field->value);
    return true;
}

/* For commands such as MGET, which can repeat one large value any number of times. If the reply written since `mark` is
 * over 2 GiB, this replaces it with an error and returns false. */
bool call_reply_fits(call *call, size_t mark);

/* Whether CLIENT REPLY drops this call's reply. */
static inline bool call_is_muted(const call *call) { return call->is_skipped || call->session->reply_mode != REPLY_ON; }

/* Declares that what was written since `mark` is push messages, which are sent even if the call is muted. */
static inline void call_keep_pushes(call *call, size_t mark) {
    if (call_is_muted(call))
        buffer_append(&call->session->kept_pushes, slice_after(buffer_slice(&call->reply->bytes), mark));
}

/* The command's name as errors give it: "get", or "client|list". */
const char *call_name(const call *call);

/* Whether MONITOR and the slow log must hide the argument at `index`. */
bool call_argument_is_secret(const call *call, size_t index);

/* For `is_secret` in the row of a command with the option `AUTH username password`. */
bool follows_auth_option(const call *call, size_t index);

/* Replies with "ERR " and the problem, and returns false. */
static inline bool call_refuse(call *call, const char *problem) {
    reply_error(call->reply, "ERR %s", problem);
    return false;
}

void call_syntax_error(call *call);
void call_type_error(call *call);
void call_arity_error(call *call);

/* For a subcommand whose arity only its handler knows. */
void call_subcommand_error(call *call);
