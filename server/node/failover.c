#include "server/node/failover.h"

#include "server/node/node.h"
#include "server/node/vote_handler.h"
#include "server/persist/state_file.h"

enum { SAVE_AGAIN_MS = 1000, ELECTION_STEP_MS = 10 };

/* Flags, and a file that Sentinel cannot rewrite, go on naming the first primary for ever. So the role that the node
 * last had counts for more than a `replicaof` that has not changed. */
bool failover_restore(node *node, buffer *problem) {
    vote_state *vote_state = &node->stream->vote_state;
    endpoint *primary = &node->settings->node.primary;
    node->failover.configured = *primary;
    if (!state_file_exists(&node->files)) return true;

    saved_roles roles;
    if (!state_file_read(&node->files, vote_state, &roles, problem)) return false;
    node->failover.keeps_state = vote_state->may_lack_acknowledged_writes = true;
    if (!vote_state->voter_set.count) return true;
    if (endpoint_equals(&roles.configured, primary)) *primary = roles.followed;
    vote_state->may_seed_primary = endpoint_equals(&roles.followed, primary);
    return true;
}

bool failover_save(node *node) {
    vote_state *vote_state = &node->stream->vote_state;
    failover *failover = &node->failover;
    failover->keeps_state |= node->clients->pubsub.has_heard_sentinel || vote_state->voter_set.count;
    if (vote_state->is_saved || !failover->keeps_state || node->clock.local_ms < failover->save_due_ms)
        return vote_state->is_saved;

    buffer problem = {0};
    saved_roles roles = {node->settings->node.primary, failover->configured};
    vote_state->is_saved = node->has_files && state_file_write(&node->files, vote_state, &roles, &problem);
    if (!vote_state->is_saved && !failover->save_due_ms)
        log_write(node->host.logger, LOG_WARNING, "This node cannot vote, for want of a state file: %s",
                  buffer_text(&problem));
    failover->save_due_ms = vote_state->is_saved ? 0 : node->clock.local_ms + SAVE_AGAIN_MS;
    buffer_free(&problem);
    return vote_state->is_saved;
}

void failover_forget(node *node) { node->stream->vote_state = (vote_state){.id = random_next(&node->generator) | 1}; }

bool failover_has_voters(const node *node) {
    return node->stream->vote_state.voter_set.count && node->settings->node.write_acks == WRITE_ACKS_AUTO;
}

bool failover_is_engaged(const node *node) {
    return node->failover.election.phase == CATCHING_UP || vote_handler_is_engaged(node, NULL);
}

bool failover_is_recovering(const node *node) {
    if (node->role.receiver || node->failover.is_leading) return false;
    return node->store->is_replica || node->clock.local_ms >= node->failover.delay_until_ms;
}

void failover_lead(node *node, uint64_t term) {
    vote_state *vote_state = &node->stream->vote_state;
    failover *failover = &node->failover;
    if (!failover_has_voters(node)) vote_state->voter_set.count = 0;
    vote_state->voter_set.term = vote_state->voted_term = term;
    vote_state->voter_set.revision = 0;
    vote_state->is_saved = vote_state->may_lack_acknowledged_writes = false;
    repl_stream_set_term(node->stream, vote_state->voter_set.count ? term : 0);
    failover->is_leading = failover->has_led = true;
    failover->changes_at_start = UINT64_MAX;
    membership_restart(node);
}

void failover_step_down(node *node) {
    election_cancel(node);
    node->stream->vote_state.is_saved = false;
    if (node->failover.is_leading)
        deferred_replies_give_up(node->clients, "this node has stopped leading since its write");
    node->failover.is_leading = false;
}

static void claim_term(node *node) {
    failover_step_down(node);
    if (node->failover.has_led) repl_stream_drop_links(node->stream, "this node has to win a new term");
    election_begin(node, AS_INCUMBENT);
}

static void hold_commands(node *node) {
    failover *failover = &node->failover;
    const vote_state *vote_state = &node->stream->vote_state;
    pause_scope scope = PAUSE_NOTHING;
    if (failover->is_leading && vote_state->voted_term != vote_state->voter_set.term) scope = PAUSE_WRITES;
    if (!failover->is_leading && !node->role.receiver) scope = failover_is_recovering(node) ? PAUSE_WRITES : PAUSE_DATA;
    if (scope == failover->pause) return;
    failover->pause = scope;
    pause_end(node->clients, PAUSED_BY_FAILOVER);
    if (scope) pause_begin(node->clients, PAUSED_BY_FAILOVER, scope, NEVER);
}

/* Whether a node that is shown as a primary has no right to lead, and no candidate to wait for. */
static bool must_claim(const node *node) {
    const failover *failover = &node->failover;
    const vote_state *vote_state = &node->stream->vote_state;
    if (node->role.receiver || election_is_running(&failover->election) || failover_is_engaged(node)) return false;
    return !failover->is_leading || failover->is_challenged || vote_state->voted_term != vote_state->voter_set.term;
}

static void note_fitness(node *node) {
    const node_options *options = &node->settings->node;
    bool can_vote =
        failover_save(node) && options->priority > 0 && options->write_acks == WRITE_ACKS_AUTO && !node->is_stopping;
    if (can_vote != node->stream->vote_state.can_vote && node->role.receiver)
        node->role.receiver->owes_acknowledgement = true;
    node->stream->vote_state.can_vote = can_vote;
}

void failover_run(node *node) {
    failover *failover = &node->failover;
    vote_handler_drop_silent_candidates(node);
    if (failover->summoned_by.port) role_follow(node, failover->summoned_by, true);
    switchover_run(node);
    if (must_claim(node)) claim_term(node);
    failover->summoned_by.port = 0;
    failover->is_challenged = false;

    election_run(node);
    note_fitness(node);
    membership_run(node);
    hold_commands(node);
    node->stream->is_current = failover->is_leading && !failover->pause && !node->dispatcher->lacks_voters;
    role_guard_data(node);
}

void failover_start(node *node) {
    node->stream->vote_handler = vote_handler_for(node);
    failover_run(node);
}

int64_t failover_send(node *node) {
    failover_save(node);
    int64_t next_ms = election_send(node);
    bool is_unsettled =
        election_is_running(&node->failover.election) || node->failover.pause || node->failover.switchover.state;
    return is_unsettled ? MIN(next_ms, node->clock.local_ms + ELECTION_STEP_MS) : next_ms;
}

static const voter_set *voter_set_of(const void *module) {
    return &((const node *)module)->stream->vote_state.voter_set;
}

static void write_guarantee(const void *module, buffer *text) {
    const node *node = module;
    bool is_forming = node->failover.is_leading && !node->failover.voters.is_in_force;
    buffer_print(text, !failover_has_voters(node) ? "async" : is_forming ? "forming" : "quorum");
}

static int64_t read_term(const void *module) { return (int64_t)voter_set_of(module)->term; }

static void write_voters(const void *module, buffer *text) {
    const voter_set *voter_set = voter_set_of(module);
    for (size_t i = 0; i < voter_set->count; i++)
        buffer_print(text, "%s%s", i ? " " : "", endpoint_named(&voter_set->voters[i].address).text);
}

/* A node that has lost its identity comes back at the address of the voter that it replaces. */
static void collect_voters(const void *module, series *series) {
    const voter_set *voter_set = voter_set_of(module);
    for (size_t i = 0; i < voter_set->count; i++) {
        const endpoint *voter = &voter_set->voters[i].address;
        size_t first = 0;
        while (!endpoint_equals(&voter_set->voters[first].address, voter)) first++;
        if (first == i) series_add(series, LABEL_VALUES(endpoint_named(voter).text), 1);
    }
}

static int64_t read_is_voter(const void *module) {
    return voter_set_includes(voter_set_of(module), ((const node *)module)->stream->vote_state.id);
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
