#include "server/forward/forwarding.h"

#include "server/acl/access.h"
#include "server/forward/downlink.h"
#include "server/forward/router.h"
#include "server/forward/uplink.h"

/* For so long after a switch, reads on the old primary wait until it has resumed, and do not get LOADING. */
enum { HOLD_READS_MS = 1000 };

static void adopt_link(routing_hooks *hooks, transport *transport, slice unsent, slice unread) {
    downlink_create(CONTAINER_OF(hooks, forwarding, hooks), transport, unsent, unread);
}

void forwarding_init(forwarding *forwarding, clients *clients, failover *failover) {
    *forwarding =
        (struct forwarding){{router_choose, router_take, channel_forget_client, adopt_link}, clients, failover};
    list_init(&forwarding->uplinks);
    list_init(&forwarding->waiting);
    list_init(&forwarding->downlinks);
    clients->routing = &forwarding->hooks;
}

void forwarding_free(forwarding *forwarding) {
    list_each (each, &forwarding->uplinks, uplink, node) uplink_destroy(each, NULL);
    list_each (each, &forwarding->downlinks, downlink, node) downlink_destroy(each, NULL);
}

/* A link speaks for any user, so an application's user must not get one through the rule `+lapse`. */
void forwarding_link_command(const forwarding *forwarding, call *call) {
    if (!access_may_replicate(forwarding->clients, call->session->user)) {
        reply_error(call->reply, "NOPERM LAPSE FORWARD is for replicas: the user also needs +psync");
        return;
    }
    if (forwarding->is_draining) {
        reply_error(call->reply, "TRYAGAIN This node is stopping.");
        return;
    }
    client_of(call)->state = CLIENT_UPGRADES;
    client_of(call)->routing.becomes_link = true;
    reply_ok(call->reply);
}

/* Without voters, replies have waited only for the log, and another primary says nothing about that. */
bool forwarding_step_down(forwarding *forwarding) {
    const failover *failover = forwarding->failover;
    if (forwarding->clients->host.options->replica_writes == REFUSE_WRITES && list_is_empty(&forwarding->downlinks))
        return false;
    list_each (each, &forwarding->clients->all, client, in_all) each->fresh.was_on_primary |= client_forwards(each);
    forwarding->holds_reads_until_ms = forwarding_now_ms(forwarding) + HOLD_READS_MS;
    if (!failover_has_voters(failover) && !failover->switchover.state) return false;
    if (forwarding->clients->deferred.writer) return false;
    repl_stream_seal(failover->stream);
    forwarding->last_writes.offset = repl_stream_offset(failover->stream);
    forwarding->last_writes.restarts = failover->stream->restarts;
    forwarding->last_writes.is_safe = false;
    return forwarding->last_writes.offset != 0;
}

/* A full sync shows that the group has gone on without some of this node's writes. */
static void review_last_writes(forwarding *forwarding) {
    const failover *failover = forwarding->failover;
    if (failover->stream->restarts != forwarding->last_writes.restarts || !failover->stream->host.dataset->is_whole ||
        (failover->receiver && failover->receiver->state == LOADING_SNAPSHOT))
        deferred_replies_give_up(forwarding->clients, "the new primary may not have its write");
    if (list_is_empty(&forwarding->clients->deferred.held) || failover->role == ROLE_LEADER)
        forwarding->last_writes.offset = 0;
}

void forwarding_receive(forwarding *forwarding) {
    if (forwarding->last_writes.offset) review_last_writes(forwarding);
    list_each (each, &forwarding->uplinks, uplink, node) uplink_receive(each);
    list_each (each, &forwarding->downlinks, downlink, node) downlink_receive(each);
    if (!list_is_empty(&forwarding->waiting)) router_wake(forwarding);
}

static int64_t dial_if_needed(forwarding *forwarding) {
    const receiver *receiver = forwarding->failover->receiver;
    bool is_needed = !list_is_empty(&forwarding->waiting) || forwarding->last_writes.offset;
    if (!is_needed || forwarding->current || !receiver || receiver->is_redis) return NEVER;
    if (forwarding_now_ms(forwarding) < forwarding->dial_at_ms) return forwarding->dial_at_ms;
    uplink_create(forwarding);
    return NEVER;
}

int64_t forwarding_send(forwarding *forwarding) {
    int64_t next_ms = dial_if_needed(forwarding);
    list_each (each, &forwarding->uplinks, uplink, node) {
        int64_t wanted_ms = uplink_send(each);
        next_ms = MIN(next_ms, wanted_ms);
    }
    list_each (each, &forwarding->downlinks, downlink, node) {
        int64_t wanted_ms = downlink_send(each);
        next_ms = MIN(next_ms, wanted_ms);
    }
    return list_is_empty(&forwarding->waiting) ? next_ms : MIN(next_ms, router_next_ms(forwarding));
}

/* A replica closes its link once it has all its channels back. */
bool forwarding_drain(forwarding *forwarding) {
    forwarding->is_draining = true;
    return list_is_empty(&forwarding->downlinks) && !forwarding->last_writes.offset;
}

static const forwarding *forwarding_of(const void *module) { return module; }

static int64_t read_proxies(const void *module) { return (int64_t)forwarding_of(module)->clients->proxy_count; }

static int64_t read_waiting(const void *module) {
    int64_t count = 0;
    list_each (each, &forwarding_of(module)->waiting, client, wait.node) count++;
    return count;
}

static int64_t read_has_link(const void *module) { return uplink_is_usable(forwarding_of(module)->current); }

#define COUNTER(field) METRIC_COUNTER, offsetof(forwarding, counters.field)

const metric forwarding_metrics[] = {
    {"Clients", "forwarded_clients", METRIC_GAUGE, .read = read_proxies,
     .help = "Clients of replicas whose commands come to this node."},
    {"Clients", "clients_awaiting_primary", METRIC_GAUGE, .read = read_waiting,
     .help = "Clients whose next command waits until a primary can be reached."},
    {"Stats", "forwarding_link_up", METRIC_GAUGE, .read = read_has_link,
     .help = "Whether a write could be sent to the primary at once. The link is opened by the first."},
    {"Stats", "forwarding_links_opened", COUNTER(links),
     .help = "Links that this node has opened to forward commands."},
    {"Stats", "forwarded_commands", COUNTER(sent),
     .help = "Commands and transactions that this node has sent to its primary."},
    {"Stats", "forwarded_commands_returned", COUNTER(returned),
     .help = "Those that came back without having run, as in a switch, and were dispatched anew."},
    {"Stats", "forwarded_commands_lost", COUNTER(lost),
     .help = "Those whose outcome is unknown, so that their connections were closed."},
    {"Stats", "forwarding_refusals", COUNTER(refused),
     .help = "Commands that got an error and have not run, for want of a primary that takes them."},
    {0},
};
