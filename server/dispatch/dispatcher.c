#include "server/dispatch/dispatcher.h"

#include "server/dispatch/command_memory.h"
#include "server/dispatch/transaction.h"
#include "server/dispatch/unsupported.h"

const metric dispatcher_metrics[] = {
    {"Stats", "total_commands_processed", METRIC_COUNTER, offsetof(dispatcher, commands_run),
     .help = "Commands run, also by scripts and transactions."},
    {0},
};

#define BUSY_ERROR(killer) "BUSY Redis is busy running a script. You can only call " killer " KILL or SHUTDOWN NOSAVE."

const char *dispatcher_busy_error(const dispatcher *dispatcher) {
    return dispatcher->is_busy_with_function ? BUSY_ERROR("FUNCTION") : BUSY_ERROR("SCRIPT");
}

const char *dispatcher_rare_refusal(const call *call) {
    availability_hooks *availability = call->dispatcher->availability;
    const command *row = call->known->row;
    const char *refusal = row->feature_level ? availability->feature_refusal(availability, row->feature_level) : NULL;
    if (refusal || call->dispatcher->depth <= 1 || call->origin != FROM_CLIENT || row->flags & WHILE_BUSY)
        return refusal;
    return dispatcher_busy_error(call->dispatcher);
}

bool dispatcher_admits_subscriptions(call *call) {
    const dispatcher *dispatcher = call->dispatcher;
    size_t bytes = dispatcher->subscription_memory.bytes, limit_bytes = call->store->host.account->allowance_bytes / 3;
    for (size_t i = 1; i < call->count; i++) bytes += call->args[i].length + sizeof(topic) + sizeof(subscription);
    if (bytes <= limit_bytes) return true;
    reply_error(call->reply, "OOM subscriptions and watched keys would take more than their %zu bytes", limit_bytes);
    return false;
}

static __attribute__((noinline)) void note_error(const call *call, size_t mark) {
    stats_hooks *stats = call->dispatcher->stats;
    stats->note_error(stats, call, slice_after(buffer_slice(&call->reply->bytes), mark));
}

void dispatcher_note_refusal(const call *call, const char *error) {
    reply text = {0};
    reply_error(&text, "%s", error);
    call->dispatcher->stats->note_error(call->dispatcher->stats, call, buffer_slice(&text.bytes));
    buffer_free(&text.bytes);
}

static inline void sample_call(const call *call, size_t reply_bytes) {
    call_sample *sample = &call->dispatcher->sample;
    sample->calls_left -= call_sample_cost(call, reply_bytes);
    if (sample->calls_left <= 0 && sample->note) sample->note(sample->context, call, reply_bytes);
}

void dispatcher_run(call *call) {
    const buffer *replies = &call->reply->bytes;
    size_t mark = replies->length, length_before = reply_length(call->reply);
    uint64_t changes = call->store->counters.changes;
    if (call->known->stats.untimed_calls_left-- <= 0) {
        call->dispatcher->stats->run(call->dispatcher->stats, call);
    } else {
        dispatcher_execute(call);
        if (replies->length - mark >= LARGE_CALL_BYTES)
            call->dispatcher->stats->note_large_reply(call->dispatcher->stats, call);
    }
    sample_call(call, MAX(reply_length(call->reply), length_before) - length_before);
    if (call->store->compression.plain_copies) store_release_plain_copies(call->store, 0);
    if (call->known->row->feature_level && call->store->counters.changes != changes)
        call->dispatcher->availability->note_feature(call->dispatcher->availability, call->known->row->feature_level);
    if (replies->length == mark || replies->data[mark] != '-') return;
    call->known->stats.failed++;
    note_error(call, mark);
}

/* Replies with an error instead of running the call. An open transaction will then fail at EXEC. If the call is that
 * EXEC, the transaction is discarded. */
static void refuse(call *call, const char *format, ...) PRINTF_LIKE(2) __attribute__((cold));
static void refuse(call *call, const char *format, ...) {
    buffer error = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(&error, format, arguments);
    va_end(arguments);

    size_t mark = reply_mark(call->reply);
    if (call->known && call->known->row->flags & RUNS_TRANSACTION) {
        const char *reason = buffer_text(&error);
        reply_error(call->reply, "EXECABORT Transaction discarded because of: %s",
                    strncmp(reason, "ERR ", 4) == 0 ? reason + 4 : reason);
        transaction_reset(call->dispatcher, call->session);
    } else {
        reply_error(call->reply, "%s", buffer_text(&error));
        transaction_refuse(&call->session->transaction);
    }
    buffer_free(&error);
    if (call->known && call->known->row->run) call->known->stats.rejected++;
    note_error(call, mark);
}

static void refuse_unknown(call *call) {
    buffer quoted = {0};
    for (size_t i = 1; i < call->count && quoted.length < SLICE_QUOTE_BYTES; i++) {
        slice argument = slice_first(call->args[i], SLICE_QUOTE_BYTES - quoted.length);
        buffer_print(&quoted, "'%.*s' ", SLICE_QUOTE(argument));
    }
    refuse(call, "ERR unknown command '%.*s', with args beginning with: %s", SLICE_QUOTE(call->args[0]),
           buffer_text(&quoted));
    buffer_free(&quoted);
}

static __attribute__((cold, noinline)) void refuse_malformed(call *call) {
    bool has_row = call_names_a_row(call);
    const char *unsupported = has_row ? NULL : unsupported_error(call->args, call->count);
    if (unsupported)
        refuse(call, "%s", unsupported);
    else if (!call->known)
        refuse_unknown(call);
    else if (!has_row)
        refuse(call, "ERR unknown subcommand '%.*s'. Try %s HELP.", SLICE_QUOTE(call->args[1]), call->known->title);
    else
        refuse(call, "ERR " ARITY_PROBLEM, call_name(call));
}

static bool is_admitted(call *call) {
    const session *session = call->session;
    unsigned flags = call->known->row->flags;
    const char *refusal;
    if (session_needs_auth(call->dispatcher, session) && !(flags & BEFORE_AUTH))
        refuse(call, "NOAUTH Authentication required.");
    else if (session->transaction.is_open && flags & NOT_IN_MULTI)
        refuse(call, "ERR Command not allowed inside a transaction");
    else if (session->is_subscribed && call->reply->protocol == 2 && !(flags & WHILE_SUBSCRIBED))
        refuse(call,
               "ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in "
               "this context",
               call_name(call));
    else if ((refusal = dispatcher_denial(call)) ||
             (refusal = dispatcher_redirection(call->dispatcher, session, flags)) ||
             (!call->is_without_data && (refusal = dispatcher_refusal(call))))
        refuse(call, "%s", refusal);
    else if (flags & (GROWS | RUNS_SCRIPT) && !call->is_without_data && !evict_for_command(call))
        refuse(call, OOM_ERROR);
    else
        return true;
    return false;
}

void dispatcher_refuse_unread(dispatcher *dispatcher, session *session, const char *error) {
    size_t mark = reply_mark(&session->reply);
    reply_error(&session->reply, "%s", error);
    dispatcher->stats->note_error(dispatcher->stats, NULL, slice_after(buffer_slice(&session->reply.bytes), mark));
    if (session->reply_mode != REPLY_ON) reply_truncate(&session->reply, mark);
    if (session->reply_mode == REPLY_SKIP_NEXT) session->reply_mode = REPLY_ON;
    transaction_refuse(&session->transaction);
}

static bool changes_nothing(const call *call) {
    const transaction *transaction = &call->session->transaction;
    if (transaction->is_open) return !transaction->may_change;
    return command_only_reads(call->known->row);
}

/* If a read-only command's reply does not fit in memory, the client gets an error instead. A write's reply is never
 * replaced, since the client has to learn that the write happened. */
static void run_for_client(call *call) {
    reply *reply = call->reply;
    size_t mark = reply_mark(reply);
    if (changes_nothing(call)) reply->may_grow = call->session->may_grow_reply;
    dispatcher_run(call);
    reply->may_grow = NULL;
    if (!reply->is_refused) return;
    reply->is_refused = false;
    reply_truncate(reply, mark);
    buffer_shrink(&reply->bytes);
    reply_error(reply, BUFFER_OOM_ERROR("reply"));
    call->known->stats.failed++;
    note_error(call, mark);
}

static __attribute__((noinline)) void drop_reply(session *session, size_t mark) {
    reply_truncate(&session->reply, mark);
    if (!session->kept_pushes.length) return;
    buffer_append(&session->reply.bytes, buffer_slice(&session->kept_pushes));
    buffer_free(&session->kept_pushes);
}

/* Returns the mark at which the call's reply starts. */
static size_t begin_reply(call *call) {
    call->is_skipped = call->session->reply_mode == REPLY_SKIP_NEXT;
    if (call->is_skipped) call->session->reply_mode = REPLY_ON;
    return reply_mark(call->reply);
}

void dispatcher_refuse(call *call, const char *error) {
    size_t mark = begin_reply(call);
    refuse(call, "%s", error);
    if (call_is_muted(call)) drop_reply(call->session, mark);
}

void dispatcher_handle(call *call) {
    session *session = call->session;
    size_t mark = begin_reply(call);

    command_source outer = call->dispatcher->running; /* a slow script's */
    call->dispatcher->running = (command_source){session, call->known, call->known};
    call->dispatcher->depth++;
    if (!call_is_well_formed(call)) {
        refuse_malformed(call);
    } else if (is_admitted(call)) {
        if (session->transaction.is_open && !(call->known->row->flags & NOT_QUEUED))
            transaction_queue(call);
        else
            run_for_client(call);
    }
    call->dispatcher->depth--;
    call->dispatcher->running = outer;
    if (call_is_muted(call)) drop_reply(session, mark);
    if (call->dispatcher->ttl_rules.has_any) ttl_rules_apply(&call->dispatcher->ttl_rules, call->store);
    store_commit(call->store);
}
