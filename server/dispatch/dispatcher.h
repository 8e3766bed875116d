/* Finds the command that a request names, decides whether it may run, runs it and commits. */
#pragma once

#include "server/dispatch/call.h"
#include "server/dispatch/key_use.h"

typedef struct command_tally {
    uint64_t calls, rejected, failed;
    int64_t unseen_calls_left; /* before the next one goes through the statistics hooks, which sets this */
    struct timing *timing;     /* the statistics hooks's */
} command_tally;

typedef struct known_command {
    const command *row;
    const command_family *family;
    void *context;
    command_tally tally;
    slice request_name; /* of a command, not a subcommand: what clients call it by. Empty if it is disabled. */
    char name[48];      /* "get", or "client|list" */
    char title[24];     /* "GET", or "CLIENT" */
    struct known_command *parent, *subcommands;
    size_t subcommand_count;
    unsigned categories; /* as traits.h has them */
    key_use key_use;
} known_command;

/* A request or a reply of this size can make even a FAST command slow. */
enum { BULKY_BYTES = 16 * KIB };

/* Whoever measures the commands. There has to be one before any runs. */
typedef struct stats_hooks {
    /* Runs the call with dispatcher_execute, and ticks the clock after it. */
    void (*run)(struct stats_hooks *stats, call *call);
    /* A call that did not go through `run` has made a reply of BULKY_BYTES or more. */
    void (*note_bulky_reply)(struct stats_hooks *stats, const call *call);
    /* The error is as on the wire. The call is NULL if there was no request. */
    void (*note_error)(struct stats_hooks *stats, const call *call, slice error);
    void (*reset_statistics)(struct stats_hooks *stats);
} stats_hooks;

/* Whoever knows the users' rights. It is asked only about a restricted session's calls, of the right arity. */
typedef struct acl_hooks {
    /* An error reply, good until the next, or NULL. It logs what it refuses. */
    const char *(*check)(const call *call);
    bool (*allows)(const call *call);
    /* Whether the call may also read keys that it does not name. */
    bool (*allows_any_key)(const call *call);
    bool needs_password; /* the default user does, so a new session has to authenticate */
} acl_hooks;

/* Asks the node whether its state allows a command. They must be set before the first command runs. */
typedef struct availability_hooks {
    /* The error reply for a command with these flags, or NULL. */
    const char *(*refusal)(const struct availability_hooks *hooks, unsigned flags);
    bool (*is_loading)(const struct availability_hooks *hooks);
    /* For a command whose row has a feature level: the error reply if some node lacks that, or NULL; and that the
     * command has changed something. */
    const char *(*feature_refusal)(struct availability_hooks *hooks, unsigned level);
    void (*note_feature)(struct availability_hooks *hooks, unsigned level);
} availability_hooks;

enum { COMMAND_LIMIT = 384, COMMAND_SLOTS = 1024 };

typedef struct wanted_keys {
    value_type type;
    const slice *keys;
    size_t count;
} wanted_keys;

typedef struct dispatcher {
    store *store;

    availability_hooks *availability;
    int depth; /* of the clients' commands that are running: a slow script lets others in */

    /* FLUSHALL has emptied the databases. Returns whether it will send the reply. */
    bool (*after_flush)(void *context, call *call);
    void *flush_context;

    /* Leaves a call from a client unanswered, to be run again once one of the keys holds that type. After the timeout,
     * unless that is 0, the answer is a null array. The clients provide it. */
    void (*block)(call *call, wanted_keys wanted, int64_t timeout_ms);

    /* Whether the script that EVAL or EVALSHA names by this argument has the flag `no-writes`. The script engine
     * provides it. */
    bool (*declares_no_writes)(const known_command *known, slice argument);

    size_t command_count;
    known_command commands[COMMAND_LIMIT]; /* in the order of registration */
    struct command_slot {
        uint64_t prefix;
        size_t length;
        known_command *command;
    } slots[COMMAND_SLOTS];

    meter interests; /* subscriptions and watches */
    key_index watches;
    observer watcher;

    stats_hooks *stats;
    acl_hooks *acl;
    uint64_t commands_run;
} dispatcher;

extern const metric dispatcher_metrics[];

/* It knows the transaction commands from the start. */
dispatcher *dispatcher_create(store *store, meter *meter);
void dispatcher_destroy(dispatcher *dispatcher);

/* The family's handlers get `context` in their calls. */
void dispatcher_register(dispatcher *dispatcher, const command_family *family, void *context);

/* The command or subcommand that the words name. For an unknown subcommand it is the command, and else NULL. */
known_command *dispatcher_find(dispatcher *dispatcher, const slice *args, size_t count);

/* The same by the names of the rows, which renaming does not change. ACL rules use those. It is slow. */
known_command *dispatcher_find_original(dispatcher *dispatcher, const slice *args, size_t count);

/* Carries out the `rename-command` lines, which outlive the dispatcher, once all commands are registered. If it fails,
 * `problem` says where and why. */
struct user_lines;
bool dispatcher_rename(dispatcher *dispatcher, const struct user_lines *lines, buffer *problem);

static inline bool command_is_disabled(const known_command *known) {
    return !(known->parent ? known->parent : known)->request_name.length;
}

/* Makes the call for a request of at least one word. `known` is what dispatcher_find returned. */
static inline call dispatcher_prepare(dispatcher *dispatcher, session *session, known_command *known, const slice *args,
                                      size_t count, call_origin origin) {
    return (call){args,   count, session,    &session->reply, dispatcher->store,
                  origin, false, dispatcher, known,           known ? known->context : NULL};
}

static inline bool command_takes(const command *row, size_t count) {
    return row->arity > 0 ? count == (size_t)row->arity : count >= (size_t)-row->arity;
}

/* Whether a pause of writes holds a request back. */
static inline bool dispatcher_may_write(const dispatcher *dispatcher, const known_command *known, const slice *args,
                                        size_t count) {
    return command_may_write(known->row) &&
           !(known->row->flags & RUNS_SCRIPT && count > 1 && dispatcher->declares_no_writes(known, args[1]));
}

/* Whether the session has yet to say who it is. */
static inline bool session_needs_auth(const dispatcher *dispatcher, const session *session) {
    return !session->is_authenticated && dispatcher->acl && dispatcher->acl->needs_password;
}

/* Everything for a client's request: it is refused, queued in a transaction, or run and committed. */
void dispatcher_handle(call *call);

/* Answers a request that is dropped without being parsed. */
void dispatcher_refuse_unread(dispatcher *dispatcher, session *session, const char *error);

/* Whether there is room to subscribe to, or watch, all of the call's arguments. If not, it has replied. */
bool dispatcher_admits_interests(call *call);

/* The parts of dispatcher_handle, for transactions and scripts, which run inside a group. */

/* Why the session's user may not make a call of the right arity: an error reply, or NULL. */
static inline const char *dispatcher_denial(const call *call) {
    return call->session->is_restricted ? call->dispatcher->acl->check(call) : NULL;
}

/* Why the node's state (a replica, loading, busy) forbids a known command: an error reply, or NULL. */
const char *dispatcher_refusal(const call *call);

/* The part of that which is about writes. */
static inline const char *dispatcher_write_refusal(const dispatcher *dispatcher) {
    return dispatcher->availability->refusal(dispatcher->availability, WRITES | WHILE_LOADING);
}

static inline bool dispatcher_is_loading(const dispatcher *dispatcher) {
    return dispatcher->availability->is_loading(dispatcher->availability);
}

/* Outside of any command: whether a slow script is waiting for the caller to return. */
static inline bool dispatcher_is_busy(const dispatcher *dispatcher) { return dispatcher->depth > 0; }

/* Runs a known command of the right arity. */
void dispatcher_run(call *call);

/* The bare part of that, for the statistics hooks. */
static inline void dispatcher_execute(call *call) {
    call_label(call, call->known->row->event);
    call->known->row->run(call);
    call->known->tally.calls++;
    call->dispatcher->commands_run++;
}

#define OOM_ERROR "OOM command not allowed when used memory > 'maxmemory'."
#define BUFFER_OOM_ERROR(what)                                                                                         \
    "OOM the " what " is larger than buffer-allowance, and the machine or container has no room for it now"
#define ARITY_PROBLEM "wrong number of arguments for '%s' command"
