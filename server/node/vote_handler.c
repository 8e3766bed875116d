#include "server/node/vote_handler.h"

#include "server/node/node.h"

/* A candidate repeats its request five times a second. */
enum { CANDIDATE_SILENCE_MS = 2000 };

static const char has_no_data[] = "it has no data to pass on yet";

bool vote_handler_is_engaged(const node *node, const sender *apart) {
    list_each (each, &node->stream->senders, sender, node) {
        if (each == apart || each->state == REFUSING) continue;
        if (each->granted_term ? each->granted_term == node->stream->vote_state.voted_term : each->is_recalled)
            return true;
    }
    return false;
}

void vote_handler_drop_silent_candidates(node *node) {
    list_each (each, &node->stream->senders, sender, node)
        if (each->is_candidate && node->clock.local_ms - each->heard_ms > CANDIDATE_SILENCE_MS)
            sender_drop(each, "its campaign has gone silent");
}

void vote_handler_drop_candidates(node *node) {
    list_each (each, &node->stream->senders, sender, node)
        if (each->is_candidate) sender_drop(each, "its campaign is over");
}

static position position_in(const Wire__Hello *hello) {
    return hello->history ? (position){hello->history->term, hello->history->end} : (position){0};
}

/* Nobody syncs from a term older than one that it has promised. A node without voters may have lost its state file. */
static bool is_outranked(const node *node, const Wire__Hello *hello) {
    const voter_set *own = &node->stream->vote_state.voter_set;
    if (!hello->voter_set || !hello->voter_set->n_voters) return false;
    return hello->voted_term > own->term || (!own->count && hello->voter_set->term == own->term);
}

static const char *admit_to_leader(node *node, const Wire__Hello *hello) {
    failover *failover = &node->failover;
    const vote_state *vote_state = &node->stream->vote_state;
    if (vote_state->voted_term != vote_state->voter_set.term || failover->summoned_by.port)
        return "it is handing over to another node";
    if (is_outranked(node, hello)) {
        failover->is_challenged |= hello->may_seed_primary;
        return hello->may_seed_primary
                   ? "it has to win a new term first"
                   : "it is of an older term or another group. REPLICAOF makes this node leave its own";
    }
    bool can_recover = hello->may_seed_primary && node->store->counters.changes == failover->changes_at_start &&
                       position_is_after(position_in(hello), repl_stream_position(node->stream));
    failover->is_challenged |= can_recover;
    return can_recover ? "it has to recover its data first" : NULL;
}

static const char *admit_to_replica(const node *node, const Wire__Hello *hello) {
    if (node->dispatcher->is_loading) return has_no_data;
    if (!hello->voter_set || !hello->voter_set->n_voters) return NULL;
    bool is_behind = hello->voted_term > node->stream->lineage.histories[0].term ||
                     position_is_after(position_in(hello), repl_stream_position(node->stream));
    return is_behind ? "it is a replica that is behind this one" : NULL;
}

static const char *admit(void *context, sender *sender, const Wire__Hello *hello) {
    node *node = context;
    if (!node->dataset.dataset.is_whole && (sender->is_candidate || node->role.receiver)) return has_no_data;
    if (sender->is_candidate) return sender->granted_term ? NULL : "it has promised nothing";
    if (node->role.receiver) return admit_to_replica(node, hello);
    if (node->failover.is_leading) return admit_to_leader(node, hello);
    /* A voter that restarts before it has heard of its seat does not know that it is loyal. */
    bool has_a_say = hello->may_seed_primary || voter_set_includes(&node->stream->vote_state.voter_set, hello->id);
    if (has_a_say && election_is_running(&node->failover.election)) election_recall(node, sender);
    return "it is not ready to lead";
}

static bool grant_vote(node *node, const Wire__VoteRequest *vote_request) {
    vote_state *vote_state = &node->stream->vote_state;
    if (vote_request->is_invited && !switchover_consents(node, vote_request->candidate)) return false;
    bool is_repeated = vote_request->term == vote_state->voted_term && vote_request->candidate == vote_state->voted_for;
    if (vote_request->term <= vote_state->voter_set.term ||
        (vote_request->term <= vote_state->voted_term && !is_repeated))
        return false;
    if (!is_repeated) {
        vote_state->voted_term = vote_request->term;
        vote_state->voted_for = vote_request->candidate;
        vote_state->is_saved = false;
        log_write(node->host.logger, LOG_NOTICE, "Promised term %" PRIu64 " to another node", vote_request->term);
    }
    election_cancel(node);
    if (node->role.receiver) receiver_disconnect(node->role.receiver, "this node has promised a newer term");
    repl_stream_seal(node->stream);
    return failover_save(node) || !vote_state->voter_set.count;
}

/* A node that only claims to be this one's primary does not outbid the candidate that Sentinel has chosen. */
static const char *hear_vote_request(void *context, sender *sender, const Wire__VoteRequest *vote_request) {
    node *node = context;
    vote_state *vote_state = &node->stream->vote_state;
    voter_set voter_set;
    if (vote_request->term > TERM_LIMIT || !voter_set_read(&voter_set, vote_request->voter_set))
        return "a canvass is malformed";
    if (vote_request->voter && vote_request->voter != vote_state->id) return "it is not the voter that was meant";
    if (sender->is_recalled && vote_handler_is_engaged(node, sender)) return "it has promised another";
    if (voter_set.count) vote_state_learn(vote_state, &voter_set);

    voter_set_message room;
    Wire__VoteReply vote_reply = WIRE__VOTE_REPLY__INIT;
    vote_reply.is_granted = grant_vote(node, vote_request);
    if (vote_reply.is_granted) sender->granted_term = vote_request->term;
    position position = repl_stream_position(node->stream);
    vote_reply.term = vote_request->term;
    vote_reply.voter = vote_state->id;
    vote_reply.voted_term = vote_state->voted_term;
    vote_reply.may_lack_acknowledged_writes =
        vote_state->may_lack_acknowledged_writes || !node->dataset.dataset.is_whole;
    vote_reply.last_term = position.term;
    vote_reply.offset = position.offset;
    bool has_been_in_step = node->role.receiver ? node->role.receiver->has_followed : node->failover.has_led;
    if (has_been_in_step && !node->stream->has_guessed_clock) vote_reply.now_us = node->clock.now.us;
    vote_reply.voter_set = voter_set_describe(&vote_state->voter_set, &room);
    sender_queue(sender, (Wire__Down)DOWN(VOTE_REPLY, vote_reply, &vote_reply));
    return NULL;
}

/* Such as the old primary, which passes the new term on. A vote counts only on a link to the leader itself. */
static bool follows_a_replica(const node *node) {
    const receiver *receiver = node->role.receiver;
    return receiver && receiver->state == FOLLOWING && receiver->leader_offset == UINT64_MAX;
}

static const char *hear_leader_announcement(void *context, sender *sender,
                                            const Wire__LeaderAnnouncement *leader_announcement) {
    node *node = context;
    vote_state *vote_state = &node->stream->vote_state;
    voter_set voter_set;
    endpoint leader = {.port = (int)leader_announcement->port};
    const char *host = *leader_announcement->host ? leader_announcement->host : sender->link.transport->peer.host;
    if (!voter_set_read(&voter_set, leader_announcement->voter_set) || !is_host_name(slice_of(host)) || !leader.port ||
        leader_announcement->port > UINT16_MAX)
        return "an opening is malformed";
    if (leader_announcement->voter != vote_state->id) return "it is not the voter that was meant";
    bool is_news = voter_set.term > vote_state->voter_set.term || follows_a_replica(node);
    if (voter_set.term < vote_state->voted_term || !is_news) return "it has heard of that term";
    snprintf(leader.host, sizeof leader.host, "%s", host);
    vote_state_learn(vote_state, &voter_set);
    node->failover.summoned_by = leader;
    return NULL;
}

vote_handler vote_handler_for(node *node) {
    return (vote_handler){node, admit, hear_vote_request, hear_leader_announcement};
}
