/* A command as its handler sees it. Helpers that return false have replied with the error. */
#pragma once

#include "server/dispatch/command.h"
#include "server/dispatch/session.h"
#include "server/store/change.h"

typedef enum call_origin { FROM_CLIENT, FROM_TRANSACTION, FROM_SCRIPT } call_origin;

struct call {
    const slice *args; /* the name comes first */
    size_t count;
    session *session;
    reply *reply; /* the session's */
    store *store;
    call_origin origin; /* only a call from a client may block */
    bool is_skipped;    /* CLIENT REPLY SKIP came before it */

    struct dispatcher *dispatcher;
    struct known_command *known;
    void *context; /* what the command's family was registered with */
};

/* Looks a key up in the session's database, whatever its type. This counts as a use of the key, and in a command that
 * does not write as a hit or a miss. */
key_ref call_find_any(call *call, slice key);

/* The same for a key that must be absent or of one type. */
bool call_find(call *call, slice key, value_type type, key_ref *found);
bool call_has_type(call *call, const key_ref *found, value_type type);

/* The same again for a key that a writing command reads, so that it counts as a hit or a miss there too. */
key_ref call_read_any(call *call, slice key);
bool call_find_to_read(call *call, slice key, value_type type, key_ref *found);

/* The first of several keys that exists, which must be of this type. Its entry is NULL if there is none. */
bool call_find_first(call *call, const slice *keys, size_t count, value_type type, key_ref *found);

/* A lookup for commands such as TTL, which count as a hit or a miss but not as a use. */
key_ref call_peek(call *call, slice key);

/* A lookup for `growth_bytes`, which has no effect: the live entry, or NULL. */
const entry *call_foresee(const call *call, slice key);

/* For the STORE forms: replies with the count, and gives the key an empty collection that the command must then fill
 * with that many members. With none, it deletes the key. */
key_ref call_replace(call *call, slice key, value_type type, size_t count);

/* The command's next change is announced as this event. Its first has the event of its row without this. */
static inline void call_label(call *call, event event) { journal_label(&call->store->journal, event); }

bool call_integer(call *call, slice text, int64_t *value);
bool call_database(call *call, slice text, int *database);

/* Replies with a part of a string key's value. A large one is sent from where it lies. */
void call_reply_string(call *call, const entry *entry, slice part);

/* For commands such as MGET, which can repeat one large value any number of times. Once what has been written since
 * `mark` is over the limit, an error takes its place. */
bool call_reply_fits(call *call, size_t mark);

/* As errors name it: "get", or "client|list". */
const char *call_name(const call *call);

/* Whether MONITOR and the slow log must hide the argument at `index`. */
bool call_argument_is_secret(const call *call, size_t index);

/* For `is_secret` in the row of a command with the option `AUTH username password`. */
bool follows_auth_option(const call *call, size_t index);

void call_syntax_error(call *call);
void call_type_error(call *call);
void call_arity_error(call *call);

/* For a subcommand whose arity only its handler knows. */
void call_subcommand_error(call *call);
