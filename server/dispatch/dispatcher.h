/* Finds the command that a request names, decides whether it may run, runs it and commits its changes.
 *
 * A client's request goes through dispatcher_find, call_init and dispatcher_handle. The dispatcher knows
 * nothing of users, statistics or the node's role: the modules that do give it hooks. */
#pragma once

#include "server/dispatch/call.h"
#include "server/dispatch/key_use.h"
#include "server/dispatch/ttl_rules.h"

/* The counts behind INFO commandstats. */
typedef struct command_stats {
    uint64_t calls, rejected, failed;
    int64_t untimed_calls_left; /* calls until the next is timed; stats_hooks.run sets it */
    struct timing *timing;      /* owned by the statistics hooks */
} command_stats;

/* A registered command or subcommand: its row, and what the dispatcher keeps about it. */
typedef struct known_command {
    const command *row;
    const command_family *family;
    void *context;
    command_stats stats;
    slice request_name; /* the name after `rename-command`; empty if disabled, or for a subcommand */
    char name[48];      /* "get", or "client|list" */
    char title[24];     /* "GET", or "CLIENT" */
    struct known_command *parent, *subcommands;
    size_t subcommand_count;
    unsigned categories; /* ACL_KEYSPACE, ACL_READ… */
    key_use key_use;
} known_command;

/* A request or a reply of this size can make even a FAST command slow. */
enum { LARGE_CALL_BYTES = 16 * KIB };

/* Callbacks that time and count commands. They must be set before the first command runs. */
typedef struct stats_hooks {
    /* Runs the call with dispatcher_execute, times it, and updates the cached clock. */
    void (*run)(struct stats_hooks *stats, call *call);
    /* A call that did not go through `run` has made a reply of LARGE_CALL_BYTES or more. */
    void (*note_large_reply)(struct stats_hooks *stats, const call *call);
    /* `error` is in RESP, with its leading "-". `call` is NULL if the request could not be parsed. */
    void (*note_error)(struct stats_hooks *stats, const call *call, slice error);
    void (*reset_statistics)(struct stats_hooks *stats);
    /* A client's request has been run or queued, and it or its reply has at least `noted_bytes`. */
    void (*note_sizes)(struct stats_hooks *stats, const call *call, size_t request_bytes, size_t reply_bytes);
    size_t noted_bytes;
} stats_hooks;

/* Callbacks that check a user's rights. They are used only for restricted sessions, and calls of the right arity. */
typedef struct acl_hooks {
    /* Returns NULL if the call is allowed. Otherwise it adds to the ACL log and returns the error reply, which is valid
     * until the next check. */
    const char *(*check)(const call *call);
    /* The same test, without logging. */
    bool (*allows)(const call *call);
    /* Whether the user may make this call and read every key, as SORT BY needs. */
    bool (*allows_any_key)(const call *call);
    bool needs_password; /* a new session must authenticate first */
} acl_hooks;

/* Callbacks that ask the node whether its state allows a command. They must be set before the first command runs. */
typedef struct availability_hooks {
    /* The error reply for a command with these flags, or NULL. */
    const char *(*refusal)(const struct availability_hooks *hooks, unsigned flags);
    bool (*is_loading)(const struct availability_hooks *hooks);
    /* For a command whose row has a feature level. The first returns the error reply if some node lacks the level, or
     * NULL. The second is called when such a command has changed data. */
    const char *(*feature_refusal)(struct availability_hooks *hooks, unsigned level);
    void (*note_feature)(struct availability_hooks *hooks, unsigned level);
    /* On a replica, the error reply that names its primary; else NULL. */
    const char *(*redirection)(struct availability_hooks *hooks);
} availability_hooks;

/* Callbacks for the sample of requests. Both are NULL if there is none. */
typedef struct call_sample {
    int64_t calls_left; /* each call takes its call_sample_cost off */
    /* Is told of a call that has run and brought `calls_left` to 0 or below, and raises that again. */
    void (*note)(void *context, const call *call, size_t reply_bytes);
    /* A key's recent requests, if it is among the hottest; else 0. */
    double (*count_requests)(void *context, int database, slice key);
    void *context;
} call_sample;

static inline int64_t call_sample_cost(const call *call, size_t reply_bytes) {
    return 1 + (int64_t)((call->request_bytes + reply_bytes) / KIB);
}

enum { COMMAND_LIMIT = 384, COMMAND_SLOTS = 1024 };

/* The keys that a blocked command waits for, and the type that it needs. */
typedef struct wanted_keys {
    value_type type;
    const slice *keys;
    size_t count;

    /* For a command that needs more than a key of the type: whether it would reply if it ran now. It changes nothing.
     */
    bool (*has_answer)(call *call);
    bool minds_loss; /* it is also asked when one of the keys has been deleted or replaced */
} wanted_keys;

/* Whose command is changing the data. */
typedef struct command_source {
    const session *session;       /* a client's; NULL if no client's request is running */
    const known_command *request; /* what the client has sent, such as EXEC */
    const known_command *command; /* the command that began last, which may be a part of that */
} command_source;

typedef struct dispatcher {
    store *store;
    command_source running;
    ttl_rules ttl_rules;

    availability_hooks *availability;
    int depth; /* clients' commands now running: above 1 only while a slow script serves other clients */
    bool is_busy_with_function; /* that slow script is a function */

    /* Called when FLUSHALL has emptied the databases. Returns true if it will send the reply itself. */
    bool (*after_flush)(void *context, call *call);
    void *flush_context;

    /* Blocks the call's client, and runs the call again once one of the keys holds the wanted type. After the timeout,
     * unless that is 0, the reply is a null array. Set by the clients module. */
    void (*block)(call *call, wanted_keys wanted, int64_t timeout_ms);

    /* Whether the script or function that `argument` names has the flag `no-writes`. Set by the script engine. */
    bool (*declares_no_writes)(const known_command *known, slice argument);

    size_t command_count;
    known_command commands[COMMAND_LIMIT]; /* in the order of registration */
    struct command_slot {
        uint64_t prefix;
        size_t length;
        known_command *command;
    } slots[COMMAND_SLOTS];

    meter subscription_memory; /* the memory of subscriptions and watched keys */
    key_index watches;
    size_t watching_sessions;
    observer watcher;

    stats_hooks *stats;
    acl_hooks *acl;
    uint64_t commands_run;
    call_sample sample;
} dispatcher;

extern const metric dispatcher_metrics[];

/* Only the transaction commands are registered at first. */
dispatcher *dispatcher_create(store *store, meter *meter);
void dispatcher_destroy(dispatcher *dispatcher);

/* The family's handlers get `context` in their calls. */
void dispatcher_register(dispatcher *dispatcher, const command_family *family, void *context);

/* The command or subcommand that the words name, or NULL. For an unknown subcommand it returns the parent command. */
known_command *dispatcher_find(dispatcher *dispatcher, const slice *args, size_t count);

/* Like dispatcher_find, but by the names from before `rename-command`, which ACL rules use. It is a linear search. */
known_command *dispatcher_find_original(dispatcher *dispatcher, const slice *args, size_t count);

/* Applies the `rename-command` lines, which must outlive the dispatcher. Call it once all commands are registered. If
 * it fails, `problem` says where and why. With `findings`, it goes on behind a line that is wrong. */
struct user_lines;
struct findings;
bool dispatcher_rename(dispatcher *dispatcher, const struct user_lines *lines, buffer *problem,
                       struct findings *findings);

static inline bool command_is_disabled(const known_command *known) {
    return !(known->parent ? known->parent : known)->request_name.length;
}

/* Makes the call for a request of at least one word. `known` is what dispatcher_find returned. The call is made in
 * place, since copying a struct whose fields have just been stored stalls the CPU. */
static inline void call_init(call *call, dispatcher *dispatcher, session *session, known_command *known,
                             const slice *args, size_t count, call_origin origin) {
    *call = (struct call){args,   count, session,    &session->reply, dispatcher->store,
                          origin, false, dispatcher, known,           known ? known->context : NULL};
}

static inline bool command_takes(const command *row, size_t count) {
    return row->arity > 0 ? count == (size_t)row->arity : count >= (size_t)-row->arity;
}

static inline bool call_names_a_row(const call *call) {
    return call->known && !(call->known->subcommands && call->count > 1);
}

static inline bool call_is_well_formed(const call *call) {
    return call_names_a_row(call) && command_takes(call->known->row, call->count);
}

/* Whether CLIENT PAUSE WRITE delays this request. */
static inline bool dispatcher_may_write(const dispatcher *dispatcher, const known_command *known, const slice *args,
                                        size_t count) {
    return command_may_write(known->row) &&
           !(known->row->flags & RUNS_SCRIPT && count > 1 && dispatcher->declares_no_writes(known, args[1]));
}

/* Whether the session must authenticate before it may run commands. */
static inline bool session_needs_auth(const dispatcher *dispatcher, const session *session) {
    return !session->is_authenticated && dispatcher->acl && dispatcher->acl->needs_password;
}

/* Handles a client's request: refuses it, queues it in a transaction, or runs and commits it. */
void dispatcher_handle(call *call);

/* In place of dispatcher_handle: refuses the request with this error. */
void dispatcher_refuse(call *call, const char *error);

/* Answers a request that is dropped without being parsed. */
void dispatcher_refuse_unread(dispatcher *dispatcher, session *session, const char *error);

/* Whether there is memory to subscribe to, or watch, all of the call's arguments. If not, it replies with OOM. */
bool dispatcher_admits_subscriptions(call *call);

/* The steps of dispatcher_handle. Transactions and scripts call them directly, and commit once at their end. */

/* The error reply if ACL rules forbid the call, or NULL. The call must have the right arity. */
static inline const char *dispatcher_denial(const call *call) {
    return call->session->is_restricted ? call->dispatcher->acl->check(call) : NULL;
}

/* The part of dispatcher_refusal that few calls need: feature levels, and a script that is running. */
const char *dispatcher_rare_refusal(const call *call);

/* The error reply if the node's state (a replica, loading, busy) forbids the call's command, or NULL. */
static inline const char *dispatcher_refusal(const call *call) {
    const dispatcher *dispatcher = call->dispatcher;
    const char *refusal = dispatcher->availability->refusal(dispatcher->availability, call->known->row->flags);
    return refusal || (!call->known->row->feature_level && dispatcher->depth <= 1) ? refusal
                                                                                   : dispatcher_rare_refusal(call);
}

/* The error reply that sends the session to the primary for a command with these flags, or NULL. */
static inline const char *dispatcher_redirection(const dispatcher *dispatcher, const session *session, unsigned flags) {
    bool applies = session->follows_redirects && flags & (session->reads_on_replica ? WRITES : WRITES | READS);
    return applies ? dispatcher->availability->redirection(dispatcher->availability) : NULL;
}

/* The error reply that any write would get now, or NULL. */
static inline const char *dispatcher_write_refusal(const dispatcher *dispatcher) {
    return dispatcher->availability->refusal(dispatcher->availability, WRITES | WHILE_LOADING);
}

static inline bool dispatcher_is_loading(const dispatcher *dispatcher) {
    return dispatcher->availability->is_loading(dispatcher->availability);
}

/* Whether a slow script is running further up the stack. It must not be called from a command. */
static inline bool dispatcher_is_busy(const dispatcher *dispatcher) { return dispatcher->depth > 0; }

/* The error reply while a slow script is running. */
const char *dispatcher_busy_error(const dispatcher *dispatcher);

/* Runs a known command of the right arity. */
void dispatcher_run(call *call);

/* Counts the error with which a script's call is refused. */
void dispatcher_note_refusal(const call *call, const char *error);

/* Runs the handler and counts the call. Only dispatcher_run and stats_hooks.run call it. */
static inline void dispatcher_execute(call *call) {
    call_label(call, call->known->row->event);
    call->dispatcher->running.command = call->known;
    call->known->row->run(call);
    call->known->stats.calls++;
    call->dispatcher->commands_run++;
}

#define OOM_ERROR "OOM command not allowed when used memory > 'maxmemory'."
#define BUFFER_OOM_ERROR(what)                                                                                         \
    "OOM the " what " is larger than buffer-allowance, and the machine or container has no room for it now"
#define ARITY_PROBLEM "wrong number of arguments for '%s' command"
