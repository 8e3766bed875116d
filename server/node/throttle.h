/* Slows down what feeds a replica or a subscriber that is still reading, but would soon be closed for being behind.
 *
 * It slows the node's own removals (an expiry storm, or eviction after a lowered limit). For a replica it also holds
 * writes, if their records are far larger than their requests: the network does not pace those as it does the others.
 * All of that takes at most one second in any ten, and nothing waits for a reader that has stalled. */
#pragma once

#include "replication/stream.h"
#include "server/clients/clients.h"

enum { THROTTLE_WINDOW_SECONDS = 10 };

/* While removals are slowed or stopped, they ask again after this long. */
enum { THROTTLE_STEP_MS = 5 };

typedef enum removal_pace { REMOVE_FREELY, REMOVE_SLOWLY, REMOVE_NOTHING } removal_pace;

/* With its first two fields set, it is at rest. Times are on the local clock. */
typedef struct throttle {
    const repl_stream *stream;
    clients *clients;

    int64_t run_ms;
    bool is_engaged; /* something has been slowed since then */
    int64_t holds_writes_until_ms;
    /* The time spent engaged in the current second and in each of the window's, as a ring. */
    int64_t spent_ms[THROTTLE_WINDOW_SECONDS + 1];

    /* What clients have sent and written lately, and the totals at the end of the last turn. */
    uint64_t request_bytes, record_bytes;
    uint64_t seen_input_bytes, seen_offset;
} throttle;

/* To be called in each turn once the clients have been served: begins or ends the hold on writes. Returns when it
 * wants to run again. */
int64_t throttle_run(throttle *throttle);

/* To be called before each step of removing keys. Any answer but REMOVE_FREELY is charged until the next turn. */
removal_pace throttle_removals(throttle *throttle);

/* To be called after the turn's removals, so that their records are not taken for the clients'. */
void throttle_end_turn(throttle *throttle);
