#include "replication/failover/admission.h"

#include "replication/failover/failover.h"

enum {
    /* A node that is heard from this long after another has claimed its id is running. What comes sooner may have been
     * on its way when it crashed. */
    PROOF_OF_LIFE_MS = 500,
    GONE_AFTER_MS = 1000,
    CLAIM_LIFE_MS = 3000,
};

static const char has_no_data[] = "it has no data to pass on yet";

typedef struct applicant {
    const Wire__Hello *hello;
    voter_set voter_set;
    position position;
} applicant;

static bool has_keys(const dataset *dataset) {
    for (int i = 0; i < dataset->operations->size(dataset).databases; i++)
        if (dataset->operations->count_keys(dataset, i)) return true;
    return false;
}

/* Whether this node may take the replica's term and data. A node without a group, such as one that has lost its disk,
 * may if it has nothing to lose. A voter of release 0.1.0 may not have heard of its seat. */
static bool may_recover_from(const failover *failover, const applicant *replica) {
    const voter_set *own = &failover->stream->vote_state.voter_set;
    if (replica->hello->may_seed_primary || voter_set_includes(own, replica->hello->id)) return true;
    if (own->count || own->group) return voter_sets_share_group(own, &replica->voter_set);
    return replica->voter_set.count && !has_keys(failover->stream->host.dataset);
}

/* A replica must not sync from a term older than one that it has voted in. A node that knows of no voters may have lost
 * its state file, and then its own term means nothing. */
static bool has_newer_term(const failover *failover, const applicant *replica) {
    const voter_set *own = &failover->stream->vote_state.voter_set;
    if (!replica->voter_set.count) return false;
    if (replica->hello->voted_term > own->term) return true;
    return !own->count && (replica->voter_set.term == own->term || (replica->voter_set.group && !own->group));
}

static const char *admit_to_leader(failover *failover, const applicant *replica) {
    if (vote_state_awaits_leader(&failover->stream->vote_state) || failover->announced_leader.port)
        return "it is handing over to another node";
    if (has_newer_term(failover, replica)) {
        if (!may_recover_from(failover, replica)) return ANOTHER_GROUP;
        failover->is_challenged = true;
        return "it has to win a new term first";
    }
    bool can_recover = replica->hello->may_seed_primary &&
                       failover_count_changes(failover) == failover->changes_at_start &&
                       position_is_after(replica->position, repl_stream_position(failover->stream));
    failover->is_challenged |= can_recover;
    return can_recover ? "it has to recover its data first" : NULL;
}

static const char *admit_to_replica(const failover *failover, const applicant *replica) {
    if (failover_is_loading(failover)) return has_no_data;
    if (!replica->voter_set.count) return NULL;
    bool is_behind = replica->hello->voted_term > failover->stream->lineage.histories[0].term ||
                     position_is_after(replica->position, repl_stream_position(failover->stream));
    return is_behind ? "it is a replica that is behind this one" : NULL;
}

/* Release 0.1.0 cannot be told to take a new id. */
static const char *refuse_copy(sender *newcomer) {
    if (newcomer->feature_level) {
        sender_log(newcomer, LOG_WARNING, "has the id of another running node, and is told to take a new one", "");
        sender_finish_with(newcomer, (Wire__Down)DOWN(ID_IS_TAKEN, id_is_taken, true));
    }
    return "another running node has this node's id. Start this one without its state file";
}

/* Whether the node on this link is known to have run beside the other run. That says nothing about a third, which may
 * be its own restart, so runs are judged one at a time. */
static bool has_run_beside(sender *link, uint64_t run, int64_t now_ms) {
    if (!link->id_claimed_ms || now_ms - link->id_claimed_ms > CLAIM_LIFE_MS) {
        link->claiming_run = run;
        link->id_claimed_ms = now_ms;
    }
    link->wants_acknowledgement = true;
    return link->claiming_run == run && link->heard_ms - link->id_claimed_ms >= PROOF_OF_LIFE_MS;
}

/* A second run with one id is a restart if the first has gone, and else it began with a copy of that one's directory.
 * The newcomer is kept out until that is known. */
static const char *check_id(failover *failover, sender *newcomer) {
    const vote_state *own = &failover->stream->vote_state;
    int64_t now_ms = failover->clock->local_ms;
    if (newcomer->vote.id == own->id && newcomer->vote.run != own->run) return refuse_copy(newcomer);
    list_each (each, &failover->stream->senders, sender, node) {
        if (each->vote.id != newcomer->vote.id || each->vote.run == newcomer->vote.run ||
            !sender_is_replicating(each) || *each->link.ended)
            continue;
        if (now_ms - each->heard_ms > GONE_AFTER_MS) {
            sender_end(each, "it has restarted");
            continue;
        }
        if (!has_run_beside(each, newcomer->vote.run, now_ms))
            return "it still has a link to a node with this one's id";
        each->id_claimed_ms = 0;
        return refuse_copy(newcomer);
    }
    return NULL;
}

const char *admission_check(failover *failover, sender *sender, const Wire__Hello *hello) {
    applicant replica = {hello};
    if (hello->history) replica.position = (position){hello->history->term, hello->history->end};
    if (!voter_set_read(&replica.voter_set, hello->voter_set)) return "its voter set is malformed";
    if (voter_sets_are_strangers(&replica.voter_set, &failover->stream->vote_state.voter_set)) return ANOTHER_GROUP;
    if (!failover->stream->host.dataset->is_whole && (sender->is_candidate || failover->receiver)) return has_no_data;
    if (sender->is_candidate) return sender->granted_term ? NULL : "it has not voted for this candidate";
    const char *problem = check_id(failover, sender);
    if (problem) return problem;
    if (failover->receiver) return admit_to_replica(failover, &replica);
    if (failover->role == ROLE_LEADER) {
        sender->awaits_seat = failover_has_voters(failover);
        return admit_to_leader(failover, &replica);
    }
    if (may_recover_from(failover, &replica) && election_is_running(&failover->election))
        election_recall(failover, sender);
    return "it is not ready to lead";
}
