/* Chooses the file to load at a start, loads it in slices, and reports the progress. */
#include "server/persist/recovery.h"

#include <fcntl.h>
#include <unistd.h>

#include "replication/feature_level.h"
#include "server/persist/newer_rdb.h"

enum { LOG_EVERY_MS = 2000 };

static cluster_clock *clock_of(const recovery *recovery) { return recovery->stream->host.clock; }

static const logger *logger_of(const recovery *recovery) { return recovery->stream->host.logger; }

static const char *source_path(const recovery *recovery) {
    if (recovery->source == FROM_REDIS_LOG) return redis_log_path(recovery->redis_log);
    if (recovery->source == FROM_RDB) return recovery->rdb_path;
    return recovery->paths[recovery->source == FROM_LOG ? LOG_FILE : SNAPSHOT_FILE];
}

static bool open_file(recovery *recovery, file_kind kind, scanner *opened) {
    const files *files = recovery->files;
    return loader_open(files->directory, files->of[kind].name, recovery->paths[kind], recovery->stream->host.meter,
                       opened, &recovery->problem);
}

static void close_loader(recovery *recovery) {
    if (!recovery->loader) return;
    close(recovery->loader->scanner.descriptor);
    loader_destroy(recovery->loader);
    recovery->loader = NULL;
}

static void close_all(recovery *recovery) {
    close_loader(recovery);
    if (recovery->snapshot_check) {
        close(recovery->snapshot_check->loader->scanner.descriptor);
        file_check_destroy(recovery->snapshot_check);
    }
    if (recovery->importer) import_close(recovery->importer);
    if (recovery->redis_log) redis_log_close(recovery->redis_log);
    recovery->redis_log = NULL;
    recovery->snapshot_check = NULL;
    recovery->importer = NULL;
}

void recovery_free(recovery *recovery) {
    close_all(recovery);
    buffer_free(&recovery->problem);
}

static load_state begin_loading(recovery *recovery, file_kind kind) {
    scanner scanner;
    close_loader(recovery);
    if (!open_file(recovery, kind, &scanner)) return LOAD_FAILED;
    recovery->source = kind == LOG_FILE ? FROM_LOG : FROM_SNAPSHOT;
    recovery->loader = loader_create(recovery->stream, scanner, recovery->paths[kind]);
    log_write(logger_of(recovery), LOG_NOTICE, "Loading %s, of %" PRIu64 " bytes", recovery->paths[kind],
              scanner.file_bytes);
    return LOAD_RUNS;
}

/* Redis loads its log if `appendonly` is yes, and otherwise its RDB file. A log that is the newer of the two means that
 * the option was lost on the way, as a container's flags may be. */
static load_state begin_with_redis_files(recovery *recovery, bool keeps_log) {
    const files *files = recovery->files;
    redis_log *log = recovery->redis_log;
    if (log && keeps_log) {
        recovery->source = FROM_REDIS_LOG;
        log_write(logger_of(recovery), LOG_NOTICE, "Importing %s", redis_log_path(log));
        if (!redis_log_is_newer(log, recovery->rdb_path))
            log_write(logger_of(recovery), LOG_WARNING,
                      "%s was written later, but the log counts, since appendonly is yes", recovery->rdb_path);
        return LOAD_RUNS;
    }
    if (log && redis_log_is_newer(log, recovery->rdb_path)) {
        buffer_print(&recovery->problem,
                     "%s is an append-only log of Redis's, and may hold newer data than %s. To import it, start with "
                     "'appendonly yes'. Otherwise move it away",
                     redis_log_path(log), recovery->rdb_path);
        return LOAD_FAILED;
    }
    if (log)
        log_write(logger_of(recovery), LOG_WARNING, "%s is not imported, since appendonly is no", redis_log_path(log));
    if (!files_exists(files, files->options->snapshot.text)) return LOAD_DONE;
    recovery->source = FROM_RDB;
    recovery->importer = import_open(recovery->store, recovery->rdb_path);
    log_write(logger_of(recovery), LOG_NOTICE, "Importing %s", recovery->rdb_path);
    return LOAD_RUNS;
}

static load_state begin(recovery *recovery, bool keeps_log) {
    files *files = recovery->files;
    bool exists[FILE_KIND_COUNT];
    for (file_kind kind = 0; kind < FILE_KIND_COUNT; kind++) {
        snprintf(recovery->paths[kind], sizeof recovery->paths[kind], "%s/%s", files->path, files->of[kind].name);
        exists[kind] = files_exists(files, files->of[kind].name);
        if (exists[kind] && !files_claim(files, kind, NULL, &recovery->problem)) return LOAD_FAILED;
    }
    snprintf(recovery->rdb_path, sizeof recovery->rdb_path, "%s/%s", files->path, files->options->snapshot.text);
    if (!exists[LOG_FILE])
        return exists[SNAPSHOT_FILE] ? begin_loading(recovery, SNAPSHOT_FILE)
                                     : begin_with_redis_files(recovery, keeps_log);
    if (exists[SNAPSHOT_FILE]) {
        scanner scanner;
        if (!open_file(recovery, SNAPSHOT_FILE, &scanner)) return LOAD_FAILED;
        recovery->snapshot_check =
            file_check_create(scanner, recovery->paths[SNAPSHOT_FILE], clock_of(recovery)->source);
    }
    return begin_loading(recovery, LOG_FILE);
}

void recovery_begin(recovery *recovery, files *files, repl_stream *stream, dispatcher *dispatcher, bool keeps_log) {
    const cluster_clock *clock = stream->host.clock;
    *recovery = (struct recovery){.files = files,
                                  .stream = stream,
                                  .store = dispatcher->store,
                                  .redis_log = redis_log_find(files, dispatcher, stream->host.logger),
                                  .started_ms = clock->local_ms,
                                  .started_unix_seconds = clock_wall_us(clock) / 1000000,
                                  .log_due_ms = clock->local_ms + LOG_EVERY_MS};
    recovery->state = begin(recovery, keeps_log);
}

static bool contains_end_of(const repl_stream *later, const repl_stream *earlier) {
    Wire__History position = lineage_describe(&earlier->lineage, 0, repl_stream_offset(earlier));
    return lineage_holds(&later->lineage, repl_stream_offset(later), &position);
}

static bool is_later(const saved_clock *one, const saved_clock *other) {
    if (one->boot_id && one->boot_id == other->boot_id) return one->boot_us > other->boot_us;
    return one->wall_us > other->wall_us;
}

/* Compares the snapshot with the log, which has been loaded. The times of writing decide only if neither file's history
 * contains the other's end. */
static bool is_snapshot_newer(const recovery *recovery) {
    const file_check *snapshot = recovery->snapshot_check;
    if (contains_end_of(recovery->stream, snapshot->stream)) return false;
    bool is_related = contains_end_of(snapshot->stream, recovery->stream);
    bool is_newer =
        is_related || is_later(&snapshot->loader->receiver->saved_clock, &recovery->loader->receiver->saved_clock);
    log_write(logger_of(recovery), is_related ? LOG_NOTICE : LOG_WARNING, "%s is used instead of %s: %s",
              recovery->paths[is_newer ? SNAPSHOT_FILE : LOG_FILE],
              recovery->paths[is_newer ? LOG_FILE : SNAPSHOT_FILE],
              is_related ? "it goes further" : "they hold different histories, and it was written later");
    return is_newer;
}

/* Truncates the unfinished write at the end of the log. If that fails nothing is lost: the log is then rewritten
 * instead of continued. */
static void cut_torn_end(recovery *recovery) {
    const loader *loader = recovery->loader;
    int file = openat(recovery->files->directory, recovery->files->of[LOG_FILE].name, O_WRONLY | O_CLOEXEC);
    bool is_cut = file >= 0 && recovery->files->of[LOG_FILE].lock >= 0 &&
                  ftruncate(file, (off_t)loader->kept.bytes) == 0 && fdatasync(file) == 0;
    log_write(logger_of(recovery), LOG_WARNING,
              "%s ends in a write that a crash has torn: %" PRIu64 " bytes from offset %" PRIu64 " %s", loader->path,
              loader->scanner.file_bytes - loader->kept.bytes, loader->kept.bytes,
              is_cut ? "are cut off" : "are skipped, and cannot be cut off");
    if (file >= 0) close(file);
    if (!is_cut) recovery->log_end = (file_position){0};
}

static load_state step_loader(recovery *recovery, loader *loader, int64_t until_us) {
    if (loader_step(loader, until_us) == LOAD_FAILED) buffer_append(&recovery->problem, buffer_slice(&loader->problem));
    return loader->state;
}

static load_state step_files(recovery *recovery, int64_t until_us) {
    loader *loader = recovery->loader;
    if (recovery->snapshot_check && recovery->snapshot_check->loader->state == LOAD_RUNS)
        return step_loader(recovery, recovery->snapshot_check->loader, until_us) == LOAD_FAILED ? LOAD_FAILED
                                                                                                : LOAD_RUNS;
    if (step_loader(recovery, loader, until_us) != LOAD_DONE) return loader->state;

    recovery->written = loader->receiver->saved_clock;
    if (recovery->source == FROM_SNAPSHOT) return LOAD_DONE;
    if (recovery->snapshot_check && is_snapshot_newer(recovery)) {
        recovery->stream->host.dataset->is_whole = false;
        return begin_loading(recovery, SNAPSHOT_FILE);
    }
    recovery->log_end = loader->kept;
    recovery->log_snapshot_bytes = loader->snapshot_bytes;
    return LOAD_DONE;
}

static load_state step_import(recovery *recovery, int64_t until_us) {
    import_state state = IMPORT_RUNNING;
    for (; state == IMPORT_RUNNING && clock_of(recovery)->local_us < until_us; clock_tick(clock_of(recovery)))
        state = import_step(recovery->importer);
    if (state == IMPORT_RUNNING) return LOAD_RUNS;
    if (state == IMPORT_FAILED) {
        buffer_print(&recovery->problem, "%s", import_problem(recovery->importer));
        return LOAD_FAILED;
    }
    import_progress progress = import_progress_of(recovery->importer);
    feature_level_raise_data(recovery->stream, progress.feature_level);
    log_write(logger_of(recovery), LOG_NOTICE, "The import skipped %" PRIu64 " expired and %" PRIu64 " empty keys",
              progress.dead_keys, progress.empty_keys);
    const char *modules = import_skipped_modules(recovery->importer);
    if (*modules) log_write(logger_of(recovery), LOG_WARNING, SKIPPED_MODULES_WARNING, modules);
    return LOAD_DONE;
}

static load_state step_redis_log(recovery *recovery, int64_t until_us) {
    import_state state = IMPORT_RUNNING;
    for (; state == IMPORT_RUNNING && clock_of(recovery)->local_us < until_us; clock_tick(clock_of(recovery)))
        state = redis_log_step(recovery->redis_log);
    if (state == IMPORT_RUNNING) return LOAD_RUNS;
    if (state == IMPORT_FAILED) {
        buffer_print(&recovery->problem, "%s", redis_log_problem(recovery->redis_log));
        return LOAD_FAILED;
    }
    feature_level_raise_data(recovery->stream, redis_log_progress(recovery->redis_log).feature_level);
    return LOAD_DONE;
}

static bool is_running(const void *module) {
    const recovery *recovery = module;
    return recovery->loader || recovery->importer || recovery->redis_log;
}

static import_progress progress_of(const recovery *recovery) {
    if (recovery->importer) return import_progress_of(recovery->importer);
    if (!recovery->loader) return redis_log_progress(recovery->redis_log);
    return (import_progress){recovery->loader->scanner.position.bytes, recovery->loader->scanner.file_bytes};
}

static int64_t read_total_bytes(const void *module) { return (int64_t)progress_of(module).total_bytes; }

static int64_t read_loaded_bytes(const void *module) { return (int64_t)progress_of(module).read_bytes; }

static double loaded_percent(const recovery *recovery) {
    return 100.0 * (double)read_loaded_bytes(recovery) / (double)MAX(1, read_total_bytes(recovery));
}

static int64_t elapsed_ms(const recovery *recovery) { return clock_of(recovery)->local_ms - recovery->started_ms; }

/* A log that is only a copy has a late time, but then so has Lapse's own file. */
static bool has_redis_run_since(recovery *recovery) {
    redis_log *log = recovery->redis_log;
    const char *own_path = source_path(recovery);
    if (!log || redis_log_modified_us(log) <= recovery->written.wall_us || !redis_log_is_newer(log, own_path))
        return newer_rdb_found(recovery->rdb_path, own_path, recovery->written.wall_us, &recovery->problem);
    buffer_print(&recovery->problem,
                 "Redis's append-only log %s is newer than Lapse's own %s. To import that log, move the files that end "
                 "in .lapse away. To keep Lapse's data, move that log away",
                 redis_log_path(log), own_path);
    return true;
}

/* Observers are muted, because subscribers may connect during the load and must not get old messages and events
 * again. */
load_state recovery_step(recovery *recovery, int64_t until_us) {
    list_node observers = journal_mute(&recovery->store->journal);
    recovery->state = recovery->loader     ? step_files(recovery, until_us)
                      : recovery->importer ? step_import(recovery, until_us)
                                           : step_redis_log(recovery, until_us);
    journal_unmute(&recovery->store->journal, observers);

    if (recovery->state == LOAD_DONE && recovery->loader && has_redis_run_since(recovery))
        recovery->state = LOAD_FAILED;
    if (recovery->state == LOAD_DONE) {
        /* Not before that check, since it changes the file's time. */
        if (recovery->loader && recovery->source == FROM_LOG &&
            recovery->loader->kept.bytes < recovery->loader->scanner.file_bytes)
            cut_torn_end(recovery);
        log_write(logger_of(recovery), LOG_NOTICE, "Loaded %zu keys from %s in %" PRId64 " ms",
                  store_total_key_count(recovery->store), source_path(recovery), elapsed_ms(recovery));
    } else if (recovery->state == LOAD_RUNS && clock_of(recovery)->local_ms >= recovery->log_due_ms) {
        recovery->log_due_ms = clock_of(recovery)->local_ms + LOG_EVERY_MS;
        log_write(logger_of(recovery), LOG_NOTICE, "Loaded %.0f%% of %s", loaded_percent(recovery),
                  source_path(recovery));
    }
    if (recovery->state != LOAD_RUNS) close_all(recovery);
    return recovery->state;
}

static int64_t read_start_time(const void *module) { return ((const recovery *)module)->started_unix_seconds; }

static void write_percent(const void *module, buffer *text) { buffer_print(text, "%.2f", loaded_percent(module)); }

static int64_t read_eta(const void *module) {
    double percent = loaded_percent(module);
    return percent > 0 ? (int64_t)((double)elapsed_ms(module) * (100 - percent) / percent / 1000) : 1;
}

#define WHILE_RUNNING(kind) kind, .applies = is_running

const metric recovery_metrics[] = {
    {"Persistence", "loading_start_time", WHILE_RUNNING(METRIC_GAUGE), .read = read_start_time, .series = NO_SERIES,
     .help = "While a file is loading: when that began, in Unix seconds."},
    {"Persistence", "loading_total_bytes", WHILE_RUNNING(METRIC_GAUGE), .read = read_total_bytes,
     .series = "loading_file_bytes", .help = "The size of the file that is loading."},
    {"Persistence", "loading_loaded_bytes", WHILE_RUNNING(METRIC_GAUGE), .read = read_loaded_bytes,
     .help = "How much of that file has been read."},
    {"Persistence", "loading_loaded_perc", WHILE_RUNNING(METRIC_TEXT), .write = write_percent,
     .help = "The same, as a percentage."},
    {"Persistence", "loading_eta_seconds", WHILE_RUNNING(METRIC_GAUGE), .read = read_eta,
     .help = "How long the rest of the load will take at this pace."},
    {0},
};
