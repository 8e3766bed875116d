#include "replication/failover/switchover.h"

#include "replication/failover/failover.h"

/* Sentinel may give the address of a replica that announces a name. */
static bool is_at(const sender *replica, const endpoint *address) {
    endpoint connected = replica->link.transport->peer;
    connected.port = replica->replica.port;
    return endpoint_equals(&replica->replica, address) || endpoint_equals(&connected, address);
}

bool switchover_consents(const failover *failover, uint64_t candidate) {
    const switchover *switchover = &failover->switchover;
    if (failover->stream->vote_state.voted_for == candidate && failover->receiver) return true;
    return switchover->state >= HAS_INVITED && switchover->invited.id == candidate;
}

static void call_off(failover *failover, const char *reason) {
    log_write(failover->logger, LOG_WARNING, "FAILOVER is called off: %s", reason);
    failover->switchover.state = NO_SWITCHOVER;
}

/* A replica that is frozen may well be at the right offset, so it has to have spoken since the command. */
static sender *find_successor(failover *failover, bool may_be_behind) {
    const switchover *switchover = &failover->switchover;
    repl_stream_seal(failover->stream);
    list_each (each, &failover->stream->senders, sender, node) {
        if (!each->is_synced || each->is_candidate) continue;
        if (switchover->wanted.port ? !is_at(each, &switchover->wanted)
                                    : failover_has_voters(failover) && !each->vote.can_vote)
            continue;
        bool is_ready = each->acknowledged_offset == repl_stream_offset(failover->stream) && each->has_spoken;
        if (is_ready || may_be_behind) return each;
    }
    return NULL;
}

static void invite(failover *failover, sender *successor) {
    switchover *switchover = &failover->switchover;
    switchover->state = HAS_INVITED;
    switchover->invited = (voter){successor->vote.id, successor->replica};
    successor->is_invited = true;
    sender_queue(successor, (Wire__Down)DOWN(INVITATION, invitation, true));
    log_write(failover->logger, LOG_NOTICE, "Asking %s to take over", endpoint_named(&successor->replica).text);
}

/* An invitation may be lost with its link. */
static void seek_successor(failover *failover) {
    switchover *switchover = &failover->switchover;
    const sender *link = membership_link_of(failover, switchover->invited.id);
    if (!link || !link->is_invited) switchover->state = AWAITING_SYNC;

    bool is_late = failover->clock->local_ms >= switchover->deadline_ms, is_forcing = is_late && switchover->is_forced;
    sender *successor = switchover->state == AWAITING_SYNC ? find_successor(failover, is_forcing) : NULL;
    if (successor) invite(failover, successor);
    if (is_late && !(is_forcing && switchover->state == HAS_INVITED))
        call_off(failover, "no replica has taken over in time");
}

/* If the invited replica falls silent, it may have opened its term all the same. Only voters can tell: with them, this
 * node runs for a term of its own. */
static void await_leader_announcement(failover *failover) {
    if (!failover->receiver && failover_is_in_election(failover)) return;
    if (!failover->receiver && !failover_has_voters(failover))
        failover_follow(failover, failover->switchover.invited.address, true);
    failover->switchover.state = NO_SWITCHOVER;
}

void switchover_run(failover *failover) {
    receiver *receiver = failover->receiver;
    if (receiver && receiver->is_invited) {
        receiver->is_invited = false;
        election_accept_invitation(failover);
    }

    switchover *switchover = &failover->switchover;
    const vote_state *vote_state = &failover->stream->vote_state;
    if (switchover->state == NO_SWITCHOVER) return;
    bool has_voted = vote_state_awaits_leader(vote_state);
    if (switchover->state == HAS_INVITED && has_voted && vote_state->voted_for == switchover->invited.id)
        switchover->state = HAS_VOTED;

    if (switchover->state == HAS_VOTED)
        await_leader_announcement(failover);
    else if (failover->role != ROLE_LEADER || has_voted)
        call_off(failover, "Sentinel has stepped in");
    else
        seek_successor(failover);
}

static const char *find_refusal(failover *failover, const switchover *plan) {
    if (failover->switchover.state != NO_SWITCHOVER) return "already in progress.";
    if (failover->receiver) return "is not valid when server is a replica.";

    const sender *any = NULL, *wanted = NULL;
    list_each (each, &failover->stream->senders, sender, node) {
        if (!sender_is_replicating(each) || each->is_candidate) continue;
        any = each;
        if (is_at(each, &plan->wanted)) wanted = each;
    }
    if (!any) return "requires connected replicas.";
    if (plan->is_forced && (plan->deadline_ms == NEVER || !plan->wanted.port))
        return "with force option requires both a timeout and target HOST and IP.";
    if (plan->wanted.port && !wanted) return "target HOST and PORT is not a replica.";
    return plan->wanted.port && !wanted->is_synced ? "target replica is not online." : NULL;
}

const char *switchover_begin(failover *failover, const switchover *plan) {
    const char *refusal = find_refusal(failover, plan);
    if (refusal) return refusal;
    failover->switchover = *plan;
    list_each (each, &failover->stream->senders, sender, node) each->has_spoken = false;
    repl_stream_ask_for_acknowledgements(failover->stream);
    return NULL;
}

const char *switchover_abort(failover *failover) {
    if (failover->switchover.state == NO_SWITCHOVER) return "No failover in progress.";
    if (failover->switchover.state == HAS_VOTED)
        return "FAILOVER can no longer be aborted: the replica may already take writes.";
    call_off(failover, "FAILOVER ABORT");
    return NULL;
}
