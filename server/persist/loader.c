/* Reads the frames of a data file, and applies them as a replica would. */
#include "server/persist/loader.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "replication/downstream.h"

/* The fewest bytes that a key takes in a file. This bounds the key counts that a file may state, so a false count
 * cannot reserve much more memory than the file's size. */
enum { SMALLEST_KEY_BYTES = 5 };

loader *loader_create(repl_stream *stream, scanner scanner, const char *path) {
    loader *created = memory_allocate(NULL, sizeof *created);
    *created = (loader){.path = path, .scanner = scanner, .receiver = receiver_create(stream, FROM_FILE)};
    created->receiver->most_keys = scanner.file_bytes / SMALLEST_KEY_BYTES;
    return created;
}

void loader_destroy(loader *loader) {
    receiver_destroy(loader->receiver);
    scanner_free(&loader->scanner);
    buffer_free(&loader->problem);
    memory_free(NULL, loader, sizeof *loader);
}

static dataset *dataset_of(const loader *loader) { return loader->receiver->stream->host.dataset; }

static void fail(loader *loader, const char *problem, const char *advice) {
    loader->state = LOAD_FAILED;
    buffer_print(&loader->problem, "cannot load %s, at offset %" PRIu64 ": %s. %s", loader->path, loader->block_start,
                 problem, advice);
}

static void fail_as_damaged(loader *loader, const char *problem) {
    fail(loader, problem, "Restore the file from a backup, or move it away to start without it");
    if (loader->kept.bytes)
        buffer_print(&loader->problem,
                     ". To keep what comes before the damage, copy it and run: truncate -s %" PRIu64 " %s",
                     loader->kept.bytes, loader->path);
}

static void fail_as_too_new(loader *loader, const char *problem) {
    fail(loader, problem, "A newer Lapse wrote it: run that release, or move the file away to start without it");
}

static void take_block(loader *loader) {
    scanner *scanner = &loader->scanner;
    if (loader->keeps_block) loader->kept = scanner->position;
    if (!loader->snapshot_bytes) loader->snapshot_bytes = loader->kept.bytes;
    loader->keeps_block = false;

    uint64_t start = scanner->position.bytes;
    scan_result result = scanner_next(scanner, &loader->frames);
    loader->block_start = result == SCANNED_BLOCK ? MAX(start, FILE_HEADER_BYTES) : scanner->position.bytes;
    switch (result) {
    case SCANNED_BLOCK: break;
    case SCANNED_ALL:
        if (loader->kept.bytes)
            loader->state = LOAD_DONE;
        else
            fail_as_damaged(loader, "it ends before its snapshot is whole");
        break;
    case SCAN_DAMAGED: fail_as_damaged(loader, scanner->problem); break;
    case SCAN_TOO_NEW: fail_as_too_new(loader, scanner->problem); break;
    case SCAN_UNREADABLE: fail(loader, scanner->problem, "Check the disk, and start again"); break;
    }
}

static bool needs_more_databases(const loader *loader, const Wire__Down *message) {
    if (message->message_case != WIRE__DOWN__MESSAGE_RECORDS && message->message_case != WIRE__DOWN__MESSAGE_CHUNK)
        return false;
    const Wire__Batch *batch = message->message_case == WIRE__DOWN__MESSAGE_CHUNK ? message->chunk : message->records;
    int databases = dataset_of(loader)->operations->size(dataset_of(loader)).databases;
    return batch_check(batch, databases) && !batch_check(batch, INT_MAX);
}

static void take_message(loader *loader, const Wire__Down *message, slice frame) {
    receiver *receiver = loader->receiver;
    const char *problem = downstream_message(receiver, message, frame);
    if (!problem) {
        loader->keeps_block |= receiver->state == FOLLOWING && !receiver->group.bytes;
    } else if (problem == TOO_NEW) {
        fail_as_too_new(loader, problem);
    } else if (needs_more_databases(loader, message)) {
        fail(loader, problem, "Set 'databases' as high as it was when the file was written");
    } else {
        fail_as_damaged(loader, problem);
    }
}

static void take_frame(loader *loader) {
    size_t length = frame_bytes(loader->frames);
    slice frame = slice_first(loader->frames, length);
    Wire__Down *message = frame.length == length ? frame_unpack(&wire__down__descriptor, frame) : NULL;
    loader->frames = slice_after(loader->frames, frame.length);
    if (message)
        take_message(loader, message, frame);
    else
        fail_as_damaged(loader, "a frame is malformed");
    frame_release(message);
}

/* The backlog keeps the end of a log, for the replicas that were a little behind. */
load_state loader_step(loader *loader, int64_t until_us) {
    repl_stream *stream = loader->receiver->stream;
    for (; loader->state == LOAD_RUNS && stream->host.clock->local_us < until_us; clock_tick(stream->host.clock)) {
        if (downstream_size_tables(loader->receiver)) continue;
        if (loader->frames.length)
            take_frame(loader);
        else
            take_block(loader);
        uint64_t kept_bytes = MIN((size_t)stream->host.options->backlog_bytes, stream->lag_limit_bytes);
        backlog_forget_before(&stream->backlog,
                              repl_stream_offset(stream) - MIN(repl_stream_offset(stream), kept_bytes));
    }
    return loader->state;
}

/* O_NONBLOCK, because opening a pipe would wait for its writer. */
bool loader_open(int directory, const char *name, const char *path, meter *meter, scanner *opened, buffer *problem) {
    struct stat status;
    int descriptor = openat(directory, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool is_open = descriptor >= 0 && fstat(descriptor, &status) == 0;
    if (is_open && S_ISREG(status.st_mode)) {
        *opened = scanner_of_file(descriptor, (uint64_t)status.st_size, meter);
        return true;
    }
    buffer_print(problem, "cannot open %s: %s", path, is_open ? "it is not a regular file" : strerror(errno));
    if (descriptor >= 0) close(descriptor);
    return false;
}
