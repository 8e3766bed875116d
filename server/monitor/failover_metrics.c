/* The metrics of terms, voters and FAILOVER. */
#include "replication/failover/failover.h"
#include "server/monitor/replication_info.h"

static const voter_set *voter_set_of(const void *module) {
    return &((const failover *)module)->stream->vote_state.voter_set;
}

static void write_guarantee(const void *module, buffer *text) {
    const failover *failover = module;
    bool is_forming = failover->role == ROLE_LEADER && !failover->membership.is_in_force;
    if (failover->missing.count)
        buffer_print(text, "no-quorum");
    else
        buffer_print(text, !failover_has_voters(failover) ? "async" : is_forming ? "forming" : "quorum");
}

static int64_t read_term(const void *module) { return (int64_t)voter_set_of(module)->term; }

static void write_group(const void *module, buffer *text) {
    if (voter_set_of(module)->group) buffer_print(text, "%016" PRIx64, voter_set_of(module)->group);
}

static void write_id(const void *module, buffer *text) {
    buffer_print(text, "%016" PRIx64, ((const failover *)module)->stream->vote_state.id);
}

/* A node that has lost its identity comes back at the address of the voter that it replaces. */
static void collect(const voter *voters, size_t count, series *series) {
    for (size_t i = 0; i < count; i++) {
        size_t first = 0;
        while (!endpoint_equals(&voters[first].address, &voters[i].address)) first++;
        if (first == i) series_add(series, LABEL_VALUES(endpoint_named(&voters[i].address).text), 1);
    }
}

static void write_voters(const void *module, buffer *text) {
    buffer_print(text, "%s", voters_named(voter_set_of(module)->voters, voter_set_of(module)->count).text);
}

static void collect_voters(const void *module, series *series) {
    collect(voter_set_of(module)->voters, voter_set_of(module)->count, series);
}

static const missing_voters *missing_of(const void *module) { return &((const failover *)module)->missing; }

static void write_missing(const void *module, buffer *text) {
    buffer_print(text, "%s", voters_named(missing_of(module)->voters, missing_of(module)->count).text);
}

static void collect_missing(const void *module, series *series) {
    collect(missing_of(module)->voters, missing_of(module)->count, series);
}

static int64_t read_lacks_quorum(const void *module) { return missing_of(module)->count != 0; }

static int64_t read_state_file_failing(const void *module) { return ((const failover *)module)->saver.has_failed; }

static int64_t read_is_voter(const void *module) {
    return vote_state_is_voter(&((const failover *)module)->stream->vote_state);
}

static void write_state(const void *module, buffer *text) {
    static const char *const names[] = {
        [NO_SWITCHOVER] = "no-failover",
        [AWAITING_SYNC] = "waiting-for-sync",
        [HAS_INVITED] = "failover-in-progress",
        [HAS_VOTED] = "failover-in-progress",
    };
    buffer_print(text, "%s", names[((const failover *)module)->switchover.state]);
}

const metric failover_metrics[] = {
    {"Replication", "write_acks", METRIC_TEXT, .write = write_guarantee,
     .help = "`quorum` if acknowledged writes survive a failover, `forming` until the voters have agreed, `no-quorum` "
             "while commands are refused for want of voters, else `async`."},
    {"Replication", "lacks_quorum", METRIC_GAUGE, .read = read_lacks_quorum,
     .help = "1 while `write_acks` is `no-quorum`."},
    {"Replication", "missing_voters", METRIC_TEXT, .write = write_missing, .series = "missing_voter",
     .labels = "address", .collect = collect_missing,
     .help = "Meanwhile: the addresses of the voters that it is waiting for."},
    {"Replication", "state_file_failing", METRIC_GAUGE, .read = read_state_file_failing,
     .help = "1 while the node cannot write its state file, and so cannot be a voter."},
    {"Replication", "group_id", METRIC_TEXT, .write = write_group,
     .help = "The id of the node's group, if it has one."},
    {"Replication", "node_id", METRIC_TEXT, .write = write_id,
     .help = "Its own id among the voters. The state file keeps it."},
    {"Replication", "failover_term", METRIC_GAUGE, .read = read_term, .series = "term",
     .help = "The newest term that it has seen open."},
    {"Replication", "voters", METRIC_TEXT, .write = write_voters, .series = "voter", .labels = "address",
     .collect = collect_voters,
     .help = "The voters' addresses. While the third replaces another, that one comes fourth."},
    {"Replication", "is_voter", METRIC_GAUGE, .read = read_is_voter, .help = "1 if this node is a voter."},
    {"Replication", "master_failover_state", METRIC_TEXT, .write = write_state,
     .help = "How far `FAILOVER` is: `no-failover`, `waiting-for-sync` or `failover-in-progress`."},
    {0},
};
