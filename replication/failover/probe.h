/* A probe is a connection on which two nodes tell each other who and where they are, once. A replica whose link has
 * gone silent sends them to its primary (silence.h), and a node that has lost its group to the voters (discovery.h). */
#pragma once

#include "replication/receiver.h"
#include "replication/sender.h"

struct failover;

typedef struct probe {
    list_node node;
    receiver *link; /* it has the answer, once that has come */
    endpoint address;
    int64_t dialled_ms;
    bool has_connected, has_asked;
} probe;

/* Adds one to the end of the list. */
void probe_begin(struct failover *failover, list_node *probes, const endpoint *address);
void probe_end(struct failover *failover, probe *probe);
void probes_end(struct failover *failover, list_node *probes);

/* Reads and writes. Returns the answer when it comes, and else NULL. */
const probe_report *probe_run(struct failover *failover, probe *probe);

/* On the other node: queues the answer. */
void probe_answer(struct failover *failover, sender *sender, const probe_report *asker);
