#include "tests/sim/sentinel.h"

enum { GREET_EVERY_MS = 2000, LOOK_WITHIN_MS = 300, REPOINT_WITHIN_MS = 600, SAYS_REPLICA_MS = 2000 };

static int64_t now_ms(const sentinel *sentinel) { return sentinel->cluster->network.now_us / 1000; }

static int64_t below(sentinel *sentinel, int bound) {
    return (int64_t)random_below(&sentinel->random, (uint64_t)bound);
}

static int node_count(const sentinel *sentinel) { return sentinel->cluster->plan.replicas + 1; }

int followed_by(const cluster *cluster, int node) {
    if (!cluster_receiver(cluster, node)) return NOBODY;
    int followed = cluster_node_at(cluster, cluster_node(cluster, node)->failover.primary.port);
    return followed == NOBODY ? VACANT_ADDRESS : followed;
}

bool leads_voters(const cluster *cluster, int node) {
    const struct node *leader = cluster_node(cluster, node);
    return leader && leader->failover.role == ROLE_LEADER && failover_has_voters(&leader->failover) &&
           leader->failover.membership.is_in_force;
}

/* Returns false if there is no connection. A node that is frozen finds the commands when it wakes. */
static bool connect_to(sentinel *sentinel, int node) {
    watched *watched = &sentinel->nodes[node];
    if (watched->caller && watched->caller->has_ended) {
        caller_destroy(watched->caller);
        watched->caller = NULL;
    }
    if (watched->is_hidden || !cluster_node(sentinel->cluster, node)) return false;
    if (!watched->caller) watched->caller = cluster_connect(sentinel->cluster, node);
    watched->caller->input.length = 0;
    return true;
}

static void greet(sentinel *sentinel, int node) {
    sentinel->nodes[node].greeted_ms = now_ms(sentinel);
    caller_queue(sentinel->nodes[node].caller, SLICE(SENTINEL_HELLO));
}

void sentinel_order(sentinel *sentinel, int node, int followed) {
    if (!connect_to(sentinel, node)) return;
    char order[64] = "SLAVEOF NO ONE";
    if (followed != NOBODY)
        snprintf(order, sizeof order, "SLAVEOF 127.0.0.1 %d", sentinel->cluster->machines[followed].port);
    cluster_trace(sentinel->cluster, "Sentinel to node %d: %s", node, order);
    const char *lines[] = {"MULTI", order, "CONFIG REWRITE", "CLIENT KILL TYPE normal", "CLIENT KILL TYPE pubsub",
                           "EXEC"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) caller_queue(sentinel->nodes[node].caller, slice_of(lines[i]));
}

sentinel sentinel_start(cluster *cluster, uint64_t seed) {
    sentinel started = {cluster, {seed}, .primary = PRIMARY, .chosen = NOBODY, .failover_started_ms = -HOUR_MS};
    cluster->has_sentinel = true;
    started.down_after_ms = LOOK_WITHIN_MS + 100 + below(&started, 1000);
    started.failover_timeout_ms = 1000 + below(&started, 3000);
    started.demote_after_ms = LOOK_WITHIN_MS + below(&started, 3000);
    for (int i = 0; i < node_count(&started); i++) {
        started.nodes[i] = (watched){.seen_ms = now_ms(&started), .followed = NOBODY, .repoint_at_ms = NEVER};
        if (connect_to(&started, i)) greet(&started, i);
    }
    return started;
}

static void look_at(sentinel *sentinel, int node) {
    watched *watched = &sentinel->nodes[node];
    if (!connect_to(sentinel, node) || sentinel->cluster->machines[node].is_frozen) return;
    if (now_ms(sentinel) - watched->greeted_ms >= GREET_EVERY_MS) greet(sentinel, node);
    int followed = followed_by(sentinel->cluster, node);
    if (followed != watched->followed) watched->followed_since_ms = now_ms(sentinel);
    watched->followed = followed;
    watched->seen_ms = now_ms(sentinel);
    /* A primary shows no priority, so Sentinel goes by the last one. */
    watched->is_promotable = followed == NOBODY
                                 ? watched->is_promotable || node == sentinel->primary
                                 : failover_priority(&cluster_node(sentinel->cluster, node)->failover) > 0;
}

static bool is_down(const sentinel *sentinel, int node) {
    return now_ms(sentinel) - sentinel->nodes[node].seen_ms > sentinel->down_after_ms;
}

void sentinel_fail_over(sentinel *sentinel) {
    if (sentinel->chosen != NOBODY) return;
    for (int i = 0, first = (int)below(sentinel, node_count(sentinel)); i < node_count(sentinel); i++) {
        int node = (first + i) % node_count(sentinel);
        if (node == sentinel->primary || is_down(sentinel, node) || !sentinel->nodes[node].is_promotable) continue;
        sentinel->chosen = node;
        sentinel->failover_started_ms = now_ms(sentinel);
        sentinel_order(sentinel, node, NOBODY);
        return;
    }
}

static void await_promotion(sentinel *sentinel) {
    const watched *chosen = &sentinel->nodes[sentinel->chosen];
    if (chosen->followed == NOBODY && chosen->seen_ms == now_ms(sentinel)) {
        cluster_trace(sentinel->cluster, "Sentinel switches to node %d", sentinel->chosen);
        for (int i = 0; i < node_count(sentinel); i++) {
            bool is_told = i != sentinel->primary && i != sentinel->chosen;
            sentinel->nodes[i].repoint_at_ms = is_told ? now_ms(sentinel) + below(sentinel, REPOINT_WITHIN_MS) : NEVER;
            sentinel->nodes[i].followed_since_ms = now_ms(sentinel);
        }
        sentinel->primary = sentinel->chosen;
        sentinel->chosen = NOBODY;
    } else if (now_ms(sentinel) - sentinel->failover_started_ms > sentinel->failover_timeout_ms) {
        cluster_trace(sentinel->cluster, "Sentinel gives up on node %d", sentinel->chosen);
        sentinel->chosen = NOBODY;
    }
}

static void correct(sentinel *sentinel, int node) {
    watched *watched = &sentinel->nodes[node];
    bool is_primary_sane =
        !is_down(sentinel, sentinel->primary) && sentinel->nodes[sentinel->primary].followed == NOBODY;
    int64_t patience_ms = watched->followed == NOBODY ? sentinel->demote_after_ms : sentinel->failover_timeout_ms;
    bool is_astray = watched->followed != sentinel->primary && watched->seen_ms == now_ms(sentinel) &&
                     now_ms(sentinel) - watched->followed_since_ms > patience_ms;
    if (now_ms(sentinel) < watched->repoint_at_ms && !(is_astray && is_primary_sane)) return;
    watched->repoint_at_ms = NEVER;
    sentinel_order(sentinel, node, sentinel->primary);
}

static bool has_primary_failed(const sentinel *sentinel) {
    const watched *primary = &sentinel->nodes[sentinel->primary];
    return is_down(sentinel, sentinel->primary) ||
           (primary->followed != NOBODY &&
            now_ms(sentinel) - primary->followed_since_ms > sentinel->down_after_ms + SAYS_REPLICA_MS);
}

/* A primary that is stopping asks for a switch. */
static void answer_call(sentinel *sentinel) {
    caller *call = sentinel->cluster->sentinel_call;
    const char *request = call ? caller_take_reply(call) : NULL;
    if (!request) return;
    EXPECT(strcmp(request, "[SENTINEL, FAILOVER, cache]") == 0);
    sentinel->cluster->sentinel_call = NULL;
    sentinel_fail_over(sentinel);
    buffer_print(&call->output, sentinel->chosen == NOBODY ? "-NOGOODSLAVE No suitable replica\r\n" : "+OK\r\n");
}

void sentinel_run(sentinel *sentinel) {
    answer_call(sentinel);
    if (now_ms(sentinel) < sentinel->look_at_ms) return;
    sentinel->look_at_ms = now_ms(sentinel) + below(sentinel, LOOK_WITHIN_MS);
    for (int i = 0; i < node_count(sentinel); i++) look_at(sentinel, i);
    if (sentinel->chosen != NOBODY) {
        await_promotion(sentinel);
    } else if (!has_primary_failed(sentinel)) {
        for (int i = 0; i < node_count(sentinel); i++)
            if (i != sentinel->primary) correct(sentinel, i);
    } else if (now_ms(sentinel) - sentinel->failover_started_ms > 2 * sentinel->failover_timeout_ms) {
        sentinel_fail_over(sentinel);
    }
}
