/* The metrics of terms, voters and FAILOVER. */
#include "replication/failover/failover.h"
#include "server/monitor/replication_info.h"

static const voter_set *voter_set_of(const void *module) {
    return &((const failover *)module)->stream->vote_state.voter_set;
}

static void write_guarantee(const void *module, buffer *text) {
    const failover *failover = module;
    bool is_forming = failover->role == ROLE_LEADER && !failover->membership.is_in_force;
    buffer_print(text, !failover_has_voters(failover) ? "async" : is_forming ? "forming" : "quorum");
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
    return voter_set_includes(voter_set_of(module), ((const failover *)module)->stream->vote_state.id);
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
     .help =
         "`quorum` if acknowledged writes survive a failover, `forming` until the voters have agreed, else `async`."},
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
