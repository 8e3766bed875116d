#include "tests/sim/crowd.h"

#include <stdlib.h>

enum { LEASE_KEYS = 4, LEASE_MS = 200, REST_WITHIN_MS = 400, PATIENCE_MS = 1500 };

/* A replica's clock is behind its primary's by up to the delay of its link. */
enum { CLOCK_LAG_MS = 400 };

static cluster *cluster_of(const crowd *crowd) { return crowd->sentinel->cluster; }

static int64_t now_ms(const crowd *crowd) { return cluster_of(crowd)->network.now_us / 1000; }

static int below(crowd *crowd, int bound) { return (int)random_below(&crowd->random, (uint64_t)bound); }

static uint64_t term_led(const crowd *crowd, int node) {
    const cluster *cluster = cluster_of(crowd);
    return leads_voters(cluster, node) ? cluster_node(cluster, node)->stream->vote_state.voter_set.term : 0;
}

static void hang_up(visitor *visitor) {
    caller_destroy(visitor->caller);
    visitor->caller = NULL;
    visitor->errand = NO_ERRAND;
}

static void ask(crowd *crowd, visitor *visitor) {
    char line[64];
    int choice = below(crowd, 8);
    visitor->errand = choice < 5 ? MARKING : choice < 6 ? LEASING : READING;
    if (!visitor->caller && visitor->node != crowd->sentinel->primary && one_in(&crowd->random, 2))
        visitor->errand = READING;
    if (visitor->errand == MARKING) {
        visitor->number = BUFFER_COUNT(&crowd->marks, bool);
        *BUFFER_PUSH(&crowd->marks, bool) = false;
        snprintf(line, sizeof line, "SETBIT marks %zu 1", visitor->number);
    } else if (visitor->errand == LEASING) {
        visitor->number = BUFFER_COUNT(&crowd->leases, int64_t);
        *BUFFER_PUSH(&crowd->leases, int64_t) = NEVER;
        snprintf(line, sizeof line, "SET lease%d %zu PX %d", below(crowd, LEASE_KEYS), visitor->number, LEASE_MS);
    } else {
        snprintf(line, sizeof line, "GET lease%d", below(crowd, LEASE_KEYS));
    }
    if (!visitor->caller) visitor->caller = cluster_connect(cluster_of(crowd), visitor->node);
    caller_queue(visitor->caller, slice_of(line));
    const node *asked = cluster_node(cluster_of(crowd), visitor->node);
    visitor->is_promised = asked && failover_has_voters(&asked->failover);
    visitor->asked_ms = now_ms(crowd);
    visitor->term = term_led(crowd, visitor->node);
}

static void note_owner(crowd *crowd, uint64_t term, int node) {
    while (crowd->owners.length <= term) buffer_append_byte(&crowd->owners, 0);
    int owner = crowd->owners.data[term] - 1;
    if (owner != NOBODY && owner != node && !crowd->may_share_terms)
        ck_abort_msg("Nodes %d and %d have both acknowledged writes in term %" PRIu64, owner, node, term);
    crowd->owners.data[term] = (char)(node + 1);
}

static void take_reply(crowd *crowd, const visitor *visitor, const char *reply) {
    int64_t *dead_at_ms = BUFFER_ITEMS(&crowd->leases, int64_t);
    if (visitor->errand == READING) {
        if (strcmp(reply, "(nil)") != 0 && dead_at_ms[strtoul(reply, NULL, 10)] < visitor->asked_ms)
            ck_abort_msg("Node %d shows lease %s, which is dead", visitor->node, reply);
        return;
    }
    if (visitor->errand == LEASING) {
        dead_at_ms[visitor->number] = now_ms(crowd) + LEASE_MS + CLOCK_LAG_MS;
    } else {
        cluster_trace(cluster_of(crowd), "node %d acknowledges write %zu", visitor->node, visitor->number);
        BUFFER_ITEMS(&crowd->marks, bool)[visitor->number] = visitor->is_promised;
    }
    if (!visitor->is_promised) return;
    if (visitor->term && visitor->term == term_led(crowd, visitor->node))
        note_owner(crowd, visitor->term, visitor->node);
    crowd->acknowledged_ms = MAX(crowd->acknowledged_ms, visitor->asked_ms);
}

static void await_reply(crowd *crowd, visitor *visitor) {
    const char *reply = visitor->caller->input.length ? caller_take_reply(visitor->caller) : NULL;
    if (!reply && !visitor->caller->has_ended && now_ms(crowd) - visitor->asked_ms < PATIENCE_MS) return;
    if (reply && *reply != '-')
        take_reply(crowd, visitor, reply);
    else
        hang_up(visitor);
    visitor->errand = NO_ERRAND;
    visitor->rests_until_ms = now_ms(crowd) + (one_in(&crowd->random, 2) ? 0 : below(crowd, REST_WITHIN_MS));
}

void crowd_run(crowd *crowd) {
    for (visitor *each = crowd->all; each < crowd->all + VISITOR_COUNT; each++) {
        if (each->errand) await_reply(crowd, each);
        if (each->errand || now_ms(crowd) < each->rests_until_ms) continue;
        if (!each->caller)
            each->node = one_in(&crowd->random, 2) ? crowd->sentinel->primary
                                                   : below(crowd, cluster_of(crowd)->plan.replicas + 1);
        if (each->caller || cluster_node(cluster_of(crowd), each->node)) ask(crowd, each);
    }
}

void crowd_expect_writes(const crowd *crowd, int node) {
    const entry *entry = store_locate(cluster_node(cluster_of(crowd), node)->store, 0, SLICE("marks")).entry;
    slice bits = entry ? entry_string(entry) : SLICE("");
    for (size_t i = 0; i < BUFFER_COUNT(&crowd->marks, bool); i++)
        if (BUFFER_ITEMS(&crowd->marks, bool)[i] && (i / 8 >= bits.length || !(bits.data[i / 8] & 0x80 >> i % 8)))
            ck_abort_msg("Write %zu was acknowledged, and node %d does not have it", i, node);
}

void crowd_waive_writes(crowd *crowd) {
    for (size_t i = 0; i < BUFFER_COUNT(&crowd->marks, bool); i++) BUFFER_ITEMS(&crowd->marks, bool)[i] = false;
    for (visitor *each = crowd->all; each < crowd->all + VISITOR_COUNT; each++)
        if (each->errand) hang_up(each);
}

void crowd_free(crowd *crowd) {
    buffer_free(&crowd->marks);
    buffer_free(&crowd->leases);
    buffer_free(&crowd->owners);
}
