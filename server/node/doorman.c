#include "server/node/doorman.h"

#include "server/node/node.h"

/* A candidate repeats its request five times a second. */
enum { CANDIDATE_SILENCE_MS = 2000 };

static const char has_no_data[] = "it has no data to pass on yet";

bool doorman_is_engaged(const node *node, const sender *apart) {
    list_each (each, &node->feed->senders, sender, node) {
        if (each == apart || each->state == REFUSING) continue;
        if (each->granted_term ? each->granted_term == node->feed->standing.promised : each->is_recalled) return true;
    }
    return false;
}

void doorman_drop_silent_candidates(node *node) {
    list_each (each, &node->feed->senders, sender, node)
        if (each->is_candidate && node->clock.local_ms - each->heard_ms > CANDIDATE_SILENCE_MS)
            sender_drop(each, "its campaign has gone silent");
}

void doorman_drop_candidates(node *node) {
    list_each (each, &node->feed->senders, sender, node)
        if (each->is_candidate) sender_drop(each, "its campaign is over");
}

static position position_in(const Wire__Hello *hello) {
    return hello->history ? (position){hello->history->term, hello->history->end} : (position){0};
}

/* Nobody syncs from a term older than one that it has promised. A node without voters may have lost its state file. */
static bool is_outranked(const node *node, const Wire__Hello *hello) {
    const council *own = &node->feed->standing.council;
    if (!hello->council || !hello->council->n_voters) return false;
    return hello->promised > own->term || (!own->count && hello->council->term == own->term);
}

static const char *admit_to_leader(node *node, const Wire__Hello *hello) {
    failover *failover = &node->failover;
    const standing *standing = &node->feed->standing;
    if (standing->promised != standing->council.term || failover->summoned_by.port)
        return "it is handing over to another node";
    if (is_outranked(node, hello)) {
        failover->is_challenged |= hello->is_loyal;
        return hello->is_loyal ? "it has to win a new term first"
                               : "it is of an older term or another group. REPLICAOF makes this node leave its own";
    }
    bool can_recover = hello->is_loyal && node->store->counters.changes == failover->changes_at_start &&
                       position_is_after(position_in(hello), feed_position(node->feed));
    failover->is_challenged |= can_recover;
    return can_recover ? "it has to recover its data first" : NULL;
}

static const char *admit_to_replica(const node *node, const Wire__Hello *hello) {
    if (node->dispatcher->is_loading) return has_no_data;
    if (!hello->council || !hello->council->n_voters) return NULL;
    bool is_behind = hello->promised > node->feed->line.histories[0].term ||
                     position_is_after(position_in(hello), feed_position(node->feed));
    return is_behind ? "it is a replica that is behind this one" : NULL;
}

static const char *admit(void *context, sender *sender, const Wire__Hello *hello) {
    node *node = context;
    if (!node->dataset.dataset.is_whole && (sender->is_candidate || node->role.receiver)) return has_no_data;
    if (sender->is_candidate) return sender->granted_term ? NULL : "it has promised nothing";
    if (node->role.receiver) return admit_to_replica(node, hello);
    if (node->failover.is_leading) return admit_to_leader(node, hello);
    /* A voter that restarts before it has heard of its seat does not know that it is loyal. */
    bool has_a_say = hello->is_loyal || council_includes(&node->feed->standing.council, hello->id);
    if (has_a_say && campaign_is_running(&node->failover.campaign)) campaign_recall(node, sender);
    return "it is not ready to lead";
}

static bool give_promise(node *node, const Wire__Canvass *canvass) {
    standing *standing = &node->feed->standing;
    if (canvass->is_invited && !switchover_consents(node, canvass->candidate)) return false;
    bool is_repeated = canvass->term == standing->promised && canvass->candidate == standing->promised_to;
    if (canvass->term <= standing->council.term || (canvass->term <= standing->promised && !is_repeated)) return false;
    if (!is_repeated) {
        standing->promised = canvass->term;
        standing->promised_to = canvass->candidate;
        standing->is_saved = false;
        log_write(node->host.logger, LOG_NOTICE, "Promised term %" PRIu64 " to another node", canvass->term);
    }
    campaign_cancel(node);
    if (node->role.receiver) receiver_disconnect(node->role.receiver, "this node has promised a newer term");
    feed_seal(node->feed);
    return failover_save(node) || !standing->council.count;
}

/* A node that only claims to be this one's primary does not outbid the candidate that Sentinel has chosen. */
static const char *hear_canvass(void *context, sender *sender, const Wire__Canvass *canvass) {
    node *node = context;
    standing *standing = &node->feed->standing;
    council council;
    if (canvass->term > TERM_LIMIT || !council_read(&council, canvass->council)) return "a canvass is malformed";
    if (canvass->voter && canvass->voter != standing->id) return "it is not the voter that was meant";
    if (sender->is_recalled && doorman_is_engaged(node, sender)) return "it has promised another";
    if (council.count) standing_learn(standing, &council);

    council_message room;
    Wire__Promise promise = WIRE__PROMISE__INIT;
    promise.is_granted = give_promise(node, canvass);
    if (promise.is_granted) sender->granted_term = canvass->term;
    position position = feed_position(node->feed);
    promise.term = canvass->term;
    promise.voter = standing->id;
    promise.promised = standing->promised;
    promise.has_forgotten = standing->has_forgotten || !node->dataset.dataset.is_whole;
    promise.last_term = position.term;
    promise.offset = position.offset;
    bool has_been_in_step = node->role.receiver ? node->role.receiver->has_followed : node->failover.has_led;
    if (has_been_in_step && !node->feed->has_guessed_clock) promise.now_us = node->clock.now.us;
    promise.council = council_describe(&standing->council, &room);
    sender_queue(sender, (Wire__Down)DOWN(PROMISE, promise, &promise));
    return NULL;
}

/* Such as the old primary, which passes the new term on. A vote counts only on a link to the leader itself. */
static bool follows_a_replica(const node *node) {
    const receiver *receiver = node->role.receiver;
    return receiver && receiver->state == FOLLOWING && receiver->leader_offset == UINT64_MAX;
}

static const char *hear_opening(void *context, sender *sender, const Wire__Opening *opening) {
    node *node = context;
    standing *standing = &node->feed->standing;
    council council;
    endpoint leader = {.port = (int)opening->port};
    const char *host = *opening->host ? opening->host : sender->link.transport->peer.host;
    if (!council_read(&council, opening->council) || !is_host_name(slice_of(host)) || !leader.port ||
        opening->port > UINT16_MAX)
        return "an opening is malformed";
    if (opening->voter != standing->id) return "it is not the voter that was meant";
    bool is_news = council.term > standing->council.term || follows_a_replica(node);
    if (council.term < standing->promised || !is_news) return "it has heard of that term";
    snprintf(leader.host, sizeof leader.host, "%s", host);
    standing_learn(standing, &council);
    node->failover.summoned_by = leader;
    return NULL;
}

doorman doorman_for(node *node) { return (doorman){node, admit, hear_canvass, hear_opening}; }
