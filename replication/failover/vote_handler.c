#include "replication/failover/vote_handler.h"

#include "replication/failover/admission.h"
#include "replication/failover/failover.h"
#include "replication/failover/probe.h"

/* A candidate repeats its request five times a second. */
enum { CANDIDATE_SILENCE_MS = 2000 };

bool vote_handler_has_candidate(const failover *failover, const sender *apart) {
    if (!failover->stream->may_have_candidates) return false;
    list_each (each, &failover->stream->senders, sender, node) {
        if (each == apart || each->state == REFUSING) continue;
        if (each->granted_term ? each->granted_term == failover->stream->vote_state.voted_term : each->is_recalled)
            return true;
    }
    return false;
}

void vote_handler_drop_silent_candidates(failover *failover) {
    if (!failover->stream->may_have_candidates) return;
    failover->stream->may_have_candidates = false;
    list_each (each, &failover->stream->senders, sender, node) {
        failover->stream->may_have_candidates |= each->is_candidate;
        if (each->is_candidate && failover->clock->local_ms - each->heard_ms > CANDIDATE_SILENCE_MS)
            sender_drop(each, "the candidate has gone silent");
    }
}

void vote_handler_drop_candidates(failover *failover) {
    list_each (each, &failover->stream->senders, sender, node)
        if (each->is_candidate) sender_drop(each, "its election is over");
}

static const char *admit(void *failover, sender *sender, const Wire__Hello *hello) {
    return admission_check(failover, sender, hello);
}

static bool grant_vote(failover *failover, const Wire__VoteRequest *vote_request) {
    vote_state *vote_state = &failover->stream->vote_state;
    bool is_repeated = vote_request->term == vote_state->voted_term &&
                       vote_request->candidate == vote_state->voted_for &&
                       vote_request->run == vote_state->voted_for_run;
    if (vote_request->term <= vote_state->voter_set.term ||
        (vote_request->term <= vote_state->voted_term && !is_repeated))
        return false;
    if (!is_repeated) {
        vote_state_vote(vote_state, vote_request->term, vote_request->candidate, vote_request->run);
        log_write(failover->logger, LOG_NOTICE, "Voted for another node in term %" PRIu64, vote_request->term);
    }
    election_cancel(failover);
    if (failover->receiver) receiver_disconnect(failover->receiver, "this node has voted in a newer term");
    repl_stream_seal(failover->stream);
    return true;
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
    if (vote_request->candidate == vote_state->id) return "it has this node's id";
    if (voter_sets_are_strangers(&voter_set, &vote_state->voter_set)) return "it belongs to another group";
    if (sender->is_recalled && vote_handler_has_candidate(failover, sender))
        return "it has voted for another candidate";

    /* A leader that took a newer voter set without voting would go on to lead in that set's term. */
    bool may_vote = !vote_request->is_invited || switchover_consents(failover, vote_request->candidate);
    if (may_vote && voter_set.count) vote_state_learn(vote_state, &voter_set);
    sender->asked_term = vote_request->term;
    sender->is_granted = may_vote && grant_vote(failover, vote_request);
    if (sender->is_granted) sender->granted_term = vote_request->term;
    return NULL;
}

static void send_reply(failover *failover, sender *sender) {
    const vote_state *vote_state = &failover->stream->vote_state;
    position position = repl_stream_position(failover->stream);
    voter_set_message room;
    Wire__VoteReply vote_reply = WIRE__VOTE_REPLY__INIT;
    vote_reply.is_granted = sender->is_granted;
    vote_reply.term = sender->asked_term;
    vote_reply.voter = vote_state->id;
    vote_reply.voted_term = vote_state->voted_term;
    vote_reply.may_lack_acknowledged_writes = failover_own_vote(failover) == FORGETFUL_VOTE;
    vote_reply.last_term = position.term;
    vote_reply.offset = position.offset;
    bool has_been_in_step = failover->receiver ? failover->receiver->has_followed : failover->has_led;
    if (has_been_in_step && !failover->stream->has_guessed_clock) vote_reply.now_us = failover->clock->now.us;
    vote_reply.voter_set = voter_set_describe(&vote_state->voter_set, &room);
    sender_queue(sender, (Wire__Down)DOWN(VOTE_REPLY, vote_reply, &vote_reply));
    sender->asked_term = 0;
}

/* A vote that a newer one has overtaken before it was saved is not given. */
void vote_handler_send_replies(failover *failover) {
    if (!failover->stream->may_have_candidates) return;
    const vote_state *state = &failover->stream->vote_state;
    list_each (each, &failover->stream->senders, sender, node) {
        if (!each->asked_term || each->state == REFUSING) continue;
        each->is_granted &= each->asked_term == state->voted_term;
        if (!each->is_granted || !state_saver_holds_vote_back(failover)) send_reply(failover, each);
    }
}

/* The old primary may have passed the new term on, and then stepped down or gone. A vote counts only on a link to the
 * leader itself. A link that is being opened may be to the leader, under another name. */
static bool has_missed_leader(const failover *failover, const endpoint *leader) {
    const receiver *receiver = failover->receiver;
    bool is_between_links_or_synced = receiver && (receiver->state == DISCONNECTED || receiver->state == FOLLOWING);
    return is_between_links_or_synced && !endpoint_equals(&failover->primary, leader);
}

static const char *hear_leader_announcement(void *context, sender *sender,
                                            const Wire__LeaderAnnouncement *leader_announcement) {
    failover *failover = context;
    vote_state *vote_state = &failover->stream->vote_state;
    voter_set voter_set;
    endpoint leader;
    const char *host = *leader_announcement->host ? leader_announcement->host : sender->link.transport->peer.host;
    if (!voter_set_read(&voter_set, leader_announcement->voter_set) ||
        !endpoint_make(&leader, host, leader_announcement->port) || !leader.port)
        return "a leader announcement is malformed";
    if (leader_announcement->voter != vote_state->id) return "it is not the voter that was meant";
    bool is_news = voter_set.term > vote_state->voter_set.term || has_missed_leader(failover, &leader);
    if (voter_set.term < vote_state->voted_term || !is_news) return "it has heard of that term";
    vote_state_learn(vote_state, &voter_set);
    failover->announced_leader = leader;
    return NULL;
}

static const char *hear_probe(void *failover, sender *sender, const Wire__Probe *probe) {
    probe_report asker;
    if (!probe_report_read(&asker, probe, sender->link.transport->peer.host)) return "a probe is malformed";
    discovery_hear(failover, &asker);
    probe_answer(failover, sender, &asker);
    return NULL;
}

vote_handler vote_handler_for(failover *failover) {
    return (vote_handler){failover, admit, hear_vote_request, hear_leader_announcement, hear_probe};
}
