/* Reads a data file as a start would, but only counts its records, so it needs no memory for the data. For the same
 * reason it cannot tell whether a record fits the data before it. */
#pragma once

#include "server/persist/loader.h"

typedef struct file_check {
    loader *loader;      /* step it as any other */
    repl_stream *stream; /* ends up with the file's line and offset */
    uint64_t snapshot_records, log_records;

    dataset dataset;
    bool is_in_snapshot;
    cluster_clock clock;
    replication_options options;
} file_check;

file_check *file_check_create(scanner scanner, const char *path, clock_source clock);
void file_check_destroy(file_check *check);

/* `lapsed --check`. What is left in `text` is the summary if the file passes, and else the problem. */
bool file_check_run(const char *path, buffer *text);
