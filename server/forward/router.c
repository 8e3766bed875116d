#include "server/forward/router.h"

#include "common/number.h"
#include "server/forward/proxy.h"
#include "server/forward/uplink.h"
#include "server/store/store_dataset.h"

#define NO_PRIMARY_ERROR                                                                                               \
    "MASTERDOWN No primary could be reached within replica-forward-timeout-ms. The command has not run."
#define FOLLOWS_REDIS_ERROR "READONLY This replica follows a Redis or Valkey, to which it cannot forward writes."
#define MIXED_ERROR                                                                                                    \
    "ERR On a replica, a transaction cannot mix writes or WATCH with a command about the node or the connection."

static const wait_kind for_primary = {.outlasts_input = true, .is_before_command = true},
                       for_data = {.outlasts_input = true, .is_before_command = true};

static unsigned flags_of(const call *call) { return call->known->row->flags; }

/* Whether the command means the same on the primary. Only those may be forwarded. */
static bool can_travel(const call *call) {
    if (request_is_sentinel_hello(call->known, call->args, call->count)) return false;
    return flags_of(call) & (WRITES | READS | RUNS_SCRIPT | MAY_REPLICATE | NEEDS_PRIMARY | SAME_ON_ANY_NODE);
}

static bool shares_cursors(const client *client) {
    const forwarding *forwarding = CONTAINER_OF(client->clients->routing, struct forwarding, hooks);
    return store_dataset_shares_cursors(
        CONTAINER_OF(forwarding->failover->stream->host.dataset, store_dataset, dataset));
}

/* A proxy's script has been found to write by a replica that may not have known it, and must not stop half way. */
static bool needs_primary(const client *client, const call *call) {
    if (flags_of(call) & NEEDS_PRIMARY || (flags_of(call) & TAKES_CURSOR && !shares_cursors(client))) return true;
    if (flags_of(call) & READS || !can_travel(call)) return false;
    return client->routing.is_proxy ? command_may_write(call->known->row)
                                    : dispatcher_may_write(call->dispatcher, call->known, call->args, call->count);
}

typedef struct queue_survey {
    bool needs_primary, must_stay, reads;
    const char *denial; /* the user has lost a right since it queued the command */
} queue_survey;

/* Rights are checked in `transaction.database`, so that check follows each SELECT that will succeed. */
static void check_rights(queue_survey *survey, const call *queued) {
    if (!survey->denial) survey->denial = dispatcher_denial(queued);
    int64_t selected;
    if (queued->known->row->databases == DATABASES_SELECTED && parse_integer(queued->args[1], &selected) &&
        selected >= 0 && selected < queued->store->database_count)
        queued->session->transaction.database = selected;
}

static queue_survey survey_queue(const client *client, const call *exec, bool checks_rights) {
    transaction *transaction = &exec->session->transaction;
    if (checks_rights) transaction->database = exec->session->database;
    queue_survey survey = {transaction->watches_on_primary};
    size_t offset = 0;
    for (call queued; command_queue_next(&transaction->queue, exec, &offset, &queued);) {
        survey.needs_primary |= needs_primary(client, &queued);
        survey.must_stay |= !can_travel(&queued);
        survey.reads |= (flags_of(&queued) & (READS | RUNS_SCRIPT)) != 0;
        if (checks_rights) check_rights(&survey, &queued);
    }
    return survey;
}

static bool is_exec(const call *call) {
    return call->session->transaction.is_open && flags_of(call) & RUNS_TRANSACTION;
}

/* What the dispatcher would refuse in any role, it refuses here. So does it redirect a client that has asked for it. */
static bool is_acceptable(const call *call) {
    const session *session = call->session;
    return call_is_well_formed(call) && !session_needs_auth(call->dispatcher, session) &&
           !(session->is_subscribed && call->reply->protocol == 2) && !session->follows_redirects &&
           (!session->is_restricted || call->dispatcher->acl->allows(call));
}

/* Keys that were watched here, while this node was the primary, cannot be checked together with the writes. */
static bool exec_needs_primary(const client *client, const call *exec) {
    transaction *transaction = &exec->session->transaction;
    if (transaction->is_refused || transaction->is_dirty || !survey_queue(client, exec, false).needs_primary)
        return false;
    transaction->is_dirty = transaction->watches.count != 0;
    return !transaction->is_dirty;
}

static bool is_forwarded(const client *client, const call *call) {
    if (!call->session->transaction.is_open) return needs_primary(client, call) && is_acceptable(call);
    return is_exec(call) && is_acceptable(call) && exec_needs_primary(client, call);
}

static destination wait_for(forwarding *forwarding, client *client, const wait_kind *kind) {
    blocking_begin(client, kind, NULL, 0);
    list_append(&forwarding->waiting, &client->wait.node);
    return HOLD_BACK;
}

static int64_t timeout_ms(const forwarding *forwarding) {
    return forwarding->clients->host.options->forward_timeout_ms;
}

/* The error for a request that waits for a primary no longer, or NULL. Only a refusal that has come since the client
 * began to wait counts, as the cause may have been mended. */
static const char *reason_to_give_up(const forwarding *forwarding, const client *client) {
    if (forwarding->failover->receiver->is_redis) return FOLLOWS_REDIS_ERROR;
    if (*forwarding->refusal && forwarding->refused_ms > client->routing.gives_up_ms - timeout_ms(forwarding))
        return forwarding->refusal;
    return forwarding_now_ms(forwarding) >= client->routing.gives_up_ms ? NO_PRIMARY_ERROR : NULL;
}

static destination route_to_primary(forwarding *forwarding, client *client, const call *call) {
    bool is_usable = uplink_is_usable(forwarding->current);
    if (client->routing.unanswered)
        return is_usable && !is_exec(call) && channel_has_room(client->routing.channel) ? HAND_OVER
                                                                                        : channel_await(client);
    if (is_usable || (is_exec(call) && survey_queue(client, call, false).must_stay)) return HAND_OVER;
    if (!client->routing.gives_up_ms)
        client->routing.gives_up_ms = forwarding_now_ms(forwarding) + timeout_ms(forwarding);
    return reason_to_give_up(forwarding, client) ? HAND_OVER : wait_for(forwarding, client, &for_primary);
}

static bool is_resuming(const forwarding *forwarding) {
    const failover *failover = forwarding->failover;
    return forwarding_now_ms(forwarding) < forwarding->holds_reads_until_ms && failover->receiver &&
           failover->receiver->state != LOADING_SNAPSHOT && failover_is_loading(failover);
}

static destination route_on_replica(forwarding *forwarding, client *client, const call *call) {
    bool is_queued = call->session->transaction.is_open && !(flags_of(call) & NOT_QUEUED);
    if (is_queued && needs_primary(client, call)) return RUN_WITHOUT_DATA;
    if (is_queued && client->routing.is_proxy) return RUN_WITHOUT_DATA;
    if (!is_resuming(forwarding)) return RUN_HERE;
    if (is_exec(call))
        return client->session.transaction.queue.count && !survey_queue(client, call, false).must_stay
                   ? wait_for(forwarding, client, &for_data)
                   : RUN_HERE;
    if (flags_of(call) & WHILE_LOADING) return RUN_HERE;
    return flags_of(call) & SAME_ON_ANY_NODE ? RUN_WITHOUT_DATA : wait_for(forwarding, client, &for_data);
}

/* A link speaks for any user, so it gets no further than the data. */
static const char *refusal_to_proxy(client *client, const call *call) {
    if (!call_is_well_formed(call)) return NULL;
    if (!can_travel(call) && call->known->family->group != GROUP_TRANSACTIONS)
        return "ERR This command cannot be forwarded.";
    return proxy_refusal(client, call->known->row);
}

static void forget_wait(client *client) { client->routing.gives_up_ms = 0, client->routing.gave_up_position = 0; }

/* Requests that came together give up together, so a pipeline does not wait once for each. A later one waits anew. */
static bool is_after_giving_up(const client *client, const call *call) {
    const input *input = &client->input;
    return client->routing.gave_up_position && call &&
           input->received_bytes + call->request_bytes > client->routing.gave_up_position + input->unread.length;
}

destination router_choose(routing_hooks *hooks, client *client, const call *call) {
    forwarding *forwarding = CONTAINER_OF(hooks, struct forwarding, hooks);
    bool may_forward = call && call->known && forwarding->failover->receiver && client_forwards(client);
    if (is_after_giving_up(client, call)) forget_wait(client);
    if (call && client->routing.is_proxy && refusal_to_proxy(client, call))
        return client->routing.unanswered ? channel_await(client) : HAND_OVER;
    if (may_forward && is_forwarded(client, call)) return route_to_primary(forwarding, client, call);
    if (client->routing.unanswered) return channel_await(client);
    if (!client->routing.gave_up_position) forget_wait(client);
    return may_forward ? route_on_replica(forwarding, client, call) : RUN_HERE;
}

static const char *refuse_for_want_of_primary(forwarding *forwarding, client *client) {
    if (!client->routing.gave_up_position) client->routing.gave_up_position = client->input.received_bytes;
    forwarding->counters.refused++;
    return reason_to_give_up(forwarding, client);
}

static const char *send(forwarding *forwarding, client *client, const call *call) {
    queue_survey survey = {.reads = flags_of(call) & RUNS_SCRIPT};
    if (is_exec(call)) survey = survey_queue(client, call, true);
    if (survey.must_stay) return MIXED_ERROR;
    if (survey.denial) return survey.denial;
    if (!uplink_is_usable(forwarding->current)) return refuse_for_want_of_primary(forwarding, client);
    if (!client->routing.channel && !channel_create(forwarding->current, client))
        return "ERR More than 65536 clients of this replica have sent writes. The command has not run.";
    channel_add(client->routing.channel, call, survey.reads);
    forget_wait(client);
    forwarding->counters.sent++;
    return NULL;
}

void router_take(routing_hooks *hooks, client *client, call *call) {
    const char *refusal = client->routing.is_proxy ? refusal_to_proxy(client, call) : NULL;
    client->last_command = call->known;
    client->active_ms = client->clients->host.clock->local_ms;
    if (!refusal) refusal = send(CONTAINER_OF(hooks, forwarding, hooks), client, call);
    if (refusal && call_is_watch(call)) client->session.transaction.is_dirty = true;
    if (refusal) dispatcher_refuse(call, refusal);
    if (client->tracker) tracking_end_command(client->tracker, call);
}

void router_wake(forwarding *forwarding) {
    bool has_primary = !forwarding->failover->receiver || uplink_is_usable(forwarding->current);
    bool has_data = !is_resuming(forwarding);
    list_each (each, &forwarding->waiting, client, wait.node)
        if (each->wait.kind == &for_data ? has_data : has_primary || reason_to_give_up(forwarding, each))
            blocking_end(each);
}

/* A transaction may have changed the role since the turn began. */
int64_t router_next_ms(const forwarding *forwarding) {
    int64_t next_ms = forwarding->failover->receiver ? NEVER : 0;
    list_each (each, &forwarding->waiting, client, wait.node)
        next_ms =
            MIN(next_ms, each->wait.kind == &for_data ? forwarding->holds_reads_until_ms : each->routing.gives_up_ms);
    return next_ms;
}
