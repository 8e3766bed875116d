/* Writes the replication stream to a data file. A sender treats the writer as the transport to a replica. The writer
 * gathers the frames, and hands them to a disk thread one job at a time: all frames that come during a job share the
 * next job, and its sync. */
#pragma once

#include "replication/sender.h"
#include "server/persist/disk.h"

/* Runs `work` on another thread, and then `done`, unless that is NULL, on the node's. Both may run before it returns.
 */
typedef void offload_function(void *context, void (*work)(void *), void (*done)(void *), void *argument);

/* An offload_function for a node that has no other thread. */
static inline void offload_at_once(void *context, void (*work)(void *), void (*done)(void *), void *argument) {
    (void)context;
    work(argument);
    if (done) done(argument);
}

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
    segment_list shared;            /* large values, by reference, each with its position in `gathered` */
    size_t unfinished_shared_bytes; /* of the value in the frame that is not yet whole */
    size_t extra_bytes;             /* how much more than a usual block may be gathered in this turn */
    size_t whole_bytes;             /* how much of `gathered` is whole frames */
    uint64_t whole_offset;          /* the stream's offset at the end of those frames */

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

/* A writer for a new temporary file, which starts with a snapshot. */
writer *writer_create_temp(writer_host host, const files *files, file_kind kind);

/* A writer that appends to the existing log, which must hold the node's current data and end at `end`. */
writer *writer_continue_log(writer_host host, const files *files, file_position end);

/* No job may be running. */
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

/* Whether the snapshot, if any, and all of the stream so far have been gathered. */
bool writer_has_caught_up(const writer *writer);
