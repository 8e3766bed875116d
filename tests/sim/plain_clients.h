/* Clients that know nothing of roles. Each connects to any node, sends short pipelines of reads and writes of one list,
 * and notes them in a history (linearizability.h). None repeats a request. */
#pragma once

#include "tests/sim/cluster.h"
#include "tests/sim/linearizability.h"

enum { PLAIN_CLIENT_COUNT = 6, PIPELINE_LIMIT = 3 };

typedef struct plain_client {
    caller *caller;
    int node;
    bool is_excused;  /* its node has been, at some time during this connection */
    int64_t previous; /* its latest operation on this connection */
    struct sent_operation {
        int64_t number;
        const struct request_form *form;
        int replies_left;
    } sent[PIPELINE_LIMIT];
    size_t sent_count, answered_count;
    int64_t sent_ms, rests_until_ms;
} plain_client;

typedef struct plain_clients {
    cluster *cluster;
    generator random;
    int longest_rest_ms;
    int writer_count;            /* the others only read */
    bool is_excused[NODE_LIMIT]; /* on any other node, an error or a closed connection fails the test */
    plain_client all[PLAIN_CLIENT_COUNT];
    operation_history history;
    size_t reads, writes; /* that have been answered */
    int64_t longest_wait_ms;
} plain_clients;

/* Takes replies, and sends what is due. The argument is the plain_clients. */
void plain_clients_run(void *context);

/* Closes the connections. What is unanswered stays unknown. */
void plain_clients_hang_up(plain_clients *clients);

/* `list` is the reply to LRANGE log 0 -1. As history_find_violation. */
const char *plain_clients_find_violation(plain_clients *clients, const char *list);
