/* The options that name the data files, and the locks that keep two nodes from sharing one. */
#include "server/persist/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Leaves room for suffixes such as `.lapse.lock`. */
enum { NAME_LIMIT_BYTES = 240 };

static const char *parse_name(void *value, slice text) {
    if (!text.length || text.length > NAME_LIMIT_BYTES) return "it must be a name of 1 to 240 bytes";
    if (memchr(text.data, '/', text.length) || memchr(text.data, '\0', text.length))
        return "it must be a name and not a path: 'dir' says where it is";
    *slice_copy(((file_name *)value)->text, text) = '\0';
    return NULL;
}

static void format_name(const void *value, buffer *text) { buffer_print(text, "%s", ((const file_name *)value)->text); }

#define NAME(field, initial)                                                                                           \
    OPTION_CUSTOM, offsetof(file_options, field), initial, .flags = OPTION_AT_START_ONLY, .parse = parse_name,         \
                                                           .format = format_name

const option file_option_table[] = {
    {"dbfilename", NAME(snapshot, "dump.rdb"),
     .help = "The RDB file in `dir` that a first start imports. The snapshot has this name with `.lapse` added."},
    {"appendfilename", NAME(log, "appendonly.aof"),
     .help =
         "The append-only log of Redis's that a first start imports. Lapse's own has this name with `.lapse` added."},
    {"appenddirname", NAME(redis_log_directory, "appendonlydir"),
     .help = "Where in `dir` Redis kept its append-only log. A first start imports it."},
    {"aof-load-truncated", OPTION_BOOLEAN, offsetof(file_options, imports_torn_log), "yes",
     .help = "Whether a log of Redis's is imported although it ends in the middle of a command or transaction."},
    {0},
};

static void name_file(data_file *file, const file_name *prefix) {
    snprintf(file->name, sizeof file->name, "%.*s.lapse", NAME_LIMIT_BYTES, prefix->text);
    snprintf(file->temp_name, sizeof file->temp_name, "%.*s.lapse.new", NAME_LIMIT_BYTES, prefix->text);
    snprintf(file->lock_name, sizeof file->lock_name, "%.*s.lapse.lock", NAME_LIMIT_BYTES, prefix->text);
    file->lock = -1;
}

bool file_options_check(const file_options *options, buffer *problem) {
    if (strcmp(options->snapshot.text, options->log.text) != 0) return true;
    buffer_print(problem, "dbfilename and appendfilename must differ");
    return false;
}

bool files_open(files *files, const file_options *options, const char *directory, buffer *problem) {
    if (!file_options_check(options, problem)) return false;
    files->options = options;
    files->creates_no_lock = false;
    files->directory = realpath(directory, files->path) ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (files->directory < 0) {
        buffer_print(problem, "cannot open dir %s: %s", directory, strerror(errno));
        return false;
    }
    name_file(&files->of[SNAPSHOT_FILE], &options->snapshot);
    name_file(&files->of[LOG_FILE], &options->log);
    return true;
}

void files_close(files *files) {
    for (file_kind kind = 0; kind < FILE_KIND_COUNT; kind++)
        if (files->of[kind].lock >= 0) close(files->of[kind].lock);
    close(files->directory);
}

/* Each save replaces the data file, so the lock is on a separate file. That file is never removed, or two nodes could
 * each lock a different one. */
bool files_lock(files *files, file_kind kind, buffer *problem) {
    data_file *file = &files->of[kind];
    if (file->lock >= 0) return true;
    int flags = O_RDWR | O_NOFOLLOW | O_CLOEXEC | (files->creates_no_lock ? 0 : O_CREAT);
    int lock = openat(files->directory, file->lock_name, flags, 0600);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0) {
        file->lock = lock;
        return true;
    }
    int error = errno;
    if (lock >= 0) close(lock);
    if (error == EWOULDBLOCK)
        buffer_print(problem, "another node uses %s/%s. Give each node its own dir or %s", files->path, file->name,
                     kind == LOG_FILE ? "appendfilename" : "dbfilename");
    else
        buffer_print(problem, "cannot lock %s/%s: %s", files->path, file->lock_name, strerror(error));
    errno = error;
    return false;
}

bool files_claim(files *files, file_kind kind, const logger *logger, buffer *problem) {
    if (files_lock(files, kind, problem)) return true;
    if (errno == EWOULDBLOCK) return false;
    if (logger) log_write(logger, LOG_WARNING, "No %s can be written: %s", file_title(kind), buffer_text(problem));
    buffer_free(problem);
    return true;
}

bool files_exists(const files *files, const char *name) {
    struct stat status;
    return fstatat(files->directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
}
