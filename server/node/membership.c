#include "server/node/membership.h"

#include "server/node/node.h"

enum {
    /* A voter that leaves a heartbeat unanswered for this long is not there, and after the second it is replaced. */
    SILENT_MS = 1000,
    REPLACE_AFTER_MS = 3000,
    /* For voters to connect, or connect again. Writes that come meanwhile run, and their replies wait. */
    QUORUM_GRACE_MS = 500,
    CAUGHT_UP_BYTES = MIB,
};

static voter_set *voter_set_of(const node *node) { return &node->stream->vote_state.voter_set; }

const sender *membership_link_of(const node *node, uint64_t id) {
    const sender *newest = NULL;
    list_each (each, &node->stream->senders, sender, node)
        if (each->vote.id == id && sender_is_replicating(each) && !each->is_candidate) newest = each;
    return newest;
}

static bool is_in_this_term(const node *node, const sender *link) {
    uint64_t term = voter_set_of(node)->term;
    return link && link->is_synced && link->vote.term == term && link->vote.voted_term == term;
}

static bool is_present(const node *node, const sender *link) {
    return is_in_this_term(node, link) && node->clock.local_ms - SILENT_MS < link->unanswered_since_ms;
}

/* One more than the offset that a quorum of those who have saved this revision holds, or 0 if there is no quorum. */
static uint64_t reach(const node *node, uint64_t revision) {
    const vote_state *vote_state = &node->stream->vote_state;
    uint64_t numbers[VOTER_SET_LIMIT] = {0};
    for (size_t i = 0; i < vote_state->voter_set.count; i++) {
        const sender *link = membership_link_of(node, vote_state->voter_set.voters[i].id);
        if (vote_state->voter_set.voters[i].id == vote_state->id)
            numbers[i] = vote_state->is_saved ? repl_stream_offset(node->stream) + 1 : 0;
        else if (is_in_this_term(node, link) && link->vote.revision >= revision)
            numbers[i] = link->acknowledged_offset + 1;
    }
    return voter_set_reach(&vote_state->voter_set, numbers);
}

uint64_t membership_safe_offset(const node *node) {
    if (!failover_has_voters(node)) return ALL_IS_SAFE;
    return node->failover.is_leading ? MAX(reach(node, 0), 1) - 1 : 0;
}

void membership_restart(node *node) {
    voters *voters = &node->failover.voters;
    *voters = (struct voters){repl_stream_offset(node->stream), .quorum_ms = node->clock.local_ms};
    for (size_t i = 0; i < VOTER_SET_LIMIT; i++) voters->present_ms[i] = node->clock.local_ms;
    node->failover.has_led_voters |= voter_set_of(node)->count != 0;
}

static void enact(node *node, voter_set next) {
    vote_state *vote_state = &node->stream->vote_state;
    voters *voters = &node->failover.voters;
    next.revision++;
    vote_state_learn(vote_state, &next);
    failover_save(node);
    repl_stream_seal(node->stream);
    repl_stream_ask_for_acknowledgements(node->stream);
    voters->changed_at_offset = repl_stream_offset(node->stream);
    for (size_t i = 0; i < VOTER_SET_LIMIT; i++) voters->present_ms[i] = node->clock.local_ms;
}

/* A replica that could vote, and is not in this voter set. */
static const sender *find_spare(const node *node, const voter_set *voter_set) {
    list_each (each, &node->stream->senders, sender, node)
        if (each->vote.can_vote && !each->is_candidate && is_present(node, each) &&
            repl_stream_offset(node->stream) - each->acknowledged_offset <= CAUGHT_UP_BYTES &&
            !voter_set_includes(voter_set, each->vote.id))
            return each;
    return NULL;
}

static voter own_seat(const node *node, const sender *link) {
    return (voter){node->stream->vote_state.id, role_own_address(node, link->link.transport)};
}

static void form(node *node) {
    voter_set next = {voter_set_of(node)->term + 1};
    const sender *spare = NULL;
    while (next.count < VOTER_COUNT - 1 && (spare = find_spare(node, &next)))
        next.voters[next.count++] = (voter){spare->vote.id, spare->replica};
    if (!spare) return;
    next.voters[next.count++] = own_seat(node, spare);
    enact(node, next);
    repl_stream_set_term(node->stream, next.term);
    membership_restart(node);
    node->failover.voters.is_first_term = true;
    log_write(node->host.logger, LOG_NOTICE, "Replies to writes now wait for a second voter");
}

static void replace(node *node, size_t leaving, voter joining) {
    voter_set next = *voter_set_of(node);
    log_write(node->host.logger, LOG_NOTICE, "%s replaces %s as a voter", endpoint_named(&joining.address).text,
              endpoint_named(&next.voters[leaving].address).text);
    next.voters[LEAVING] = next.voters[leaving];
    next.voters[leaving] = next.voters[JOINING];
    next.voters[JOINING] = joining;
    next.count = VOTER_SET_LIMIT;
    enact(node, next);
}

static void note_presence(node *node) {
    const voter_set *voter_set = voter_set_of(node);
    voters *voters = &node->failover.voters;
    uint64_t present[VOTER_SET_LIMIT] = {0};
    for (size_t i = 0; i < voter_set->count; i++) {
        const sender *link = membership_link_of(node, voter_set->voters[i].id);
        present[i] = voter_set->voters[i].id == node->stream->vote_state.id || is_present(node, link);
        if (present[i]) voters->present_ms[i] = node->clock.local_ms;
        if (link && is_in_this_term(node, link) && !link->vote.can_vote) voters->present_ms[i] = INT64_MIN;
    }
    if (voter_set_reach(voter_set, present)) voters->quorum_ms = node->clock.local_ms;
}

static bool follow_moved_voters(node *node) {
    for (size_t i = 0; i < VOTER_COUNT; i++) {
        const voter *seated = &voter_set_of(node)->voters[i];
        const sender *link = membership_link_of(node, seated->id);
        if (!link || endpoint_equals(&link->replica, &seated->address)) continue;
        voter_set next = *voter_set_of(node);
        next.voters[i].address = link->replica;
        enact(node, next);
        return true;
    }
    return false;
}

/* The leader takes the seat of whoever has been away the longest. Others take only that of one who is gone. */
static void improve(node *node) {
    const voter_set *voter_set = voter_set_of(node);
    const int64_t *present_ms = node->failover.voters.present_ms;
    size_t weakest = 0;
    const sender *any_link = NULL;
    for (size_t i = 0; i < VOTER_COUNT; i++) {
        if (present_ms[i] < present_ms[weakest]) weakest = i;
        if (!any_link) any_link = membership_link_of(node, voter_set->voters[i].id);
    }
    if (!voter_set_includes(voter_set, node->stream->vote_state.id)) {
        if (any_link) replace(node, weakest, own_seat(node, any_link));
    } else if (present_ms[weakest] < node->clock.local_ms - REPLACE_AFTER_MS) {
        const sender *spare = find_spare(node, voter_set);
        if (spare) replace(node, weakest, (voter){spare->vote.id, spare->replica});
    }
}

/* A replica that does not know that there are voters would lead without them, if Sentinel promoted it. */
static bool have_all_heard(const node *node) {
    const voter_set *voter_set = voter_set_of(node);
    for (size_t i = 0; i < voter_set->count; i++)
        if (voter_set->voters[i].id != node->stream->vote_state.id &&
            !membership_link_of(node, voter_set->voters[i].id))
            return false;
    list_each (each, &node->stream->senders, sender, node)
        if (each->vote.can_vote && each->vote.term != voter_set->term) return false;
    return true;
}

static void keep_voter_set(node *node) {
    const voter_set *voter_set = voter_set_of(node);
    voters *voters = &node->failover.voters;
    if (reach(node, voter_set->revision) <= voters->changed_at_offset) return;
    voters->is_in_force = voters->is_in_force || !voters->is_first_term || have_all_heard(node);
    if (voter_set->count == VOTER_SET_LIMIT) {
        struct voter_set next = *voter_set;
        next.count = VOTER_COUNT;
        enact(node, next);
    } else if (!follow_moved_voters(node)) {
        improve(node);
    }
}

void membership_run(node *node) {
    const vote_state *vote_state = &node->stream->vote_state;
    node->dispatcher->lacks_voters = false;
    if (!node->failover.is_leading || vote_state->voted_term != vote_state->voter_set.term) return;
    if (failover_has_voters(node)) {
        note_presence(node);
        keep_voter_set(node);
        node->dispatcher->lacks_voters = node->clock.local_ms - node->failover.voters.quorum_ms > QUORUM_GRACE_MS;
    } else if (vote_state->voter_set.count) {
        enact(node, (voter_set){vote_state->voter_set.term, vote_state->voter_set.revision});
        log_write(node->host.logger, LOG_WARNING, "Replies to writes no longer wait for a second voter");
    } else if (vote_state->is_saved && node->clients->pubsub.has_heard_sentinel &&
               node->settings->node.write_acks == WRITE_ACKS_AUTO) {
        form(node);
    }
}
