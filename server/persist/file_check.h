/* Checks a data file by reading it as a start would. Records are counted and not applied, so the check needs no memory
 * for the data, but cannot tell whether a record is consistent with those before it. */
#pragma once

#include "server/persist/loader.h"

typedef struct file_check {
    loader *loader;      /* advance it with loader_step */
    repl_stream *stream; /* ends up with the file's lineage and offset */
    uint64_t snapshot_records, log_records;

    dataset dataset;
    bool is_in_snapshot;
    cluster_clock clock;
    replication_options options;
} file_check;

file_check *file_check_create(scanner scanner, const char *path, clock_source clock);
void file_check_destroy(file_check *check);

/* Runs `lapsed --check`. Appends a summary to `text` if the file passes, and the problem if not. */
bool file_check_run(const char *path, buffer *text);
