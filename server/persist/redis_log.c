#include "server/persist/redis_log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/persist/manifest.h"
#include "server/rdb/replayer.h"

enum { READ_BYTES = 128 * KIB, MAGIC_BYTES = 5 };

#define REPAIR "Repair it with redis-check-aof --fix, or move it away to import the RDB file instead"

struct redis_log {
    const files *files;
    dispatcher *dispatcher;
    const logger *logger;
    import_state state;
    buffer problem;

    buffer path, directory; /* absolute; the second holds the files */
    buffer names;           /* of file_name */
    size_t next_name;
    int64_t modified_us;
    uint64_t total_bytes, earlier_bytes; /* of all files, and of those that are done */
    unsigned feature_level;

    /* The file that is being read. */
    int file; /* or -1 */
    buffer file_path;
    importer *importer; /* while its RDB data lasts */
    replayer *replayer;
    uint64_t offset; /* of the first byte that has not been applied */
    buffer input;
    size_t taken_bytes; /* of the input, which then goes on at `offset` */
};

static void stop(redis_log *log, const char *path, const char *format, ...) PRINTF_LIKE(3);
static void stop(redis_log *log, const char *path, const char *format, ...) {
    if (log->state == IMPORT_FAILED) return;
    buffer_print(&log->problem, "Cannot import %s", path);
    if (log->file >= 0) buffer_print(&log->problem, ", at offset %" PRIu64, log->offset);
    buffer_print(&log->problem, ": ");
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(&log->problem, format, arguments);
    va_end(arguments);
    log->state = IMPORT_FAILED;
}

/* Returns -1, having stopped the import, for anything but a regular file. */
static int open_regular(redis_log *log, const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would wait for its writer */
    struct stat status;
    bool is_open = file >= 0 && fstat(file, &status) == 0;
    if (is_open && S_ISREG(status.st_mode)) return file;
    stop(log, path, "%s. Make it readable, or move the log away to import the RDB file instead",
         is_open ? "it is not a regular file" : strerror(errno));
    if (file >= 0) close(file);
    return -1;
}

static void read_manifest(redis_log *log) {
    const char *path = buffer_text(&log->path);
    int file = open_regular(log, path);
    if (file < 0) return;
    buffer text = {0}, fault = {0};
    ssize_t count = read(file, buffer_reserve(&text, MANIFEST_LIMIT_BYTES + 1), MANIFEST_LIMIT_BYTES + 1);
    if (count < 0 || count > (ssize_t)MANIFEST_LIMIT_BYTES)
        stop(log, path, "%s", count < 0 ? strerror(errno) : "it is over 1 MiB");
    else if (!manifest_parse((slice){text.data, (size_t)count}, &log->names, &fault))
        stop(log, path, "%s. Restore the manifest, or move the log away to import the RDB file instead",
             buffer_text(&fault));
    close(file);
    buffer_free(&text);
    buffer_free(&fault);
}

static const char *locate(redis_log *log, size_t index) {
    buffer_clear(&log->file_path);
    buffer_print(&log->file_path, "%s/%s", buffer_text(&log->directory),
                 BUFFER_ITEMS(&log->names, file_name)[index].text);
    return buffer_text(&log->file_path);
}

static bool is_absent(const char *path) { return access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR); }

static void use_single_file(redis_log *log) {
    const file_name *name = &log->files->options->log;
    buffer_clear(&log->directory);
    buffer_clear(&log->names);
    buffer_clear(&log->path);
    buffer_print(&log->directory, "%s", log->files->path);
    *BUFFER_PUSH(&log->names, file_name) = *name;
    buffer_print(&log->path, "%s", locate(log, 0));
}

/* Redis 7 adopts the file of a Redis 6 by writing a manifest, and then moving the file. It may have stopped between. */
static bool is_half_adopted(redis_log *log) {
    const char *name = log->files->options->log.text;
    return BUFFER_COUNT(&log->names, file_name) == 1 && strcmp(BUFFER_ITEMS(&log->names, file_name)->text, name) == 0 &&
           is_absent(locate(log, 0)) && files_exists(log->files, name);
}

static int64_t modified_us(const struct stat *status) {
    return status->st_mtim.tv_sec * 1000000 + status->st_mtim.tv_nsec / 1000;
}

/* Returns the file's size. */
static uint64_t note_time(redis_log *log, const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) return 0;
    log->modified_us = MAX(log->modified_us, modified_us(&status));
    return (uint64_t)status.st_size;
}

/* A directory without its manifest counts as a log that cannot be read: it may hold the newest data. */
redis_log *redis_log_find(const files *files, dispatcher *dispatcher, const logger *logger) {
    const file_options *options = files->options;
    bool has_single_file = files_exists(files, options->log.text);
    if (!has_single_file && !files_exists(files, options->redis_log_directory.text)) return NULL;

    redis_log *log = memory_allocate(NULL, sizeof *log);
    *log = (redis_log){files, dispatcher, logger, .file = -1, .input.meter = &dispatcher->store->host.account->links};
    buffer_print(&log->directory, "%s/%s", files->path, options->redis_log_directory.text);
    buffer_print(&log->path, "%s/%s.manifest", buffer_text(&log->directory), options->log.text);
    bool has_manifest = !has_single_file || !is_absent(buffer_text(&log->path));
    if (has_manifest) read_manifest(log);
    if (!has_manifest || is_half_adopted(log)) use_single_file(log);
    if (log->state == IMPORT_FAILED) note_time(log, buffer_text(&log->directory));
    for (size_t i = 0; i < BUFFER_COUNT(&log->names, file_name); i++)
        log->total_bytes += note_time(log, locate(log, i));
    return log;
}

static void close_file(redis_log *log) {
    if (log->importer) import_close(log->importer);
    if (log->replayer) replayer_destroy(log->replayer);
    if (log->file >= 0) close(log->file);
    buffer_free(&log->input);
    log->earlier_bytes += log->offset;
    log->importer = NULL;
    log->replayer = NULL;
    log->file = -1;
    log->offset = log->taken_bytes = 0;
}

void redis_log_close(redis_log *log) {
    close_file(log);
    buffer *owned[] = {&log->problem, &log->path, &log->directory, &log->names, &log->file_path};
    for (size_t i = 0; i < COUNT_OF(owned); i++) buffer_free(owned[i]);
    memory_free(NULL, log, sizeof *log);
}

/* Each file starts in database 0, as a new replayer does. */
static void open_next_file(redis_log *log) {
    const char *path = locate(log, log->next_name++);
    if ((log->file = open_regular(log, path)) < 0) return;
    log->replayer = replayer_create(log->dispatcher, log->input.meter);
    bool has_manifest = strcmp(path, buffer_text(&log->path)) != 0;
    if (!has_manifest) replayer_expect_redis_6(log->replayer);
    char start[MAGIC_BYTES] = "";
    if (pread(log->file, start, sizeof start, 0) != sizeof start) return;
    if (memcmp(start, "REDIS", sizeof start) != 0 && memcmp(start, "VALKE", sizeof start) != 0) return;
    log->importer = import_open(log->dispatcher->store, path);
    import_keep_dead_keys(log->importer);
    import_allow_more(log->importer);
}

static void import_some(redis_log *log) {
    import_state state = import_step(log->importer);
    import_progress progress = import_progress_of(log->importer);
    log->offset = progress.read_bytes;
    if (state == IMPORT_FAILED) {
        buffer_print(&log->problem, "%s", import_problem(log->importer));
        log->state = IMPORT_FAILED;
    } else if (state == IMPORT_DONE) {
        log->feature_level = MAX(log->feature_level, progress.feature_level);
        if (progress.is_of_redis_6) replayer_expect_redis_6(log->replayer);
        const char *modules = import_skipped_modules(log->importer);
        if (*modules) log_write(log->logger, LOG_WARNING, SKIPPED_MODULES_WARNING, modules);
        import_close(log->importer);
        log->importer = NULL;
    }
}

static void end_file(redis_log *log, slice rest) {
    const char *path = buffer_text(&log->file_path);
    bool is_last = log->next_name == BUFFER_COUNT(&log->names, file_name);
    if (rest.length && rest.data[0] != '*' && rest.data[0] != '#')
        stop(log, path, "what follows is no command. " REPAIR);
    else if (rest.length && !is_last)
        stop(log, path, "it ends in the middle of a command or transaction, and is not the last file. Copy it again");
    else if (rest.length && !log->files->options->imports_torn_log)
        stop(log, path, "it ends in the middle of a command or transaction, and aof-load-truncated is no. " REPAIR);
    else if (rest.length)
        log_write(log->logger, LOG_WARNING,
                  "%s ends in the middle of a command or transaction: %zu bytes from offset %" PRIu64 " are left out",
                  path, rest.length, log->offset);
    if (log->state == IMPORT_FAILED) return;
    close_file(log);
    if (is_last) log->state = IMPORT_DONE;
}

static void read_more(redis_log *log) {
    buffer *input = &log->input;
    if (log->taken_bytes) buffer_remove_first(input, log->taken_bytes);
    log->taken_bytes = 0;
    ssize_t count =
        pread(log->file, buffer_reserve(input, READ_BYTES), READ_BYTES, (off_t)(log->offset + input->length));
    if (count < 0)
        stop(log, buffer_text(&log->file_path), "%s", strerror(errno));
    else if (count == 0)
        end_file(log, buffer_slice(input));
    else
        input->length += (size_t)count;
}

static void replay_some(redis_log *log) {
    slice rest = slice_after(buffer_slice(&log->input), log->taken_bytes);
    replay_status status = replayer_step(log->replayer, &rest);
    size_t applied_bytes = log->input.length - log->taken_bytes - rest.length;
    log->taken_bytes += applied_bytes;
    log->offset += applied_bytes;
    if (status == REPLAY_FAILED)
        stop(log, buffer_text(&log->file_path),
             "%s. If the log is sound, remove the cause in Redis, run BGREWRITEAOF there, and import it again",
             replayer_problem(log->replayer));
    else if (status == REPLAY_NEEDS_BYTES)
        read_more(log);
}

import_state redis_log_step(redis_log *log) {
    if (log->state != IMPORT_RUNNING) return log->state;
    if (log->file < 0)
        open_next_file(log);
    else if (log->importer)
        import_some(log);
    else
        replay_some(log);
    return log->state;
}

const char *redis_log_path(redis_log *log) { return buffer_text(&log->path); }

int64_t redis_log_modified_us(const redis_log *log) { return log->modified_us; }

bool redis_log_is_newer(const redis_log *log, const char *other_path) {
    struct stat other;
    return stat(other_path, &other) != 0 || log->modified_us > modified_us(&other);
}

import_progress redis_log_progress(const redis_log *log) {
    return (import_progress){log->earlier_bytes + log->offset, log->total_bytes, .feature_level = log->feature_level};
}

const char *redis_log_problem(redis_log *log) { return buffer_text(&log->problem); }
