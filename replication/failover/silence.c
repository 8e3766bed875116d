#include "replication/failover/silence.h"

#include "replication/failover/failover.h"
#include "replication/failover/probe.h"

enum {
    SILENT_MS = 400, /* four heartbeats */
    DIAL_EVERY_MS = 100,
    DIAL_BUSY_PRIMARY_EVERY_MS = 1000, /* it takes connections, but could still lose power */
    CONNECT_LIMIT_MS = 1000,
    ANSWER_LIMIT_MS = 3000,
};

/* Release 0.1.0 does not answer probes. */
static int64_t silent_from_ms(const receiver *receiver) {
    if (!receiver || receiver->state == DISCONNECTED || receiver->is_redis || receiver->may_be_redis) return NEVER;
    return receiver->state >= LOADING_SNAPSHOT && !receiver->primary_level ? NEVER : receiver->heard_ms + SILENT_MS;
}

/* Returns why the link is to be replaced, or NULL. */
static const char *run_probes(failover *failover) {
    silence_watch *watch = &failover->silence;
    list_each (each, &watch->probes, probe, node) {
        const probe_report *answer = probe_run(failover, each);
        if (answer && !answer->knows_link) return "it has restarted, or has lost this link";
        if (each->has_connected && failover->receiver->link.transport->is_connecting) return "connecting timed out";
        if (each->dialled_ms == watch->dialled_ms) watch->has_reached = each->has_connected;
        int64_t limit_ms = each->has_connected ? ANSWER_LIMIT_MS : CONNECT_LIMIT_MS;
        if (each->link->state == DISCONNECTED || failover->clock->local_ms - each->dialled_ms > limit_ms)
            probe_end(failover, each);
    }
    return NULL;
}

int64_t silence_watch_run(failover *failover) {
    silence_watch *watch = &failover->silence;
    int64_t now_ms = failover->clock->local_ms, from_ms = silent_from_ms(failover->receiver);
    const char *reason = now_ms >= from_ms ? run_probes(failover) : NULL;
    if (reason) receiver_disconnect(failover->receiver, reason);
    if (reason || now_ms < from_ms) {
        probes_end(failover, &watch->probes);
        watch->has_reached = false;
        return from_ms;
    }
    if (now_ms - watch->dialled_ms >= (watch->has_reached ? DIAL_BUSY_PRIMARY_EVERY_MS : DIAL_EVERY_MS)) {
        probe_begin(failover, &watch->probes, &failover->primary);
        watch->dialled_ms = now_ms;
        watch->has_reached = false;
    }
    return watch->has_reached ? now_ms + DIAL_EVERY_MS : watch->dialled_ms + DIAL_EVERY_MS;
}
