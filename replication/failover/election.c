#include "replication/failover/election.h"

#include "replication/failover/failover.h"
#include "replication/handshake.h"

enum {
    /* Replicas dial every 100 ms, so by then all that are running have come. */
    GATHER_MS = 250,
    /* An old primary that is silent for this long is passed over, and one that is only slow after the second. */
    PRIMARY_SILENCE_MS = 300,
    TAKE_OVER_MS = 3000,
    SOURCE_SILENCE_MS = 3000,
    /* A promoted replica must not open its term long after Sentinel has lost interest in it. */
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
    bool is_inviter;
} vote_link;

static vote_link *add_vote_link(failover *failover, voter voter) {
    vote_link *added = memory_allocate(failover->stream->host.meter, sizeof *added);
    *added = (vote_link){.link = receiver_create(failover->stream, FROM_VOTER), .voter = voter};
    list_append(&failover->election.vote_links, &added->node);
    return added;
}

static void remove_vote_link(failover *failover, vote_link *vote_link) {
    if (failover->election.source == vote_link) failover->election.source = NULL;
    receiver_destroy(vote_link->link);
    list_remove(&vote_link->node);
    memory_free(failover->stream->host.meter, vote_link, sizeof *vote_link);
}

static void enter(failover *failover, election_phase phase) {
    failover->election.phase = phase;
    failover->election.phase_started_ms = failover->clock->local_ms;
}

static int64_t phase_ms(failover *failover) { return failover->clock->local_ms - failover->election.phase_started_ms; }

void election_cancel(failover *failover) {
    election *election = &failover->election;
    if (election_is_running(election) && election->candidacy == AS_REPLICA) {
        failover->host.options->replicaof = failover->primary;
        vote_state_note_change(&failover->stream->vote_state);
    }
    list_each (each, &election->vote_links, vote_link, node) remove_vote_link(failover, each);
    election->phase = NO_ELECTION;
}

static void give_up(failover *failover, const char *reason) {
    log_write(failover->logger, LOG_WARNING, "Term %" PRIu64 " does not open: %s", failover->election.term, reason);
    election_cancel(failover);
}

static bool hears_primary(const failover *failover) {
    const receiver *receiver = failover->receiver;
    return receiver && receiver->state == FOLLOWING &&
           failover->clock->local_ms - receiver->heard_ms < PRIMARY_SILENCE_MS;
}

/* Sentinel sends CONFIG REWRITE before the election ends, so `replicaof` is cleared now. election_cancel restores it.
 */
void election_begin(failover *failover, candidacy candidacy) {
    election *election = &failover->election;
    election_cancel(failover);
    election->candidacy = candidacy;
    election->is_invited = false;
    election->term = failover->stream->vote_state.voted_term + 1;
    failover->host.options->replicaof = (endpoint){0};
    vote_state_note_change(&failover->stream->vote_state);
    if (candidacy == AS_PRIMARY) failover->hold_data_until_ms = failover->clock->local_ms + GATHER_MS;
    if (hears_primary(failover)) election->source = add_vote_link(failover, (voter){.address = failover->primary});
    enter(failover, election->source ? TAKING_OVER : REQUESTING_VOTES);
}

void election_accept_invitation(failover *failover) {
    election *election = &failover->election;
    election_begin(failover, AS_REPLICA);
    election->is_invited = true;
    if (!election->source) election->source = add_vote_link(failover, (voter){.address = failover->primary});
    election->source->is_inviter = true;
    enter(failover, TAKING_OVER);
}

void election_recall(failover *failover, sender *sender) {
    receiver_turn_around(add_vote_link(failover, (voter){0})->link, sender_recall(sender));
}

/* The answer on this link for the current term, or NULL. A node without a group may have asked those of two. */
static const vote_reply *answer_on(const failover *failover, const vote_link *vote_link) {
    const vote_reply *answer = &vote_link->link->vote_reply;
    bool is_stranger = voter_sets_are_strangers(&answer->voter_set, &failover->stream->vote_state.voter_set);
    return answer->term == failover->election.term && !is_stranger ? answer : NULL;
}

/* NULL unless the node on this link has voted for this one in the current term, and is still connected. */
static const vote_reply *granted_vote(const failover *failover, const vote_link *vote_link) {
    const vote_reply *answer = answer_on(failover, vote_link);
    return answer && answer->is_granted ? answer : NULL;
}

static void raise_term(failover *failover, uint64_t term) {
    election *election = &failover->election;
    if (term < election->term) return;
    election->term = term + 1;
    list_each (each, &election->vote_links, vote_link, node) each->ask_at_ms = 0;
}

/* Returns false if a voter has gone over to another candidate. A vote that was cast before this election only makes it
 * ask for a higher term. */
static bool take_vote_replies(failover *failover) {
    vote_state *vote_state = &failover->stream->vote_state;
    list_each (each, &failover->election.vote_links, vote_link, node) {
        const vote_reply *answer = answer_on(failover, each);
        if (!answer) continue;
        each->voter.id = answer->voter;
        if (answer->voter_set.count || vote_state->voter_set.count) vote_state_learn(vote_state, &answer->voter_set);
        if (!answer->is_granted && each->was_granted) return false;
        if (!answer->is_granted) raise_term(failover, answer->voted_term);
        each->was_granted |= answer->is_granted;
    }
    raise_term(failover, vote_state->voted_term);
    return true;
}

static void take_over(failover *failover) {
    const vote_link *primary = failover->election.source;
    const vote_reply *vote_reply = granted_vote(failover, primary);
    if (failover->election.is_invited && !vote_reply) {
        /* Any other refusal names a newer term, and this node has raised its own above that. */
        if (primary->link->vote_reply.term == failover->election.term)
            give_up(failover, "the primary has called FAILOVER off");
        return;
    }
    bool is_done = vote_reply ? repl_stream_offset(failover->stream) >= vote_reply->position.offset
                              : phase_ms(failover) > PRIMARY_SILENCE_MS;
    if (!is_done && hears_primary(failover) && phase_ms(failover) < TAKE_OVER_MS) return;
    receiver_send(failover->receiver);
    enter(failover, REQUESTING_VOTES);
}

static void dial_voters(failover *failover) {
    const vote_state *vote_state = &failover->stream->vote_state;
    for (size_t i = 0; i < vote_state->voter_set.count; i++) {
        const voter *voter = &vote_state->voter_set.voters[i];
        bool is_asked = voter->id == vote_state->id;
        list_each (each, &failover->election.vote_links, vote_link, node) is_asked |= each->voter.id == voter->id;
        if (!is_asked) add_vote_link(failover, *voter);
    }
}

vote election_vote_of(const failover *failover, uint64_t id) {
    if (id == failover->stream->vote_state.id) return failover_own_vote(failover);
    list_each (each, &failover->election.vote_links, vote_link, node) {
        const vote_reply *vote_reply = granted_vote(failover, each);
        if (vote_reply && vote_reply->voter == id)
            return vote_reply->may_lack_acknowledged_writes ? FORGETFUL_VOTE : FULL_VOTE;
    }
    return NO_VOTE;
}

static bool is_elected(failover *failover) {
    const voter_set *voter_set = &failover->stream->vote_state.voter_set;
    if (!failover_has_voters(failover)) {
        bool must_gather = failover->election.candidacy == AS_PRIMARY && failover->host.options->recovers_from_replicas;
        return !must_gather || phase_ms(failover) >= GATHER_MS;
    }
    vote votes[VOTER_SET_LIMIT] = {0};
    for (size_t i = 0; i < voter_set->count; i++) votes[i] = election_vote_of(failover, voter_set->voters[i].id);
    return voter_set_elects(voter_set, votes);
}

/* A key that any of them has hidden must not come back. A node that is shown as a primary keeps its own Unix time. */
static void catch_up_with_clock(failover *failover, const vote_reply *vote_reply) {
    cluster_clock *clock = failover->clock;
    int64_t gain_us = vote_reply->clock_lead_us - clock->lead_us;
    if (!vote_reply->clock_lead_us || gain_us <= 0) return;
    int64_t unix_offset_ms =
        clock->now.unix_offset_ms - (repl_stream_is_primary(failover->stream) ? gain_us / 1000 : 0);
    clock_steer(clock, (clock_reading){vote_reply->clock_lead_us, vote_reply->clock_lead_us, unix_offset_ms});
}

static void choose_source(failover *failover) {
    election *election = &failover->election;
    election->source = NULL;
    election->goal = repl_stream_position(failover->stream);
    bool is_restoring = election->candidacy == AS_PRIMARY && !failover->host.options->recovers_from_replicas &&
                        !failover->has_led_voters;
    if (is_restoring) return;
    list_each (each, &election->vote_links, vote_link, node) {
        const vote_reply *vote_reply = granted_vote(failover, each);
        if (vote_reply) catch_up_with_clock(failover, vote_reply);
        if (!vote_reply || !position_is_after(vote_reply->position, election->goal)) continue;
        election->source = each;
        election->goal = vote_reply->position;
    }
}

static void give_up_on_voters(failover *failover) {
    char reason[sizeof(voter_names) + 128];
    snprintf(
        reason, sizeof reason,
        "too few voters answer. Missing: %s. If they are lost for good, go on without them: REPLICAOF NO ONE FORCE",
        missing_voters_in_election(failover).text);
    give_up(failover, reason);
}

/* A candidate votes for itself last, so that one which cannot win does not raise its own term. */
static void count_votes(failover *failover) {
    election *election = &failover->election;
    vote_state *vote_state = &failover->stream->vote_state;
    if (election->candidacy == AS_REPLICA) dial_voters(failover);
    if (!is_elected(failover)) {
        if (election->candidacy == AS_REPLICA && phase_ms(failover) > VOTE_REQUEST_MS) give_up_on_voters(failover);
        return;
    }
    vote_state_vote(vote_state, election->term, vote_state->id, vote_state->run);
    if (failover->receiver) receiver_disconnect(failover->receiver, "this node is being promoted");
    enter(failover, CATCHING_UP);
    choose_source(failover);
    if (!election->source) return;
    log_write(failover->logger, LOG_NOTICE, "Catching up to offset %" PRIu64 " before leading", election->goal.offset);
    failover_begin_recovery(failover);
    handshake_say_hello(election->source->link);
}

static void open_term(failover *failover) {
    election *election = &failover->election;
    bool is_start = election->candidacy == AS_PRIMARY && !failover->has_led_voters;
    list_each (each, &election->vote_links, vote_link, node) {
        if (each->voter.id && each->voter.address.port) {
            receiver_stop_listening(each->link);
            each->ask_at_ms = 0;
        } else {
            remove_vote_link(failover, each);
        }
    }
    failover_lead(failover, election->term);
    if (is_start && failover->host.options->recovers_from_replicas && !failover_has_voters(failover))
        failover->changes_at_start = failover_count_changes(failover);
    enter(failover, ANNOUNCING);
}

/* Its own vote may have turned out to be forgetful since it was counted. */
static void open_term_once_saved(failover *failover) {
    bool has_voters = failover_has_voters(failover);
    if (has_voters && state_saver_holds_vote_back(failover)) return;
    if (has_voters && failover->saver.has_failed && !is_elected(failover))
        give_up(failover, "this node cannot save its vote");
    else
        open_term(failover);
}

/* Without voters, a replica completes its promotion even if the old primary goes away in the middle. */
static void catch_up(failover *failover) {
    election *election = &failover->election;
    const receiver *link = election->source ? election->source->link : NULL;
    if (!position_is_after(election->goal, repl_stream_position(failover->stream))) {
        open_term_once_saved(failover);
    } else if (!link || link->state < AWAITING_WELCOME ||
               failover->clock->local_ms - link->heard_ms > SOURCE_SILENCE_MS) {
        if (election->candidacy == AS_PRIMARY || failover_has_voters(failover)) {
            give_up(failover, "the node that it was catching up from has gone");
            return;
        }
        if (link) remove_vote_link(failover, election->source);
        open_term(failover);
    }
}

static void drop_announced_links(failover *failover) {
    election *election = &failover->election;
    list_each (each, &election->vote_links, vote_link, node)
        if (membership_link_of(failover, each->voter.id) || phase_ms(failover) > ANNOUNCE_MS)
            remove_vote_link(failover, each);
    if (list_is_empty(&election->vote_links)) election->phase = NO_ELECTION;
}

void election_run(failover *failover) {
    election *election = &failover->election;
    list_each (each, &election->vote_links, vote_link, node) {
        receiver_receive(each->link);
        if (each->link->state != DISCONNECTED) continue;
        each->was_granted = false;
        if (!each->voter.address.port) remove_vote_link(failover, each);
    }
    if ((election->phase == TAKING_OVER || election->phase == REQUESTING_VOTES) && !take_vote_replies(failover))
        give_up(failover, "a voter has voted for another node in a newer one");
    if (election->phase == TAKING_OVER) take_over(failover);
    if (election->phase == REQUESTING_VOTES) count_votes(failover);
    if (election->phase == CATCHING_UP) catch_up(failover);
    if (election->phase == ANNOUNCING) drop_announced_links(failover);
}

static void send_request_or_announcement(failover *failover, const vote_link *vote_link) {
    const vote_state *vote_state = &failover->stream->vote_state;
    voter_set_message room;
    Wire__VoterSet *voter_set = voter_set_describe(&vote_state->voter_set, &room);
    if (failover->election.phase == ANNOUNCING) {
        endpoint own = failover_own_address(failover, vote_link->link->link.transport);
        Wire__LeaderAnnouncement leader_announcement = WIRE__LEADER_ANNOUNCEMENT__INIT;
        leader_announcement.voter = vote_link->voter.id;
        leader_announcement.voter_set = voter_set;
        if (failover->stream->host.options->announced_host.length) leader_announcement.host = own.host;
        leader_announcement.port = (uint32_t)own.port;
        receiver_queue(vote_link->link, (Wire__Up)UP(LEADER_ANNOUNCEMENT, leader_announcement, &leader_announcement));
    } else {
        Wire__VoteRequest vote_request = WIRE__VOTE_REQUEST__INIT;
        vote_request.term = failover->election.term;
        vote_request.candidate = vote_state->id;
        vote_request.voter = vote_link->voter.id;
        vote_request.voter_set = voter_set;
        vote_request.is_invited = vote_link->is_inviter;
        vote_request.run = vote_state->run;
        receiver_queue(vote_link->link, (Wire__Up)UP(VOTE_REQUEST, vote_request, &vote_request));
    }
}

int64_t election_send(failover *failover) {
    int64_t now_ms = failover->clock->local_ms, next_ms = NEVER;
    list_each (each, &failover->election.vote_links, vote_link, node) {
        if (each->link->state == DISCONNECTED && each->voter.address.port && now_ms >= each->dial_at_ms) {
            each->dial_at_ms = now_ms + ASK_EVERY_MS;
            each->ask_at_ms = 0;
            failover_dial(failover, each->link, discovery_address_of(failover, &each->voter));
        }
        if (each->link->state > UPGRADING && now_ms >= each->ask_at_ms && !link_has_output(&each->link->link)) {
            each->ask_at_ms = now_ms + ASK_EVERY_MS;
            send_request_or_announcement(failover, each);
        }
        int64_t wanted_ms = receiver_send(each->link);
        next_ms = MIN(next_ms, MIN(wanted_ms, now_ms + ASK_EVERY_MS));
    }
    return next_ms;
}
