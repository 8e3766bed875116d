/* A dataset that only counts records, and the report of `lapsed --check`. */
#include "server/persist/file_check.h"

#include <fcntl.h>
#include <limits.h>
#include <time.h>
#include <unistd.h>

static file_check *check_of(dataset *dataset) { return CONTAINER_OF(dataset, file_check, dataset); }

static dataset_size size(const dataset *dataset) {
    (void)dataset;
    return (dataset_size){.databases = INT_MAX};
}

static void set_journal(dataset *dataset, batch *records) { (void)dataset, (void)records; }

static void begin_load(dataset *dataset, size_t expected_bytes) {
    (void)expected_bytes;
    check_of(dataset)->is_in_snapshot = true;
}

static bool reserve(dataset *dataset, int database, size_t key_count) {
    (void)dataset, (void)database, (void)key_count;
    return false;
}

static void end_load(dataset *dataset, bool is_complete) {
    check_of(dataset)->is_in_snapshot = false;
    dataset->is_whole = is_complete;
}

static bool apply(dataset *dataset, batch_reader records) {
    file_check *check = check_of(dataset);
    for (record record; batch_next(&records, &record);)
        ++*(check->is_in_snapshot ? &check->snapshot_records : &check->log_records);
    return true;
}

static void commit(dataset *dataset) { (void)dataset; }

/* Only the operations that the loader calls. */
static const dataset_operations operations = {
    .size = size,
    .set_journal = set_journal,
    .begin_load = begin_load,
    .reserve = reserve,
    .end_load = end_load,
    .apply = apply,
    .commit = commit,
};

file_check *file_check_create(scanner scanner, const char *path, clock_source clock) {
    static const role reader = ROLE_REPLICA;
    static const logger silent;
    file_check *created = memory_allocate_zeroed(NULL, sizeof *created);
    created->dataset.operations = &operations;
    clock_start(&created->clock, clock);
    created->stream = repl_stream_create(
        (replication_host){&created->options, &created->dataset, &created->clock, &silent, .role = &reader},
        &(generator){0});
    repl_stream_demote(created->stream);
    created->loader = loader_create(created->stream, scanner, path);
    return created;
}

void file_check_destroy(file_check *check) {
    loader_destroy(check->loader);
    repl_stream_destroy(check->stream);
    memory_free(NULL, check, sizeof *check);
}

static void summarise(const file_check *check, buffer *text) {
    const loader *loader = check->loader;
    const saved_clock *last = &loader->receiver->saved_clock;
    char written[64];
    struct tm calendar;
    strftime(written, sizeof written, "%F %T UTC", gmtime_r(&(time_t){last->wall_us / 1000000}, &calendar));
    buffer_print(text, "%s can be loaded.\n", loader->path);
    buffer_print(text, "format:   version %" PRIu32 "\n", loader->scanner.version);
    buffer_print(text, "written:  %s, by a %s\n", written, last->is_primary ? "primary" : "replica");
    buffer_print(text, "history:  %s, up to offset %" PRIu64 "\n", check->stream->lineage.histories[0].id,
                 repl_stream_offset(check->stream));
    buffer_print(text, "snapshot: %" PRIu64 " records in %" PRIu64 " bytes\n", check->snapshot_records,
                 loader->snapshot_bytes);
    for (int i = 0; i < COUNTED_DATABASES; i++)
        if (loader->receiver->load.expected_keys[i])
            buffer_print(text, "          keys in database %d when it began: %zu\n", i,
                         loader->receiver->load.expected_keys[i]);
    buffer_print(text, "log:      %" PRIu64 " records in %" PRIu64 " bytes\n", check->log_records,
                 loader->kept.bytes - loader->snapshot_bytes);
    if (loader->kept.bytes < loader->scanner.file_bytes)
        buffer_print(text, "torn:     the last %" PRIu64 " bytes are an unfinished write, which a start drops\n",
                     loader->scanner.file_bytes - loader->kept.bytes);
}

bool file_check_run(const char *path, buffer *text) {
    scanner scanner;
    if (!loader_open(AT_FDCWD, path, path, NULL, &scanner, text)) return false;
    file_check *check = file_check_create(scanner, path, system_clock);
    bool is_sound = loader_step(check->loader, NEVER) == LOAD_DONE;
    if (is_sound)
        summarise(check, text);
    else
        buffer_append(text, buffer_slice(&check->loader->problem));
    file_check_destroy(check);
    close(scanner.descriptor);
    return is_sound;
}
