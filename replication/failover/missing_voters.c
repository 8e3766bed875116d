#include "replication/failover/missing_voters.h"

#include "replication/failover/failover.h"

static size_t find(const failover *failover, voter found[static VOTER_SET_LIMIT]) {
    const voter_set *voter_set = &failover->stream->vote_state.voter_set;
    size_t count = 0;
    for (const voter *each = voter_set->voters; each < voter_set->voters + voter_set->count; each++) {
        bool is_there = failover->role == ROLE_LEADER ? membership_is_present(failover, each->id)
                                                      : election_vote_of(failover, each->id) != NO_VOTE;
        if (!is_there) found[count++] = *each;
    }
    return count;
}

voter_names missing_voters_in_election(const failover *failover) {
    voter voters[VOTER_SET_LIMIT];
    return voters_named(voters, find(failover, voters));
}

static bool lacks_voters(const failover *failover) {
    if (failover->role == ROLE_LEADER) return failover->membership.lacks_quorum;
    return !failover->receiver && failover->election.phase == REQUESTING_VOTES && failover_has_voters(failover) &&
           failover->clock->local_ms >= failover->hold_data_until_ms;
}

void missing_voters_update(failover *failover) {
    missing_voters *missing = &failover->missing;
    bool was_lacking = missing->count != 0, leads = failover->role == ROLE_LEADER;
    missing->count = lacks_voters(failover) ? find(failover, missing->voters) : 0;
    if (!missing->count) {
        if (was_lacking && leads) log_write(failover->logger, LOG_NOTICE, "This node takes writes again");
        return;
    }
    snprintf(missing->error, sizeof missing->error,
             "%s for want of voters. Missing: %s. Bring them back or, if no other node leads, go on without them: "
             "CONFIG SET write-acks off",
             leads ? "NOREPLICAS Writes are refused" : "LOADING Reads and writes are refused",
             voters_named(missing->voters, missing->count).text);
    if (!was_lacking) log_write(failover->logger, LOG_WARNING, "%s", missing_voters_text(missing));
}
