#include "server/node/election.h"

#include "server/node/node.h"

enum {
    /* Followers retry every 100 ms, so by then all that are running have come. */
    GATHER_MS = 250,
    /* An old primary that is silent for this long is passed over, and one that is only slow after the second. */
    PRIMARY_SILENCE_MS = 300,
    TAKE_OVER_MS = 3000,
    SOURCE_SILENCE_MS = 3000,
    /* A successor must not open its term long after Sentinel has lost interest in it. */
    VOTE_REQUEST_MS = 5000,
    ANNOUNCE_MS = 60 * 1000,
    ASK_EVERY_MS = 200,
};

typedef struct vote_link {
    list_node node;
    receiver *link;
    voter voter; /* the id is 0 until it is known, and the port is 0 if the link was turned around */
    int64_t dial_at_ms, ask_at_ms;
    bool was_granted; /* on this link, for any term */
} vote_link;

static election *election_of(node *node) { return &node->failover.election; }

static vote_link *add_vote_link(node *node, voter voter) {
    vote_link *added = memory_allocate(&node->account.links, sizeof *added);
    *added = (vote_link){.link = receiver_create_for_vote_link(node->stream), .voter = voter};
    list_append(&election_of(node)->vote_links, &added->node);
    return added;
}

static void remove_vote_link(node *node, vote_link *vote_link) {
    if (election_of(node)->source == vote_link) election_of(node)->source = NULL;
    receiver_destroy(vote_link->link);
    list_remove(&vote_link->node);
    memory_free(&node->account.links, vote_link, sizeof *vote_link);
}

static void enter(node *node, election_phase phase) {
    election_of(node)->phase = phase;
    election_of(node)->phase_started_ms = node->clock.local_ms;
}

static int64_t phase_ms(node *node) { return node->clock.local_ms - election_of(node)->phase_started_ms; }

void election_cancel(node *node) {
    election *election = election_of(node);
    if (election_is_running(election) && election->candidacy == AS_SUCCESSOR) {
        node->settings->node.primary = node->role.primary;
        node->stream->vote_state.is_saved = false;
    }
    list_each (each, &election->vote_links, vote_link, node) remove_vote_link(node, each);
    election->phase = NO_ELECTION;
}

static void give_up(node *node, const char *reason) {
    log_write(node->host.logger, LOG_WARNING, "Term %" PRIu64 " does not open: %s", election_of(node)->term, reason);
    election_cancel(node);
}

static bool hears_primary(const node *node) {
    const receiver *receiver = node->role.receiver;
    return receiver && receiver->state == FOLLOWING && node->clock.local_ms - receiver->heard_ms < PRIMARY_SILENCE_MS;
}

/* Sentinel has the configuration rewritten before the term is open, so the option goes first. */
void election_begin(node *node, candidacy candidacy) {
    election *election = election_of(node);
    election_cancel(node);
    election->candidacy = candidacy;
    election->is_invited = false;
    election->term = node->stream->vote_state.voted_term + 1;
    node->settings->node.primary = (endpoint){0};
    node->stream->vote_state.is_saved = false;
    if (candidacy == AS_INCUMBENT) node->failover.delay_until_ms = node->clock.local_ms + GATHER_MS;
    if (hears_primary(node)) election->source = add_vote_link(node, (voter){.address = node->role.primary});
    enter(node, election->source ? TAKING_OVER : REQUESTING_VOTES);
}

void election_accept_invitation(node *node) {
    election *election = election_of(node);
    election_begin(node, AS_SUCCESSOR);
    election->is_invited = true;
    if (!election->source) election->source = add_vote_link(node, (voter){.address = node->role.primary});
    enter(node, TAKING_OVER);
}

void election_recall(node *node, sender *sender) {
    receiver_turn_around(add_vote_link(node, (voter){0})->link, sender_recall(sender));
}

/* NULL unless the node has promised the current term, and can still be reached. */
static const vote_reply *granted_vote(node *node, const vote_link *vote_link) {
    const vote_reply *vote_reply = &vote_link->link->vote_reply;
    return vote_reply->is_granted && vote_reply->term == election_of(node)->term ? vote_reply : NULL;
}

static void outbid(node *node, uint64_t term) {
    election *election = election_of(node);
    if (term < election->term) return;
    election->term = term + 1;
    list_each (each, &election->vote_links, vote_link, node) each->ask_at_ms = 0;
}

/* Returns false if a rival has taken a promise away. Promises from before this campaign are simply outbid. */
static bool take_answers(node *node) {
    vote_state *vote_state = &node->stream->vote_state;
    list_each (each, &election_of(node)->vote_links, vote_link, node) {
        const vote_reply *answer = &each->link->vote_reply;
        if (answer->term != election_of(node)->term) continue;
        each->voter.id = answer->voter;
        if (answer->voter_set.count || vote_state->voter_set.count) vote_state_learn(vote_state, &answer->voter_set);
        if (!answer->is_granted && each->was_granted) return false;
        if (!answer->is_granted) outbid(node, answer->voted_term);
        each->was_granted |= answer->is_granted;
    }
    outbid(node, vote_state->voted_term);
    return true;
}

static void take_over(node *node) {
    const vote_link *primary = election_of(node)->source;
    const vote_reply *vote_reply = granted_vote(node, primary);
    if (election_of(node)->is_invited && !vote_reply) {
        /* Any other refusal names a newer promise, and has been outbid. */
        if (primary->link->vote_reply.term == election_of(node)->term)
            give_up(node, "the primary has called FAILOVER off");
        return;
    }
    bool is_done = vote_reply ? repl_stream_offset(node->stream) >= vote_reply->position.offset
                              : phase_ms(node) > PRIMARY_SILENCE_MS;
    if (!is_done && hears_primary(node) && phase_ms(node) < TAKE_OVER_MS) return;
    receiver_send(node->role.receiver);
    enter(node, REQUESTING_VOTES);
}

static void call_on_voters(node *node) {
    const vote_state *vote_state = &node->stream->vote_state;
    for (size_t i = 0; i < vote_state->voter_set.count; i++) {
        const voter *voter = &vote_state->voter_set.voters[i];
        bool is_asked = voter->id == vote_state->id;
        list_each (each, &election_of(node)->vote_links, vote_link, node) is_asked |= each->voter.id == voter->id;
        if (!is_asked) add_vote_link(node, *voter);
    }
}

static vote vote_of(node *node, uint64_t id) {
    const vote_state *vote_state = &node->stream->vote_state;
    if (id == vote_state->id)
        return vote_state->may_lack_acknowledged_writes || !node->dataset.dataset.is_whole ? FORGETFUL_VOTE : FULL_VOTE;
    list_each (each, &election_of(node)->vote_links, vote_link, node) {
        const vote_reply *vote_reply = granted_vote(node, each);
        if (vote_reply && vote_reply->voter == id)
            return vote_reply->may_lack_acknowledged_writes ? FORGETFUL_VOTE : FULL_VOTE;
    }
    return NO_VOTE;
}

static bool is_elected(node *node) {
    const voter_set *voter_set = &node->stream->vote_state.voter_set;
    if (!failover_has_voters(node)) {
        bool must_gather = election_of(node)->candidacy == AS_INCUMBENT && node->settings->node.recovers_from_replicas;
        return !must_gather || phase_ms(node) >= GATHER_MS;
    }
    vote votes[VOTER_SET_LIMIT] = {0};
    for (size_t i = 0; i < voter_set->count; i++) votes[i] = vote_of(node, voter_set->voters[i].id);
    return voter_set_elects(voter_set, votes);
}

/* A key that any of them has hidden must not come back. A node that is shown as a primary keeps its own Unix time. */
static void catch_up_with_clock(node *node, const vote_reply *vote_reply) {
    cluster_clock *clock = &node->clock;
    int64_t gain_us = vote_reply->clock_lead_us - clock->lead_us;
    if (!vote_reply->clock_lead_us || gain_us <= 0) return;
    int64_t unix_offset_ms = clock->now.unix_offset_ms - (node->stream->is_primary ? gain_us / 1000 : 0);
    clock_steer(clock, (clock_reading){vote_reply->clock_lead_us, vote_reply->clock_lead_us, unix_offset_ms});
}

static void choose_source(node *node) {
    election *election = election_of(node);
    election->source = NULL;
    election->goal = repl_stream_position(node->stream);
    bool is_restoring = election->candidacy == AS_INCUMBENT && !node->settings->node.recovers_from_replicas &&
                        !node->failover.has_led_voters;
    if (is_restoring) return;
    list_each (each, &election->vote_links, vote_link, node) {
        const vote_reply *vote_reply = granted_vote(node, each);
        if (vote_reply) catch_up_with_clock(node, vote_reply);
        if (!vote_reply || !position_is_after(vote_reply->position, election->goal)) continue;
        election->source = each;
        election->goal = vote_reply->position;
    }
}

/* It promises itself last, so that a candidate which gets nowhere disturbs nobody. */
static void vote_request(node *node) {
    election *election = election_of(node);
    vote_state *vote_state = &node->stream->vote_state;
    if (election->candidacy == AS_SUCCESSOR) call_on_voters(node);
    if (!is_elected(node) || (failover_has_voters(node) && !failover_save(node))) {
        if (election->candidacy == AS_SUCCESSOR && phase_ms(node) > VOTE_REQUEST_MS)
            give_up(node, "too few voters answer. If they are lost for good, REPLICAOF NO ONE goes on without them");
        return;
    }
    vote_state->voted_term = election->term;
    vote_state->voted_for = vote_state->id;
    vote_state->is_saved = false;
    if (!failover_save(node) && failover_has_voters(node)) return;
    if (node->role.receiver) receiver_disconnect(node->role.receiver, "this node is being promoted");
    enter(node, CATCHING_UP);
    choose_source(node);
    if (!election->source) return;
    log_write(node->host.logger, LOG_NOTICE, "Catching up to offset %" PRIu64 " before leading", election->goal.offset);
    if (!node->store->is_replica) role_stop_writing(node);
    receiver_say_hello(election->source->link);
}

/* A node that starts with nothing to catch up on has a new history already, and need not keep records. */
static void open_term(node *node) {
    election *election = election_of(node);
    bool is_start = election->candidacy == AS_INCUMBENT && !node->failover.has_led_voters;
    list_each (each, &election->vote_links, vote_link, node) {
        if (each->voter.id && each->voter.address.port) {
            receiver_stop_listening(each->link);
            each->ask_at_ms = 0;
        } else {
            remove_vote_link(node, each);
        }
    }
    if (node->store->is_replica || node->failover.has_led || failover_has_voters(node)) role_promote(node);
    failover_lead(node, election->term);
    if (is_start && node->settings->node.recovers_from_replicas && !failover_has_voters(node))
        node->failover.changes_at_start = node->store->counters.changes;
    enter(node, ANNOUNCING);
}

/* Without voters, a successor owes Sentinel its promotion even if the old primary goes away in the middle. */
static void catch_up(node *node) {
    election *election = election_of(node);
    const receiver *link = election->source ? election->source->link : NULL;
    if (!position_is_after(election->goal, repl_stream_position(node->stream))) {
        open_term(node);
    } else if (!link || link->state < AWAITING_WELCOME || node->clock.local_ms - link->heard_ms > SOURCE_SILENCE_MS) {
        if (election->candidacy == AS_INCUMBENT || failover_has_voters(node)) {
            give_up(node, "the node that it was catching up from has gone");
            return;
        }
        if (link) remove_vote_link(node, election->source);
        open_term(node);
    }
}

static void announce(node *node) {
    election *election = election_of(node);
    list_each (each, &election->vote_links, vote_link, node)
        if (membership_link_of(node, each->voter.id) || phase_ms(node) > ANNOUNCE_MS) remove_vote_link(node, each);
    if (list_is_empty(&election->vote_links)) election->phase = NO_ELECTION;
}

void election_run(node *node) {
    election *election = election_of(node);
    list_each (each, &election->vote_links, vote_link, node) {
        receiver_receive(each->link);
        if (each->link->state != DISCONNECTED) continue;
        each->was_granted = false;
        if (!each->voter.address.port) remove_vote_link(node, each);
    }
    if ((election->phase == TAKING_OVER || election->phase == REQUESTING_VOTES) && !take_answers(node))
        give_up(node, "another node has been promised a newer one");
    if (election->phase == TAKING_OVER) take_over(node);
    if (election->phase == REQUESTING_VOTES) vote_request(node);
    if (election->phase == CATCHING_UP) catch_up(node);
    if (election->phase == ANNOUNCING) announce(node);
}

static void ask(node *node, const vote_link *vote_link) {
    const vote_state *vote_state = &node->stream->vote_state;
    voter_set_message room;
    Wire__VoterSet *voter_set = voter_set_describe(&vote_state->voter_set, &room);
    if (election_of(node)->phase == ANNOUNCING) {
        endpoint own = role_own_address(node, vote_link->link->link.transport);
        Wire__LeaderAnnouncement leader_announcement = WIRE__LEADER_ANNOUNCEMENT__INIT;
        leader_announcement.voter = vote_link->voter.id;
        leader_announcement.voter_set = voter_set;
        if (node->settings->replication.announced_host.length) leader_announcement.host = own.host;
        leader_announcement.port = (uint32_t)own.port;
        receiver_queue(vote_link->link, (Wire__Up)UP(LEADER_ANNOUNCEMENT, leader_announcement, &leader_announcement));
    } else {
        Wire__VoteRequest vote_request = WIRE__VOTE_REQUEST__INIT;
        vote_request.term = election_of(node)->term;
        vote_request.candidate = vote_state->id;
        vote_request.voter = vote_link->voter.id;
        vote_request.voter_set = voter_set;
        vote_request.is_invited = election_of(node)->is_invited;
        receiver_queue(vote_link->link, (Wire__Up)UP(VOTE_REQUEST, vote_request, &vote_request));
    }
}

int64_t election_send(node *node) {
    int64_t now_ms = node->clock.local_ms, next_ms = NEVER;
    list_each (each, &election_of(node)->vote_links, vote_link, node) {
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
