/* What a node says of itself on a probe (failover/probe.h): the Probe message, checked. */
#pragma once

#include "replication/failover/voter_set.h"

typedef struct probe_report {
    uint64_t id, run;
    endpoint address; /* its host is empty for the one that it connects from */
    voter_set voter_set;
    bool is_primary, is_leader, knows_link;
    endpoint primary; /* its port is 0 if it has none */
} probe_report;

typedef struct probe_message {
    Wire__Probe probe;
    voter_set_message voter_set;
} probe_message;

/* The message points into both. */
Wire__Probe *probe_report_describe(const probe_report *report, probe_message *room);

/* An empty host is read as `peer`. Returns false if the message is malformed. */
bool probe_report_read(probe_report *report, const Wire__Probe *message, const char *peer);
