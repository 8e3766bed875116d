/* A replica's link up to its primary: it opens the link, loads a snapshot if it has to, applies the stream, keeps the
 * clock, and sends acknowledgements and reports. The node brings it a new connection whenever it has none.
 *
 * A file is loaded by a receiver of its own, which has no link: its owner hands the frames to the intake. */
#pragma once

#include "replication/feed.h"
#include "replication/reports.h"

typedef enum receiver_state {
    DISCONNECTED,
    UPGRADING, /* AUTH and REPLICATE are on their way */
    AWAITING_WELCOME,
    LOADING_SNAPSHOT,
    FOLLOWING,
} receiver_state;

typedef struct receiver {
    feed *feed; /* which has the host, and the node's history and offset */
    frame_link link;
    receiver_state state;
    int port;               /* this node's own */
    int awaited_replies;    /* to the commands that upgrade the link */
    char problem[256];      /* why the last link ended */
    bool has_followed;      /* the data has come from a primary, and is not only what this node held as one */
    bool has_guessed_clock; /* from a file's age, so the next welcome may set it back */

    bool is_for_file;
    clock_bookmark bookmark; /* the latest in the file */

    struct {
        history_line line;
        uint64_t offset;
        clock_reading clock; /* the old data keeps its own clock for as long as it is served */
    } load;
    buffer group; /* the frames of a group that is not yet whole */

    reports reports;
    reads reads;
    bool owes_acknowledgement;
    uint64_t acknowledged_offset;
    bool has_warned_of_limit;
    int64_t heard_ms, acknowledged_ms, reports_forgotten_ms;
    int64_t down_since_ms; /* NEVER if the link has not been up yet */
} receiver;

receiver *receiver_create(feed *feed);
receiver *receiver_create_for_file(feed *feed);
void receiver_destroy(receiver *receiver);

/* `port` is the one that this node listens on. */
void receiver_connect(receiver *receiver, transport *transport, int port);
void receiver_disconnect(receiver *receiver, const char *reason);

/* Takes in frames for a slice of time. Not inside a group. */
void receiver_receive(receiver *receiver);

/* Returns when it next has something to do, on the local clock. */
int64_t receiver_send(receiver *receiver);
