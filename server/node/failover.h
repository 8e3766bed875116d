/* Sentinel chooses the primary. This makes its choice safe, by the rules that docs/failover.md explains.
 *
 * A node that shows itself as a primary does not lead until it has won an election (election.h): at its start, and
 * again whenever one of its followers has promised a newer term. Other nodes answer an election through the vote
 * handler (vote_handler.h), and a leader keeps its voter set (membership.h). */
#pragma once

#include "common/metric.h"
#include "server/clients/pause.h"
#include "server/node/election.h"
#include "server/node/membership.h"
#include "server/node/switchover.h"

struct node;

typedef struct failover {
    election election;
    voters voters;
    switchover switchover;
    bool is_leading;
    bool has_led, has_led_voters; /* since the node started */
    uint64_t changes_at_start;    /* while the store's count is this, a late follower can still bring the data back */
    int64_t delay_until_ms;       /* until then, a node that does not lead yet holds data commands back */

    /* What the vote handler has heard in this turn. */
    bool is_challenged;
    endpoint summoned_by; /* its port is 0 if by nobody */

    bool keeps_state; /* in a file, since it has heard of Sentinel */
    int64_t save_due_ms;
    endpoint configured; /* `replicaof` as the node was started with it */
    pause_scope pause;   /* what it holds back now */
} failover;

/* Their module is the node. */
extern const metric failover_metrics[];

/* Before the node takes its role, which the state file may correct. If it fails, `problem` says why. */
bool failover_restore(struct node *node, buffer *problem);

/* Once the node's data is back. */
void failover_start(struct node *node);

/* Comes after the links have been read, and before commands run. */
void failover_run(struct node *node);

/* Returns when it next has something to do, on the local clock. */
int64_t failover_send(struct node *node);

/* Returns whether the standing is in the state file. */
bool failover_save(struct node *node);

/* For an operator's REPLICAOF: the node leaves its group, and is a stranger to it from then on. */
void failover_forget(struct node *node);

/* The node starts or stops being the one that takes writes. */
void failover_lead(struct node *node, uint64_t term);
void failover_step_down(struct node *node);

/* Whether the voters' rules are in force, as far as this node knows. */
bool failover_has_voters(const struct node *node);

/* Whether the node has to stay away from its primary, because of a promise. */
bool failover_is_engaged(const struct node *node);

/* Whether the node is shown as a primary, but has to answer LOADING. */
bool failover_is_recovering(const struct node *node);
