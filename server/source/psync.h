/* The opening of a link in Redis's replication protocol: what a replica sends, and the lines that come before the data.
 *
 * The source answers each request with a line. If it makes a full sync, a line with the size of the
 * RDB data follows; or for a diskless sync, one with a random mark that is sent again behind the data. */
#pragma once

#include "replication/history.h"
#include "replication/link.h"
#include "replication/settings.h"

enum { SYNC_MARK_BYTES = 40 };

/* A place in a source's stream. */
typedef struct source_position {
    char id[HISTORY_ID_BYTES + 1]; /* the replication id; "" for no place */
    uint64_t offset;
} source_position;

typedef enum psync_result {
    PSYNC_WAITING,
    PSYNC_RESUMES,   /* commands follow */
    PSYNC_FULL_SYNC, /* RDB data follows */
    PSYNC_FAILED,
} psync_result;

typedef struct psync {
    source_position position; /* that was asked for, and then the one that the commands will start at */
    bool awaits_auth;
    int awaited_replies; /* to REPLCONF */
    bool may_fork;       /* the source has begun a full sync, or has been asked for one and has yet to answer */
    bool is_full_sync, is_lapse;

    bool is_diskless;
    uint64_t bytes_left;                               /* of the data, unless it is diskless */
    char mark[SYNC_MARK_BYTES], tail[SYNC_MARK_BYTES]; /* and if it is, the latest bytes */

    char problem[192];
} psync;

/* Queues the requests. `port` is the one that this node listens on. */
void psync_begin(psync *psync, frame_link *link, const replication_options *options, int port, source_position from);

psync_result psync_take_replies(psync *psync, frame_link *link);

/* In a full sync: takes what has come of the data off the link. The mark is left in it, at its end. */
slice psync_take_data(psync *psync, frame_link *link, bool *is_last);
