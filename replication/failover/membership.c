#include "replication/failover/membership.h"

#include "replication/failover/failover.h"

enum {
    /* A voter that leaves a heartbeat unanswered for this long is gone. */
    SILENT_MS = 1000,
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

static bool is_answering(const failover *failover, const sender *link) {
    return failover->clock->local_ms - SILENT_MS < link->unanswered_since_ms;
}

static bool is_present(const failover *failover, const sender *link) {
    return is_in_this_term(failover, link) && is_answering(failover, link);
}

/* The leader counts as any other voter does: from when it has saved the term and this revision. */
static bool has_saved(const vote_state *state, uint64_t revision) {
    return state->saved.term == state->voter_set.term && state->saved.revision >= revision;
}

bool membership_is_present(const failover *failover, uint64_t id) {
    const vote_state *state = &failover->stream->vote_state;
    if (id == state->id) return has_saved(state, 0) || !failover->saver.has_failed;
    return is_present(failover, membership_link_of(failover, id));
}

/* One more than the offset that a quorum of those who have saved this revision holds, or 0 if there is no quorum. */
static uint64_t quorum_offset(const failover *failover, uint64_t revision) {
    const vote_state *vote_state = &failover->stream->vote_state;
    uint64_t numbers[VOTER_SET_LIMIT] = {0};
    for (size_t i = 0; i < vote_state->voter_set.count; i++) {
        const sender *link = membership_link_of(failover, vote_state->voter_set.voters[i].id);
        if (vote_state->voter_set.voters[i].id == vote_state->id)
            numbers[i] = has_saved(vote_state, revision) ? repl_stream_offset(failover->stream) + 1 : 0;
        else if (is_in_this_term(failover, link) && link->vote.revision >= revision)
            numbers[i] = link->acknowledged_offset + 1;
    }
    return voter_set_reach(&vote_state->voter_set, numbers);
}

uint64_t membership_safe_offset(const failover *failover) {
    if (!failover_has_voters(failover)) return UINT64_MAX;
    return failover->role == ROLE_LEADER ? MAX(quorum_offset(failover, 0), 1) - 1 : 0;
}

bool membership_quorum_agrees(const failover *failover, bool (*agrees)(const sender *link, const void *context),
                              const void *context) {
    const vote_state *vote_state = &failover->stream->vote_state;
    uint64_t agreeing[VOTER_SET_LIMIT] = {0};
    for (size_t i = 0; i < vote_state->voter_set.count; i++) {
        uint64_t id = vote_state->voter_set.voters[i].id;
        const sender *link = membership_link_of(failover, id);
        agreeing[i] =
            id == vote_state->id ? has_saved(vote_state, 0) : is_in_this_term(failover, link) && agrees(link, context);
    }
    return voter_set_reach(&vote_state->voter_set, agreeing);
}

void membership_restart(failover *failover) {
    membership *membership = &failover->membership;
    *membership = (struct membership){repl_stream_offset(failover->stream), .began_ms = failover->clock->local_ms,
                                      .quorum_ms = failover->clock->local_ms};
    failover->has_led_voters |= voter_set_of(failover)->count != 0;
}

static void change_voter_set(failover *failover, voter_set next) {
    vote_state *vote_state = &failover->stream->vote_state;
    membership *membership = &failover->membership;
    next.revision++;
    vote_state_learn(vote_state, &next);
    repl_stream_seal(failover->stream);
    repl_stream_ask_for_acknowledgements(failover->stream);
    membership->changed_at_offset = repl_stream_offset(failover->stream);
    membership->is_agreed = false;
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

const sender *membership_find_successor(const failover *failover) { return find_spare(failover, &(voter_set){0}); }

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
    vote_state_name_group(&failover->stream->vote_state, failover->stream->generator);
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

static bool has_quorum(const failover *failover) {
    const voter_set *voter_set = voter_set_of(failover);
    uint64_t present[VOTER_SET_LIMIT] = {0};
    for (size_t i = 0; i < voter_set->count; i++) present[i] = membership_is_present(failover, voter_set->voters[i].id);
    return voter_set_reach(voter_set, present);
}

static const sender *any_voter_link(const failover *failover) {
    const sender *link = NULL;
    for (size_t i = 0; i < VOTER_COUNT && !link; i++)
        link = membership_link_of(failover, voter_set_of(failover)->voters[i].id);
    return link;
}

/* The leader looks at its own address once in a term, since each link may show it another. */
static bool update_changed_voter(failover *failover) {
    membership *membership = &failover->membership;
    for (size_t i = 0; i < VOTER_COUNT; i++) {
        const voter *seated = &voter_set_of(failover)->voters[i];
        bool is_own = seated->id == failover->stream->vote_state.id;
        if (is_own && membership->has_checked_address) continue;
        const sender *link = is_own ? any_voter_link(failover) : membership_link_of(failover, seated->id);
        if (!link) continue;
        membership->has_checked_address |= is_own;
        voter now = is_own ? own_voter(failover, link) : voter_on(link);
        if (endpoint_equals(&now.address, &seated->address) && now.feature_level == seated->feature_level) continue;
        voter_set next = *voter_set_of(failover);
        next.voters[i] = now;
        change_voter_set(failover, next);
        return true;
    }
    return false;
}

/* Returns the place of a voter that is gone, cannot vote or has not been heard from since that time; or VOTER_COUNT. */
static size_t find_vacancy(const failover *failover, int64_t since_ms) {
    size_t unable = VOTER_COUNT;
    for (size_t i = 0; i < VOTER_COUNT; i++) {
        uint64_t id = voter_set_of(failover)->voters[i].id;
        const sender *link = membership_link_of(failover, id);
        if (id == failover->stream->vote_state.id) {
            if (failover->saver.has_failed) unable = i;
        } else if (!is_present(failover, link) || link->heard_ms <= since_ms) {
            return i;
        } else if (!link->vote.can_vote) {
            unable = i;
        }
    }
    return unable;
}

/* A leader that is no voter takes a seat in any case. A replica takes only a vacant one, once the voters have had time
 * to connect in this term. */
static void fill_seat(failover *failover) {
    size_t vacancy = find_vacancy(failover, INT64_MIN);
    if (!vote_state_is_voter(&failover->stream->vote_state) && !failover->saver.has_failed) {
        const sender *link = any_voter_link(failover);
        if (link) replace(failover, vacancy % VOTER_COUNT, own_voter(failover, link));
    } else if (vacancy < VOTER_COUNT && failover->clock->local_ms - failover->membership.began_ms > QUORUM_GRACE_MS) {
        const sender *spare = find_spare(failover, voter_set_of(failover));
        if (spare) replace(failover, vacancy, voter_on(spare));
    }
}

bool membership_is_settled(const failover *failover) {
    return !failover_has_voters(failover) || failover->membership.lacks_quorum || failover->membership.is_agreed;
}

/* A voter whose machine has lost power is not missed at once, so each has to have answered since the replica came. */
static bool may_get_seat(const failover *failover, const sender *link) {
    if (!failover_has_voters(failover) || failover->membership.lacks_quorum) return false;
    if (!link->is_synced || !link->vote.has_acknowledged) return true;
    if (!link->vote.can_vote) return false;
    const voter_set *voter_set = voter_set_of(failover);
    if (!failover->membership.is_agreed || !is_in_this_term(failover, link) ||
        link->vote.revision < voter_set->revision)
        return true;
    return !voter_set_includes(voter_set, link->vote.id) && find_vacancy(failover, link->opened_ms) < VOTER_COUNT;
}

static void tell_settled_replicas(failover *failover) {
    list_each (each, &failover->stream->senders, sender, node) {
        if (!each->awaits_seat || may_get_seat(failover, each)) continue;
        each->awaits_seat = false;
        each->wants_acknowledgement = true;
    }
}

static bool is_leaving(const sender *link) {
    return sender_is_replicating(link) && !link->is_candidate && link->vote.has_acknowledged && !link->vote.can_vote;
}

/* Unlike find_spare, it also counts a replica that has yet to catch up. */
static bool has_future_spare(const failover *failover) {
    list_each (each, &failover->stream->senders, sender, node)
        if (each->vote.can_vote && !each->is_candidate && is_answering(failover, each) &&
            !voter_set_includes(voter_set_of(failover), each->vote.id))
            return true;
    return false;
}

static bool has_quorum_that_stays(const failover *failover) {
    const vote_state *state = &failover->stream->vote_state;
    uint64_t staying[VOTER_SET_LIMIT] = {0};
    for (size_t i = 0; i < state->voter_set.count; i++) {
        uint64_t id = state->voter_set.voters[i].id;
        const sender *link = membership_link_of(failover, id);
        staying[i] = id == state->id ? state->can_vote : is_present(failover, link) && link->vote.can_vote;
    }
    return voter_set_reach(&state->voter_set, staying);
}

/* Early in a term Sentinel may have yet to point the spares at this leader, and a group that lost its quorum then could
 * never seat them. */
static bool must_await_spares(const failover *failover) {
    int64_t term_age_ms = failover->clock->local_ms - failover->membership.began_ms;
    return !failover->membership.is_first_term && term_age_ms <= failover->host.options->handover_timeout_ms &&
           !has_quorum_that_stays(failover);
}

/* A voter leaves with its seat if nobody can take it. */
static bool can_do_without(const failover *failover, const sender *link) {
    if (!failover_has_voters(failover)) return true;
    if (!failover->membership.is_agreed) return false;
    if (!voter_set_includes(voter_set_of(failover), link->vote.id)) return true;
    return !has_future_spare(failover) && !must_await_spares(failover);
}

static void tell_leaving_replicas(failover *failover) {
    list_each (each, &failover->stream->senders, sender, node) {
        bool may_leave = is_leaving(each) && can_do_without(failover, each);
        each->wants_acknowledgement |= may_leave != each->may_leave;
        each->may_leave = may_leave;
    }
}

bool membership_has_seats_to_move(const failover *failover) {
    if (must_await_spares(failover)) return true;
    if (failover->membership.lacks_quorum) return false;
    list_each (each, &failover->stream->senders, sender, node)
        if (is_leaving(each) && !each->may_leave) return true;
    return !failover->membership.is_agreed;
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
    membership->is_agreed = true;
    if (voter_set->count == VOTER_SET_LIMIT) {
        struct voter_set next = *voter_set;
        next.count = VOTER_COUNT;
        change_voter_set(failover, next);
    } else if (!update_changed_voter(failover)) {
        fill_seat(failover);
    }
}

void membership_run(failover *failover) {
    const vote_state *vote_state = &failover->stream->vote_state;
    failover->membership.lacks_quorum = false;
    if (failover->role != ROLE_LEADER || vote_state_awaits_leader(vote_state)) return;
    if (failover_has_voters(failover)) {
        if (has_quorum(failover)) failover->membership.quorum_ms = failover->clock->local_ms;
        maintain(failover);
        failover->membership.lacks_quorum =
            failover->clock->local_ms - failover->membership.quorum_ms > QUORUM_GRACE_MS;
    } else if (vote_state->voter_set.count) {
        change_voter_set(failover, (voter_set){vote_state->voter_set.term, vote_state->voter_set.revision});
        log_write(failover->logger, LOG_WARNING, "Replies to writes no longer wait for a second voter");
    } else if (vote_state->progress == SAVED && *failover->host.sentinel_count &&
               failover->host.options->write_acks == WRITE_ACKS_AUTO) {
        form_voter_set(failover);
    }
    tell_settled_replicas(failover);
    tell_leaving_replicas(failover);
}
