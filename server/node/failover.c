#include "server/node/failover.h"

#include "server/node/doorman.h"
#include "server/node/node.h"
#include "server/persist/state_file.h"

enum { SAVE_AGAIN_MS = 1000, CAMPAIGN_STEP_MS = 10 };

/* Flags, and a file that Sentinel cannot rewrite, go on naming the first primary for ever. So the role that the node
 * last had counts for more than a `replicaof` that has not changed. */
bool failover_restore(node *node, buffer *problem) {
    standing *standing = &node->feed->standing;
    endpoint *primary = &node->settings->node.primary;
    node->failover.configured = *primary;
    if (!state_file_exists(&node->files)) return true;

    saved_roles roles;
    if (!state_file_read(&node->files, standing, &roles, problem)) return false;
    node->failover.keeps_state = standing->has_forgotten = true;
    if (!standing->council.count) return true;
    if (endpoint_equals(&roles.configured, primary)) *primary = roles.followed;
    standing->is_loyal = endpoint_equals(&roles.followed, primary);
    return true;
}

bool failover_save(node *node) {
    standing *standing = &node->feed->standing;
    failover *failover = &node->failover;
    failover->keeps_state |= node->clients->pubsub.has_heard_sentinel || standing->council.count;
    if (standing->is_saved || !failover->keeps_state || node->clock.local_ms < failover->save_due_ms)
        return standing->is_saved;

    buffer problem = {0};
    saved_roles roles = {node->settings->node.primary, failover->configured};
    standing->is_saved = node->has_files && state_file_write(&node->files, standing, &roles, &problem);
    if (!standing->is_saved && !failover->save_due_ms)
        log_write(node->host.logger, LOG_WARNING, "This node cannot vote, for want of a state file: %s",
                  buffer_text(&problem));
    failover->save_due_ms = standing->is_saved ? 0 : node->clock.local_ms + SAVE_AGAIN_MS;
    buffer_free(&problem);
    return standing->is_saved;
}

void failover_forget(node *node) { node->feed->standing = (standing){.id = random_next(&node->generator) | 1}; }

bool failover_has_voters(const node *node) {
    return node->feed->standing.council.count && node->settings->node.write_acks == WRITE_ACKS_AUTO;
}

bool failover_is_engaged(const node *node) {
    return node->failover.campaign.phase == CATCHING_UP || doorman_is_engaged(node, NULL);
}

bool failover_is_recovering(const node *node) {
    if (node->role.receiver || node->failover.is_leading) return false;
    return node->store->is_replica || node->clock.local_ms >= node->failover.delay_until_ms;
}

void failover_lead(node *node, uint64_t term) {
    standing *standing = &node->feed->standing;
    failover *failover = &node->failover;
    if (!failover_has_voters(node)) standing->council.count = 0;
    standing->council.term = standing->promised = term;
    standing->council.revision = 0;
    standing->is_saved = standing->has_forgotten = false;
    feed_set_term(node->feed, standing->council.count ? term : 0);
    failover->is_leading = failover->has_led = true;
    failover->changes_at_start = UINT64_MAX;
    voters_restart(node);
}

void failover_step_down(node *node) {
    campaign_cancel(node);
    node->feed->standing.is_saved = false;
    if (node->failover.is_leading) holding_give_up(node->clients, "this node has stopped leading since its write");
    node->failover.is_leading = false;
}

static void claim_term(node *node) {
    failover_step_down(node);
    if (node->failover.has_led) feed_drop_links(node->feed, "this node has to win a new term");
    campaign_begin(node, AS_INCUMBENT);
}

static void hold_commands(node *node) {
    failover *failover = &node->failover;
    const standing *standing = &node->feed->standing;
    pause_scope scope = PAUSE_NOTHING;
    if (failover->is_leading && standing->promised != standing->council.term) scope = PAUSE_WRITES;
    if (!failover->is_leading && !node->role.receiver) scope = failover_is_recovering(node) ? PAUSE_WRITES : PAUSE_DATA;
    if (scope == failover->pause) return;
    failover->pause = scope;
    pause_end(node->clients, PAUSED_BY_FAILOVER);
    if (scope) pause_begin(node->clients, PAUSED_BY_FAILOVER, scope, NEVER);
}

/* Whether a node that is shown as a primary has no right to lead, and no candidate to wait for. */
static bool must_claim(const node *node) {
    const failover *failover = &node->failover;
    const standing *standing = &node->feed->standing;
    if (node->role.receiver || campaign_is_running(&failover->campaign) || failover_is_engaged(node)) return false;
    return !failover->is_leading || failover->is_challenged || standing->promised != standing->council.term;
}

static void note_fitness(node *node) {
    const node_options *options = &node->settings->node;
    bool can_vote =
        failover_save(node) && options->priority > 0 && options->write_acks == WRITE_ACKS_AUTO && !node->is_stopping;
    if (can_vote != node->feed->standing.can_vote && node->role.receiver)
        node->role.receiver->owes_acknowledgement = true;
    node->feed->standing.can_vote = can_vote;
}

void failover_run(node *node) {
    failover *failover = &node->failover;
    doorman_drop_silent_candidates(node);
    if (failover->summoned_by.port) role_follow(node, failover->summoned_by, true);
    switchover_run(node);
    if (must_claim(node)) claim_term(node);
    failover->summoned_by.port = 0;
    failover->is_challenged = false;

    campaign_run(node);
    note_fitness(node);
    voters_run(node);
    hold_commands(node);
    node->feed->is_current = failover->is_leading && !failover->pause && !node->dispatcher->lacks_voters;
    role_guard_data(node);
}

void failover_start(node *node) {
    node->feed->doorman = doorman_for(node);
    failover_run(node);
}

int64_t failover_send(node *node) {
    failover_save(node);
    int64_t next_ms = campaign_send(node);
    bool is_unsettled =
        campaign_is_running(&node->failover.campaign) || node->failover.pause || node->failover.switchover.state;
    return is_unsettled ? MIN(next_ms, node->clock.local_ms + CAMPAIGN_STEP_MS) : next_ms;
}

static const council *council_of(const void *module) { return &((const node *)module)->feed->standing.council; }

static void write_guarantee(const void *module, buffer *text) {
    const node *node = module;
    bool is_forming = node->failover.is_leading && !node->failover.voters.is_in_force;
    buffer_print(text, !failover_has_voters(node) ? "async" : is_forming ? "forming" : "quorum");
}

static int64_t read_term(const void *module) { return (int64_t)council_of(module)->term; }

static void write_voters(const void *module, buffer *text) {
    const council *council = council_of(module);
    for (size_t i = 0; i < council->count; i++)
        buffer_print(text, "%s%s", i ? " " : "", endpoint_named(&council->voters[i].address).text);
}

/* A node that has lost its identity comes back at the address of the voter that it replaces. */
static void collect_voters(const void *module, series *series) {
    const council *council = council_of(module);
    for (size_t i = 0; i < council->count; i++) {
        const endpoint *voter = &council->voters[i].address;
        size_t first = 0;
        while (!endpoint_equals(&council->voters[first].address, voter)) first++;
        if (first == i) series_add(series, LABEL_VALUES(endpoint_named(voter).text), 1);
    }
}

static int64_t read_is_voter(const void *module) {
    return council_includes(council_of(module), ((const node *)module)->feed->standing.id);
}

const metric failover_metrics[] = {
    {"Replication", "write_acks", METRIC_TEXT, .write = write_guarantee,
     .help =
         "`quorum` if acknowledged writes survive a failover, `forming` until the voters have agreed, else `async`."},
    {"Replication", "failover_term", METRIC_GAUGE, .read = read_term, .series = "term",
     .help = "The newest term that it has seen open."},
    {"Replication", "voters", METRIC_TEXT, .write = write_voters, .series = "voter", .labels = "address",
     .collect = collect_voters,
     .help = "The voters' addresses. While the third replaces another, that one comes fourth."},
    {"Replication", "is_voter", METRIC_GAUGE, .read = read_is_voter, .help = "1 if this node is a voter."},
    {0},
};
