/* A candidate repeats its request five times a second. */
#include "replication/failover/vote_handler.h"

#include "replication/failover/failover.h"

enum { CANDIDATE_SILENCE_MS = 2000 };

static const char has_no_data[] = "it has no data to pass on yet";

bool vote_handler_has_candidate(const failover *failover, const sender *apart) {
    list_each (each, &failover->stream->senders, sender, node) {
        if (each == apart || each->state == REFUSING) continue;
        if (each->granted_term ? each->granted_term == failover->stream->vote_state.voted_term : each->is_recalled)
            return true;
    }
    return false;
}

void vote_handler_drop_silent_candidates(failover *failover) {
    list_each (each, &failover->stream->senders, sender, node)
        if (each->is_candidate && failover->clock->local_ms - each->heard_ms > CANDIDATE_SILENCE_MS)
            sender_drop(each, "the candidate has gone silent");
}

void vote_handler_drop_candidates(failover *failover) {
    list_each (each, &failover->stream->senders, sender, node)
        if (each->is_candidate) sender_drop(each, "its election is over");
}

static position position_in(const Wire__Hello *hello) {
    return hello->history ? (position){hello->history->term, hello->history->end} : (position){0};
}

/* A replica must not sync from a term older than one that it has voted in. The same term counts as newer if this node
 * knows of no voters, since it may have lost its state file. */
static bool has_newer_term(const failover *failover, const Wire__Hello *hello) {
    const voter_set *own = &failover->stream->vote_state.voter_set;
    if (!hello->voter_set || !hello->voter_set->n_voters) return false;
    return hello->voted_term > own->term || (!own->count && hello->voter_set->term == own->term);
}

static const char *admit_to_leader(failover *failover, const Wire__Hello *hello) {
    const vote_state *vote_state = &failover->stream->vote_state;
    if (vote_state_awaits_leader(vote_state) || failover->announced_leader.port)
        return "it is handing over to another node";
    if (has_newer_term(failover, hello)) {
        failover->is_challenged |= hello->may_seed_primary;
        return hello->may_seed_primary
                   ? "it has to win a new term first"
                   : "it is of an older term or another group. REPLICAOF makes this node leave its own";
    }
    bool can_recover = hello->may_seed_primary && failover_count_changes(failover) == failover->changes_at_start &&
                       position_is_after(position_in(hello), repl_stream_position(failover->stream));
    failover->is_challenged |= can_recover;
    return can_recover ? "it has to recover its data first" : NULL;
}

static const char *admit_to_replica(const failover *failover, const Wire__Hello *hello) {
    if (failover_is_loading(failover)) return has_no_data;
    if (!hello->voter_set || !hello->voter_set->n_voters) return NULL;
    bool is_behind = hello->voted_term > failover->stream->lineage.histories[0].term ||
                     position_is_after(position_in(hello), repl_stream_position(failover->stream));
    return is_behind ? "it is a replica that is behind this one" : NULL;
}

static const char *admit(void *context, sender *sender, const Wire__Hello *hello) {
    failover *failover = context;
    if (!failover->stream->host.dataset->is_whole && (sender->is_candidate || failover->receiver)) return has_no_data;
    if (sender->is_candidate) return sender->granted_term ? NULL : "it has not voted for this candidate";
    if (failover->receiver) return admit_to_replica(failover, hello);
    if (failover->role == ROLE_LEADER) return admit_to_leader(failover, hello);
    /* A voter that restarts before it has heard of its seat does not know that it may seed this node. */
    bool may_vote = hello->may_seed_primary || voter_set_includes(&failover->stream->vote_state.voter_set, hello->id);
    if (may_vote && election_is_running(&failover->election)) election_recall(failover, sender);
    return "it is not ready to lead";
}

static bool grant_vote(failover *failover, const Wire__VoteRequest *vote_request) {
    vote_state *vote_state = &failover->stream->vote_state;
    if (vote_request->is_invited && !switchover_consents(failover, vote_request->candidate)) return false;
    bool is_repeated = vote_request->term == vote_state->voted_term && vote_request->candidate == vote_state->voted_for;
    if (vote_request->term <= vote_state->voter_set.term ||
        (vote_request->term <= vote_state->voted_term && !is_repeated))
        return false;
    if (!is_repeated) {
        vote_state_vote(vote_state, vote_request->term, vote_request->candidate);
        log_write(failover->logger, LOG_NOTICE, "Voted for another node in term %" PRIu64, vote_request->term);
    }
    election_cancel(failover);
    if (failover->receiver) receiver_disconnect(failover->receiver, "this node has voted in a newer term");
    repl_stream_seal(failover->stream);
    return failover_save(failover) || !vote_state->voter_set.count;
}

/* A node that only claims to be this one's primary must not take the vote from the candidate that Sentinel has chosen.
 */
static const char *hear_vote_request(void *context, sender *sender, const Wire__VoteRequest *vote_request) {
    failover *failover = context;
    vote_state *vote_state = &failover->stream->vote_state;
    voter_set voter_set;
    if (vote_request->term > TERM_LIMIT || !voter_set_read(&voter_set, vote_request->voter_set))
        return "a vote request is malformed";
    if (vote_request->voter && vote_request->voter != vote_state->id) return "it is not the voter that was meant";
    if (sender->is_recalled && vote_handler_has_candidate(failover, sender))
        return "it has voted for another candidate";
    if (voter_set.count) vote_state_learn(vote_state, &voter_set);

    voter_set_message room;
    Wire__VoteReply vote_reply = WIRE__VOTE_REPLY__INIT;
    vote_reply.is_granted = grant_vote(failover, vote_request);
    if (vote_reply.is_granted) sender->granted_term = vote_request->term;
    position position = repl_stream_position(failover->stream);
    vote_reply.term = vote_request->term;
    vote_reply.voter = vote_state->id;
    vote_reply.voted_term = vote_state->voted_term;
    vote_reply.may_lack_acknowledged_writes =
        vote_state->may_lack_acknowledged_writes || !failover->stream->host.dataset->is_whole;
    vote_reply.last_term = position.term;
    vote_reply.offset = position.offset;
    bool has_been_in_step = failover->receiver ? failover->receiver->has_followed : failover->has_led;
    if (has_been_in_step && !failover->stream->has_guessed_clock) vote_reply.now_us = failover->clock->now.us;
    vote_reply.voter_set = voter_set_describe(&vote_state->voter_set, &room);
    sender_queue(sender, (Wire__Down)DOWN(VOTE_REPLY, vote_reply, &vote_reply));
    return NULL;
}

/* Such as the old primary, which passes the new term on. A vote counts only on a link to the leader itself. */
static bool follows_a_replica(const failover *failover) {
    const receiver *receiver = failover->receiver;
    return receiver && receiver->state == FOLLOWING && receiver->leader_offset == UINT64_MAX;
}

static const char *hear_leader_announcement(void *context, sender *sender,
                                            const Wire__LeaderAnnouncement *leader_announcement) {
    failover *failover = context;
    vote_state *vote_state = &failover->stream->vote_state;
    voter_set voter_set;
    endpoint leader = {.port = (int)leader_announcement->port};
    const char *host = *leader_announcement->host ? leader_announcement->host : sender->link.transport->peer.host;
    if (!voter_set_read(&voter_set, leader_announcement->voter_set) || !is_host_name(slice_of(host)) || !leader.port ||
        leader_announcement->port > UINT16_MAX)
        return "a leader announcement is malformed";
    if (leader_announcement->voter != vote_state->id) return "it is not the voter that was meant";
    bool is_news = voter_set.term > vote_state->voter_set.term || follows_a_replica(failover);
    if (voter_set.term < vote_state->voted_term || !is_news) return "it has heard of that term";
    snprintf(leader.host, sizeof leader.host, "%s", host);
    vote_state_learn(vote_state, &voter_set);
    failover->announced_leader = leader;
    return NULL;
}

vote_handler vote_handler_for(failover *failover) {
    return (vote_handler){failover, admit, hear_vote_request, hear_leader_announcement};
}
