#include "server/node/campaign.h"

#include "server/node/node.h"

enum {
    /* Followers retry every 100 ms, so by then all that are running have come. */
    GATHER_MS = 250,
    /* An old primary that is silent for this long is passed over, and one that is only slow after the second. */
    PRIMARY_SILENCE_MS = 300,
    TAKE_OVER_MS = 3000,
    SOURCE_SILENCE_MS = 3000,
    /* A successor must not open its term long after Sentinel has lost interest in it. */
    CANVASS_MS = 5000,
    ANNOUNCE_MS = 60 * 1000,
    ASK_EVERY_MS = 200,
};

typedef struct ballot {
    list_node node;
    receiver *link;
    voter voter; /* the id is 0 until it is known, and the port is 0 if the link was turned around */
    int64_t dial_at_ms, ask_at_ms;
    bool was_granted; /* on this link, for any term */
} ballot;

static campaign *campaign_of(node *node) { return &node->failover.campaign; }

static ballot *add_ballot(node *node, voter voter) {
    ballot *added = memory_allocate(&node->account.links, sizeof *added);
    *added = (ballot){.link = receiver_create_for_ballot(node->feed), .voter = voter};
    list_append(&campaign_of(node)->ballots, &added->node);
    return added;
}

static void remove_ballot(node *node, ballot *ballot) {
    if (campaign_of(node)->source == ballot) campaign_of(node)->source = NULL;
    receiver_destroy(ballot->link);
    list_remove(&ballot->node);
    memory_free(&node->account.links, ballot, sizeof *ballot);
}

static void enter(node *node, campaign_phase phase) {
    campaign_of(node)->phase = phase;
    campaign_of(node)->phase_started_ms = node->clock.local_ms;
}

static int64_t phase_ms(node *node) { return node->clock.local_ms - campaign_of(node)->phase_started_ms; }

void campaign_cancel(node *node) {
    campaign *campaign = campaign_of(node);
    if (campaign_is_running(campaign) && campaign->candidacy == AS_SUCCESSOR) {
        node->settings->node.primary = node->role.primary;
        node->feed->standing.is_saved = false;
    }
    list_each (each, &campaign->ballots, ballot, node) remove_ballot(node, each);
    campaign->phase = NO_CAMPAIGN;
}

static void give_up(node *node, const char *reason) {
    log_write(node->host.logger, LOG_WARNING, "Term %" PRIu64 " does not open: %s", campaign_of(node)->term, reason);
    campaign_cancel(node);
}

static bool hears_primary(const node *node) {
    const receiver *receiver = node->role.receiver;
    return receiver && receiver->state == FOLLOWING && node->clock.local_ms - receiver->heard_ms < PRIMARY_SILENCE_MS;
}

/* Sentinel has the configuration rewritten before the term is open, so the option goes first. */
void campaign_begin(node *node, candidacy candidacy) {
    campaign *campaign = campaign_of(node);
    campaign_cancel(node);
    campaign->candidacy = candidacy;
    campaign->is_invited = false;
    campaign->term = node->feed->standing.promised + 1;
    node->settings->node.primary = (endpoint){0};
    node->feed->standing.is_saved = false;
    if (candidacy == AS_INCUMBENT) node->failover.delay_until_ms = node->clock.local_ms + GATHER_MS;
    if (hears_primary(node)) campaign->source = add_ballot(node, (voter){.address = node->role.primary});
    enter(node, campaign->source ? TAKING_OVER : CANVASSING);
}

void campaign_accept_invitation(node *node) {
    campaign *campaign = campaign_of(node);
    campaign_begin(node, AS_SUCCESSOR);
    campaign->is_invited = true;
    if (!campaign->source) campaign->source = add_ballot(node, (voter){.address = node->role.primary});
    enter(node, TAKING_OVER);
}

void campaign_recall(node *node, sender *sender) {
    receiver_turn_around(add_ballot(node, (voter){0})->link, sender_recall(sender));
}

/* NULL unless the node has promised the current term, and can still be reached. */
static const promise *promise_in(node *node, const ballot *ballot) {
    const promise *promise = &ballot->link->promise;
    return promise->is_granted && promise->term == campaign_of(node)->term ? promise : NULL;
}

static void outbid(node *node, uint64_t term) {
    campaign *campaign = campaign_of(node);
    if (term < campaign->term) return;
    campaign->term = term + 1;
    list_each (each, &campaign->ballots, ballot, node) each->ask_at_ms = 0;
}

/* Returns false if a rival has taken a promise away. Promises from before this campaign are simply outbid. */
static bool take_answers(node *node) {
    standing *standing = &node->feed->standing;
    list_each (each, &campaign_of(node)->ballots, ballot, node) {
        const promise *answer = &each->link->promise;
        if (answer->term != campaign_of(node)->term) continue;
        each->voter.id = answer->voter;
        if (answer->council.count || standing->council.count) standing_learn(standing, &answer->council);
        if (!answer->is_granted && each->was_granted) return false;
        if (!answer->is_granted) outbid(node, answer->promised);
        each->was_granted |= answer->is_granted;
    }
    outbid(node, standing->promised);
    return true;
}

static void take_over(node *node) {
    const ballot *primary = campaign_of(node)->source;
    const promise *promise = promise_in(node, primary);
    if (campaign_of(node)->is_invited && !promise) {
        /* Any other refusal names a newer promise, and has been outbid. */
        if (primary->link->promise.term == campaign_of(node)->term)
            give_up(node, "the primary has called FAILOVER off");
        return;
    }
    bool is_done = promise ? feed_offset(node->feed) >= promise->position.offset : phase_ms(node) > PRIMARY_SILENCE_MS;
    if (!is_done && hears_primary(node) && phase_ms(node) < TAKE_OVER_MS) return;
    receiver_send(node->role.receiver);
    enter(node, CANVASSING);
}

static void call_on_voters(node *node) {
    const standing *standing = &node->feed->standing;
    for (size_t i = 0; i < standing->council.count; i++) {
        const voter *voter = &standing->council.voters[i];
        bool is_asked = voter->id == standing->id;
        list_each (each, &campaign_of(node)->ballots, ballot, node) is_asked |= each->voter.id == voter->id;
        if (!is_asked) add_ballot(node, *voter);
    }
}

static vote vote_of(node *node, uint64_t id) {
    const standing *standing = &node->feed->standing;
    if (id == standing->id)
        return standing->has_forgotten || !node->dataset.dataset.is_whole ? FORGETFUL_VOTE : FULL_VOTE;
    list_each (each, &campaign_of(node)->ballots, ballot, node) {
        const promise *promise = promise_in(node, each);
        if (promise && promise->voter == id) return promise->has_forgotten ? FORGETFUL_VOTE : FULL_VOTE;
    }
    return NO_VOTE;
}

static bool is_elected(node *node) {
    const council *council = &node->feed->standing.council;
    if (!failover_has_voters(node)) {
        bool must_gather = campaign_of(node)->candidacy == AS_INCUMBENT && node->settings->node.recovers_from_replicas;
        return !must_gather || phase_ms(node) >= GATHER_MS;
    }
    vote votes[COUNCIL_LIMIT] = {0};
    for (size_t i = 0; i < council->count; i++) votes[i] = vote_of(node, council->voters[i].id);
    return council_elects(council, votes);
}

/* A key that any of them has hidden must not come back. A node that is shown as a primary keeps its own Unix time. */
static void catch_up_with_clock(node *node, const promise *promise) {
    cluster_clock *clock = &node->clock;
    int64_t gain_us = promise->clock_lead_us - clock->lead_us;
    if (!promise->clock_lead_us || gain_us <= 0) return;
    int64_t unix_offset_ms = clock->now.unix_offset_ms - (node->feed->is_primary ? gain_us / 1000 : 0);
    clock_steer(clock, (clock_reading){promise->clock_lead_us, promise->clock_lead_us, unix_offset_ms});
}

static void choose_source(node *node) {
    campaign *campaign = campaign_of(node);
    campaign->source = NULL;
    campaign->goal = feed_position(node->feed);
    bool is_restoring = campaign->candidacy == AS_INCUMBENT && !node->settings->node.recovers_from_replicas &&
                        !node->failover.has_led_voters;
    if (is_restoring) return;
    list_each (each, &campaign->ballots, ballot, node) {
        const promise *promise = promise_in(node, each);
        if (promise) catch_up_with_clock(node, promise);
        if (!promise || !position_is_after(promise->position, campaign->goal)) continue;
        campaign->source = each;
        campaign->goal = promise->position;
    }
}

/* It promises itself last, so that a candidate which gets nowhere disturbs nobody. */
static void canvass(node *node) {
    campaign *campaign = campaign_of(node);
    standing *standing = &node->feed->standing;
    if (campaign->candidacy == AS_SUCCESSOR) call_on_voters(node);
    if (!is_elected(node) || (failover_has_voters(node) && !failover_save(node))) {
        if (campaign->candidacy == AS_SUCCESSOR && phase_ms(node) > CANVASS_MS)
            give_up(node, "too few voters answer. If they are lost for good, REPLICAOF NO ONE goes on without them");
        return;
    }
    standing->promised = campaign->term;
    standing->promised_to = standing->id;
    standing->is_saved = false;
    if (!failover_save(node) && failover_has_voters(node)) return;
    if (node->role.receiver) receiver_disconnect(node->role.receiver, "this node is being promoted");
    enter(node, CATCHING_UP);
    choose_source(node);
    if (!campaign->source) return;
    log_write(node->host.logger, LOG_NOTICE, "Catching up to offset %" PRIu64 " before leading", campaign->goal.offset);
    if (!node->store->is_replica) role_stop_writing(node);
    receiver_say_hello(campaign->source->link);
}

/* A node that starts with nothing to catch up on has a new history already, and need not keep records. */
static void open_term(node *node) {
    campaign *campaign = campaign_of(node);
    bool is_start = campaign->candidacy == AS_INCUMBENT && !node->failover.has_led_voters;
    list_each (each, &campaign->ballots, ballot, node) {
        if (each->voter.id && each->voter.address.port) {
            receiver_stop_listening(each->link);
            each->ask_at_ms = 0;
        } else {
            remove_ballot(node, each);
        }
    }
    if (node->store->is_replica || node->failover.has_led || failover_has_voters(node)) role_promote(node);
    failover_lead(node, campaign->term);
    if (is_start && node->settings->node.recovers_from_replicas && !failover_has_voters(node))
        node->failover.changes_at_start = node->store->counters.changes;
    enter(node, ANNOUNCING);
}

/* Without voters, a successor owes Sentinel its promotion even if the old primary goes away in the middle. */
static void catch_up(node *node) {
    campaign *campaign = campaign_of(node);
    const receiver *link = campaign->source ? campaign->source->link : NULL;
    if (!position_is_after(campaign->goal, feed_position(node->feed))) {
        open_term(node);
    } else if (!link || link->state < AWAITING_WELCOME || node->clock.local_ms - link->heard_ms > SOURCE_SILENCE_MS) {
        if (campaign->candidacy == AS_INCUMBENT || failover_has_voters(node)) {
            give_up(node, "the node that it was catching up from has gone");
            return;
        }
        if (link) remove_ballot(node, campaign->source);
        open_term(node);
    }
}

static void announce(node *node) {
    campaign *campaign = campaign_of(node);
    list_each (each, &campaign->ballots, ballot, node)
        if (voters_link_of(node, each->voter.id) || phase_ms(node) > ANNOUNCE_MS) remove_ballot(node, each);
    if (list_is_empty(&campaign->ballots)) campaign->phase = NO_CAMPAIGN;
}

void campaign_run(node *node) {
    campaign *campaign = campaign_of(node);
    list_each (each, &campaign->ballots, ballot, node) {
        receiver_receive(each->link);
        if (each->link->state != DISCONNECTED) continue;
        each->was_granted = false;
        if (!each->voter.address.port) remove_ballot(node, each);
    }
    if ((campaign->phase == TAKING_OVER || campaign->phase == CANVASSING) && !take_answers(node))
        give_up(node, "another node has been promised a newer one");
    if (campaign->phase == TAKING_OVER) take_over(node);
    if (campaign->phase == CANVASSING) canvass(node);
    if (campaign->phase == CATCHING_UP) catch_up(node);
    if (campaign->phase == ANNOUNCING) announce(node);
}

static void ask(node *node, const ballot *ballot) {
    const standing *standing = &node->feed->standing;
    council_message room;
    Wire__Council *council = council_describe(&standing->council, &room);
    if (campaign_of(node)->phase == ANNOUNCING) {
        endpoint own = role_own_address(node, ballot->link->link.transport);
        Wire__Opening opening = WIRE__OPENING__INIT;
        opening.voter = ballot->voter.id;
        opening.council = council;
        if (node->settings->replication.announced_host.length) opening.host = own.host;
        opening.port = (uint32_t)own.port;
        receiver_queue(ballot->link, (Wire__Up)UP(OPENING, opening, &opening));
    } else {
        Wire__Canvass canvass = WIRE__CANVASS__INIT;
        canvass.term = campaign_of(node)->term;
        canvass.candidate = standing->id;
        canvass.voter = ballot->voter.id;
        canvass.council = council;
        canvass.is_invited = campaign_of(node)->is_invited;
        receiver_queue(ballot->link, (Wire__Up)UP(CANVASS, canvass, &canvass));
    }
}

int64_t campaign_send(node *node) {
    int64_t now_ms = node->clock.local_ms, next_ms = NEVER;
    list_each (each, &campaign_of(node)->ballots, ballot, node) {
        if (each->link->state == DISCONNECTED && each->voter.address.port && now_ms >= each->dial_at_ms) {
            each->dial_at_ms = now_ms + ASK_EVERY_MS;
            each->ask_at_ms = 0;
            role_dial(node, each->link, &each->voter.address);
        }
        if (each->link->state > UPGRADING && now_ms >= each->ask_at_ms && !link_has_output(&each->link->link)) {
            each->ask_at_ms = now_ms + ASK_EVERY_MS;
            ask(node, each);
        }
        int64_t wanted_ms = receiver_send(each->link);
        next_ms = MIN(next_ms, MIN(wanted_ms, now_ms + ASK_EVERY_MS));
    }
    return next_ms;
}
