/* A data file as the far end of a replication link. To its sender it is a transport. It gathers the frames, and hands
 * them to the disk in one job at a time: what comes during a job shares the next one, and that one's sync. */
#pragma once

#include "replication/sender.h"
#include "server/persist/disk.h"

/* Runs `work` on another thread, and then `done`, unless that is NULL, on the node's. Both may run before it returns.
 */
typedef void offload_function(void *context, void (*work)(void *), void (*done)(void *), void *argument);

typedef struct writer_host {
    repl_stream *stream;
    offload_function *offload;
    void *context;
} writer_host;

typedef struct writer {
    list_node node; /* for its owner */
    writer_host host;
    transport transport;
    sender *sender; /* NULL once no more will come */

    buffer gathered;
    segment_list shared;            /* the large values that are missing from those bytes, by where they belong */
    size_t unfinished_shared_bytes; /* of the value in the frame that is not yet whole */
    size_t extra_bytes;             /* that it may gather in this turn, beyond the usual amount */
    size_t whole_bytes;             /* of `gathered`, the ones in whole frames */
    uint64_t whole_offset;          /* which the stream reaches with them */

    bool is_busy; /* `file` and `job` are another thread's */
    disk_file file;
    struct {
        buffer frames;
        segment_list shared;
        unsigned steps;
        uint64_t offset;
    } job;

    /* As of the last job that has succeeded. */
    uint64_t file_bytes, synced_offset;
    bool is_synced;
} writer;

/* A draft starts with a snapshot. */
writer *writer_create_draft(writer_host host, const files *files, file_kind kind);

/* For a log that holds the node's data as it is now, and ends at this position. */
writer *writer_continue_log(writer_host host, const files *files, file_position end);

/* It must not be busy. */
void writer_destroy(writer *writer);

/* Takes what the sender has, as far as there is room. Returns when it next has something to do. */
int64_t writer_gather(writer *writer);

void writer_stop_gathering(writer *writer);

/* Drops what it has gathered. */
void writer_discard(writer *writer);

/* Starts a job with the whole frames so far, and these DISK_ steps. It must not be busy. */
void writer_submit(writer *writer, unsigned steps);

/* Whether it has gathered enough for a block of the usual size. */
bool writer_has_full_block(const writer *writer);

static inline bool writer_has_failed(const writer *writer) { return !writer->is_busy && writer->file.failed_to; }

/* Whether all of the stream so far has been gathered, and no snapshot is left to be cut. */
bool writer_has_caught_up(const writer *writer);
