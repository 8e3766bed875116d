#include "server/node/voters.h"

#include "server/node/node.h"

enum {
    /* A voter that leaves a heartbeat unanswered for this long is not there, and after the second it is replaced. */
    SILENT_MS = 1000,
    REPLACE_AFTER_MS = 3000,
    /* For voters to connect, or connect again. Writes that come meanwhile run, and their replies wait. */
    QUORUM_GRACE_MS = 500,
    CAUGHT_UP_BYTES = MIB,
};

static council *council_of(const node *node) { return &node->feed->standing.council; }

const sender *voters_link_of(const node *node, uint64_t id) {
    const sender *newest = NULL;
    list_each (each, &node->feed->senders, sender, node)
        if (each->vote.id == id && sender_is_fed(each) && !each->is_candidate) newest = each;
    return newest;
}

static bool is_in_this_term(const node *node, const sender *link) {
    uint64_t term = council_of(node)->term;
    return link && link->is_synced && link->vote.term == term && link->vote.promised == term;
}

static bool is_present(const node *node, const sender *link) {
    return is_in_this_term(node, link) && node->clock.local_ms - SILENT_MS < link->unanswered_since_ms;
}

/* One more than the offset that a quorum of those who have saved this revision holds, or 0 if there is no quorum. */
static uint64_t reach(const node *node, uint64_t revision) {
    const standing *standing = &node->feed->standing;
    uint64_t numbers[COUNCIL_LIMIT] = {0};
    for (size_t i = 0; i < standing->council.count; i++) {
        const sender *link = voters_link_of(node, standing->council.voters[i].id);
        if (standing->council.voters[i].id == standing->id)
            numbers[i] = standing->is_saved ? feed_offset(node->feed) + 1 : 0;
        else if (is_in_this_term(node, link) && link->vote.revision >= revision)
            numbers[i] = link->acknowledged_offset + 1;
    }
    return council_reach(&standing->council, numbers);
}

uint64_t voters_safe_offset(const node *node) {
    if (!failover_has_voters(node)) return ALL_IS_SAFE;
    return node->failover.is_leading ? MAX(reach(node, 0), 1) - 1 : 0;
}

void voters_restart(node *node) {
    voters *voters = &node->failover.voters;
    *voters = (struct voters){feed_offset(node->feed), .quorum_ms = node->clock.local_ms};
    for (size_t i = 0; i < COUNCIL_LIMIT; i++) voters->present_ms[i] = node->clock.local_ms;
    node->failover.has_led_voters |= council_of(node)->count != 0;
}

static void enact(node *node, council next) {
    standing *standing = &node->feed->standing;
    voters *voters = &node->failover.voters;
    next.revision++;
    standing_learn(standing, &next);
    failover_save(node);
    feed_seal(node->feed);
    feed_ask_for_acknowledgements(node->feed);
    voters->changed_at_offset = feed_offset(node->feed);
    for (size_t i = 0; i < COUNCIL_LIMIT; i++) voters->present_ms[i] = node->clock.local_ms;
}

/* A replica that could vote, and is not in this council. */
static const sender *find_spare(const node *node, const council *council) {
    list_each (each, &node->feed->senders, sender, node)
        if (each->vote.can_vote && !each->is_candidate && is_present(node, each) &&
            feed_offset(node->feed) - each->acknowledged_offset <= CAUGHT_UP_BYTES &&
            !council_includes(council, each->vote.id))
            return each;
    return NULL;
}

static voter own_seat(const node *node, const sender *link) {
    return (voter){node->feed->standing.id, role_own_address(node, link->link.transport)};
}

static void form(node *node) {
    council next = {council_of(node)->term + 1};
    const sender *spare = NULL;
    while (next.count < VOTER_COUNT - 1 && (spare = find_spare(node, &next)))
        next.voters[next.count++] = (voter){spare->vote.id, spare->replica};
    if (!spare) return;
    next.voters[next.count++] = own_seat(node, spare);
    enact(node, next);
    feed_set_term(node->feed, next.term);
    voters_restart(node);
    node->failover.voters.is_first_term = true;
    log_write(node->host.logger, LOG_NOTICE, "Replies to writes now wait for a second voter");
}

static void replace(node *node, size_t leaving, voter joining) {
    council next = *council_of(node);
    log_write(node->host.logger, LOG_NOTICE, "%s replaces %s as a voter", endpoint_named(&joining.address).text,
              endpoint_named(&next.voters[leaving].address).text);
    next.voters[LEAVING] = next.voters[leaving];
    next.voters[leaving] = next.voters[JOINING];
    next.voters[JOINING] = joining;
    next.count = COUNCIL_LIMIT;
    enact(node, next);
}

static void note_presence(node *node) {
    const council *council = council_of(node);
    voters *voters = &node->failover.voters;
    uint64_t present[COUNCIL_LIMIT] = {0};
    for (size_t i = 0; i < council->count; i++) {
        const sender *link = voters_link_of(node, council->voters[i].id);
        present[i] = council->voters[i].id == node->feed->standing.id || is_present(node, link);
        if (present[i]) voters->present_ms[i] = node->clock.local_ms;
        if (link && is_in_this_term(node, link) && !link->vote.can_vote) voters->present_ms[i] = INT64_MIN;
    }
    if (council_reach(council, present)) voters->quorum_ms = node->clock.local_ms;
}

static bool follow_moved_voters(node *node) {
    for (size_t i = 0; i < VOTER_COUNT; i++) {
        const voter *seated = &council_of(node)->voters[i];
        const sender *link = voters_link_of(node, seated->id);
        if (!link || endpoint_equals(&link->replica, &seated->address)) continue;
        council next = *council_of(node);
        next.voters[i].address = link->replica;
        enact(node, next);
        return true;
    }
    return false;
}

/* The leader takes the seat of whoever has been away the longest. Others take only that of one who is gone. */
static void improve(node *node) {
    const council *council = council_of(node);
    const int64_t *present_ms = node->failover.voters.present_ms;
    size_t weakest = 0;
    const sender *any_link = NULL;
    for (size_t i = 0; i < VOTER_COUNT; i++) {
        if (present_ms[i] < present_ms[weakest]) weakest = i;
        if (!any_link) any_link = voters_link_of(node, council->voters[i].id);
    }
    if (!council_includes(council, node->feed->standing.id)) {
        if (any_link) replace(node, weakest, own_seat(node, any_link));
    } else if (present_ms[weakest] < node->clock.local_ms - REPLACE_AFTER_MS) {
        const sender *spare = find_spare(node, council);
        if (spare) replace(node, weakest, (voter){spare->vote.id, spare->replica});
    }
}

/* A replica that does not know that there are voters would lead without them, if Sentinel promoted it. */
static bool have_all_heard(const node *node) {
    const council *council = council_of(node);
    for (size_t i = 0; i < council->count; i++)
        if (council->voters[i].id != node->feed->standing.id && !voters_link_of(node, council->voters[i].id))
            return false;
    list_each (each, &node->feed->senders, sender, node)
        if (each->vote.can_vote && each->vote.term != council->term) return false;
    return true;
}

static void keep_council(node *node) {
    const council *council = council_of(node);
    voters *voters = &node->failover.voters;
    if (reach(node, council->revision) <= voters->changed_at_offset) return;
    voters->is_in_force = voters->is_in_force || !voters->is_first_term || have_all_heard(node);
    if (council->count == COUNCIL_LIMIT) {
        struct council next = *council;
        next.count = VOTER_COUNT;
        enact(node, next);
    } else if (!follow_moved_voters(node)) {
        improve(node);
    }
}

void voters_run(node *node) {
    const standing *standing = &node->feed->standing;
    node->dispatcher->lacks_voters = false;
    if (!node->failover.is_leading || standing->promised != standing->council.term) return;
    if (failover_has_voters(node)) {
        note_presence(node);
        keep_council(node);
        node->dispatcher->lacks_voters = node->clock.local_ms - node->failover.voters.quorum_ms > QUORUM_GRACE_MS;
    } else if (standing->council.count) {
        enact(node, (council){standing->council.term, standing->council.revision});
        log_write(node->host.logger, LOG_WARNING, "Replies to writes no longer wait for a second voter");
    } else if (standing->is_saved && node->clients->pubsub.has_heard_sentinel &&
               node->settings->node.write_acks == WRITE_ACKS_AUTO) {
        form(node);
    }
}
