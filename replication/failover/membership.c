#include "replication/failover/membership.h"

#include "replication/failover/failover.h"

enum {
    /* A voter that leaves a heartbeat unanswered for this long is not there, and after the second it is replaced. */
    SILENT_MS = 1000,
    REPLACE_AFTER_MS = 3000,
    /* For voters to connect, or connect again. Writes that come meanwhile run, and their replies wait. */
    QUORUM_GRACE_MS = 500,
    CAUGHT_UP_BYTES = MIB,
};

static voter_set *voter_set_of(const failover *failover) { return &failover->stream->vote_state.voter_set; }

const sender *membership_link_of(const failover *failover, uint64_t id) {
    const sender *newest = NULL;
    list_each (each, &failover->stream->senders, sender, node)
        if (each->vote.id == id && sender_is_replicating(each) && !each->is_candidate) newest = each;
    return newest;
}

static bool is_in_this_term(const failover *failover, const sender *link) {
    uint64_t term = voter_set_of(failover)->term;
    return link && link->is_synced && link->vote.term == term && link->vote.voted_term == term;
}

static bool is_present(const failover *failover, const sender *link) {
    return is_in_this_term(failover, link) && failover->clock->local_ms - SILENT_MS < link->unanswered_since_ms;
}

/* One more than the offset that a quorum of those who have saved this revision holds, or 0 if there is no quorum. */
static uint64_t quorum_offset(const failover *failover, uint64_t revision) {
    const vote_state *vote_state = &failover->stream->vote_state;
    uint64_t numbers[VOTER_SET_LIMIT] = {0};
    for (size_t i = 0; i < vote_state->voter_set.count; i++) {
        const sender *link = membership_link_of(failover, vote_state->voter_set.voters[i].id);
        if (vote_state->voter_set.voters[i].id == vote_state->id)
            numbers[i] = vote_state->is_saved ? repl_stream_offset(failover->stream) + 1 : 0;
        else if (is_in_this_term(failover, link) && link->vote.revision >= revision)
            numbers[i] = link->acknowledged_offset + 1;
    }
    return voter_set_reach(&vote_state->voter_set, numbers);
}

uint64_t membership_safe_offset(const failover *failover) {
    if (!failover_has_voters(failover)) return UINT64_MAX;
    return failover->role == ROLE_LEADER ? MAX(quorum_offset(failover, 0), 1) - 1 : 0;
}

void membership_restart(failover *failover) {
    membership *membership = &failover->membership;
    *membership = (struct membership){repl_stream_offset(failover->stream), .quorum_ms = failover->clock->local_ms};
    for (size_t i = 0; i < VOTER_SET_LIMIT; i++) membership->present_ms[i] = failover->clock->local_ms;
    failover->has_led_voters |= voter_set_of(failover)->count != 0;
}

static void change_voter_set(failover *failover, voter_set next) {
    vote_state *vote_state = &failover->stream->vote_state;
    membership *membership = &failover->membership;
    next.revision++;
    vote_state_learn(vote_state, &next);
    failover_save(failover);
    repl_stream_seal(failover->stream);
    repl_stream_ask_for_acknowledgements(failover->stream);
    membership->changed_at_offset = repl_stream_offset(failover->stream);
    for (size_t i = 0; i < VOTER_SET_LIMIT; i++) membership->present_ms[i] = failover->clock->local_ms;
}

/* A replica that could vote, and is not in this voter set. */
static const sender *find_spare(const failover *failover, const voter_set *voter_set) {
    list_each (each, &failover->stream->senders, sender, node)
        if (each->vote.can_vote && !each->is_candidate && is_present(failover, each) &&
            repl_stream_offset(failover->stream) - each->acknowledged_offset <= CAUGHT_UP_BYTES &&
            !voter_set_includes(voter_set, each->vote.id))
            return each;
    return NULL;
}

static voter voter_on(const sender *link) { return (voter){link->vote.id, link->replica, link->feature_level}; }

static voter own_voter(const failover *failover, const sender *link) {
    return (voter){failover->stream->vote_state.id, failover_own_address(failover, link->link.transport),
                   failover->stream->feature_level};
}

static void form_voter_set(failover *failover) {
    voter_set next = {voter_set_of(failover)->term + 1};
    const sender *spare = NULL;
    while (next.count < VOTER_COUNT - 1 && (spare = find_spare(failover, &next)))
        next.voters[next.count++] = voter_on(spare);
    if (!spare) return;
    next.voters[next.count++] = own_voter(failover, spare);
    change_voter_set(failover, next);
    repl_stream_set_term(failover->stream, next.term);
    membership_restart(failover);
    failover->membership.is_first_term = true;
    log_write(failover->logger, LOG_NOTICE, "Replies to writes now wait for a second voter");
}

static void replace(failover *failover, size_t leaving, voter joining) {
    voter_set next = *voter_set_of(failover);
    log_write(failover->logger, LOG_NOTICE, "%s replaces %s as a voter", endpoint_named(&joining.address).text,
              endpoint_named(&next.voters[leaving].address).text);
    next.voters[LEAVING] = next.voters[leaving];
    next.voters[leaving] = next.voters[JOINING];
    next.voters[JOINING] = joining;
    next.count = VOTER_SET_LIMIT;
    change_voter_set(failover, next);
}

static void note_presence(failover *failover) {
    const voter_set *voter_set = voter_set_of(failover);
    membership *membership = &failover->membership;
    uint64_t present[VOTER_SET_LIMIT] = {0};
    for (size_t i = 0; i < voter_set->count; i++) {
        const sender *link = membership_link_of(failover, voter_set->voters[i].id);
        present[i] = voter_set->voters[i].id == failover->stream->vote_state.id || is_present(failover, link);
        if (present[i]) membership->present_ms[i] = failover->clock->local_ms;
        if (link && is_in_this_term(failover, link) && !link->vote.can_vote) membership->present_ms[i] = INT64_MIN;
    }
    if (voter_set_reach(voter_set, present)) membership->quorum_ms = failover->clock->local_ms;
}

static bool update_changed_voter(failover *failover) {
    for (size_t i = 0; i < VOTER_COUNT; i++) {
        const voter *seated = &voter_set_of(failover)->voters[i];
        const sender *link = membership_link_of(failover, seated->id);
        voter now = link ? voter_on(link) : *seated;
        if (seated->id == failover->stream->vote_state.id) now.feature_level = failover->stream->feature_level;
        if (endpoint_equals(&now.address, &seated->address) && now.feature_level == seated->feature_level) continue;
        voter_set next = *voter_set_of(failover);
        next.voters[i] = now;
        change_voter_set(failover, next);
        return true;
    }
    return false;
}

/* A leader that is no voter takes the seat of the voter that has been away the longest. A replica takes only the seat
 * of a voter that is gone. */
static void fill_weakest_seat(failover *failover) {
    const voter_set *voter_set = voter_set_of(failover);
    const int64_t *present_ms = failover->membership.present_ms;
    size_t weakest = 0;
    const sender *any_link = NULL;
    for (size_t i = 0; i < VOTER_COUNT; i++) {
        if (present_ms[i] < present_ms[weakest]) weakest = i;
        if (!any_link) any_link = membership_link_of(failover, voter_set->voters[i].id);
    }
    if (!voter_set_includes(voter_set, failover->stream->vote_state.id)) {
        if (any_link) replace(failover, weakest, own_voter(failover, any_link));
    } else if (present_ms[weakest] < failover->clock->local_ms - REPLACE_AFTER_MS) {
        const sender *spare = find_spare(failover, voter_set);
        if (spare) replace(failover, weakest, voter_on(spare));
    }
}

/* A replica that does not know that there are voters would lead without them, if Sentinel promoted it. */
static bool have_all_heard(const failover *failover) {
    const voter_set *voter_set = voter_set_of(failover);
    for (size_t i = 0; i < voter_set->count; i++)
        if (voter_set->voters[i].id != failover->stream->vote_state.id &&
            !membership_link_of(failover, voter_set->voters[i].id))
            return false;
    list_each (each, &failover->stream->senders, sender, node)
        if (each->vote.can_vote && each->vote.term != voter_set->term) return false;
    return true;
}

static void maintain(failover *failover) {
    const voter_set *voter_set = voter_set_of(failover);
    membership *membership = &failover->membership;
    if (quorum_offset(failover, voter_set->revision) <= membership->changed_at_offset) return;
    membership->is_in_force = membership->is_in_force || !membership->is_first_term || have_all_heard(failover);
    if (voter_set->count == VOTER_SET_LIMIT) {
        struct voter_set next = *voter_set;
        next.count = VOTER_COUNT;
        change_voter_set(failover, next);
    } else if (!update_changed_voter(failover)) {
        fill_weakest_seat(failover);
    }
}

void membership_run(failover *failover) {
    const vote_state *vote_state = &failover->stream->vote_state;
    failover->membership.lacks_quorum = false;
    if (failover->role != ROLE_LEADER || vote_state_awaits_leader(vote_state)) return;
    if (failover_has_voters(failover)) {
        note_presence(failover);
        maintain(failover);
        failover->membership.lacks_quorum =
            failover->clock->local_ms - failover->membership.quorum_ms > QUORUM_GRACE_MS;
    } else if (vote_state->voter_set.count) {
        change_voter_set(failover, (voter_set){vote_state->voter_set.term, vote_state->voter_set.revision});
        log_write(failover->logger, LOG_WARNING, "Replies to writes no longer wait for a second voter");
    } else if (vote_state->is_saved && *failover->host.has_heard_sentinel &&
               failover->host.options->write_acks == WRITE_ACKS_AUTO) {
        form_voter_set(failover);
    }
}
