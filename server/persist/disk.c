/* The blocking system calls that create, append to, sync and rename a data file. */
#include "server/persist/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

static bool fail(disk_file *file, const char *action) {
    file->failed_to = action;
    file->error = errno;
    return false;
}

static bool write_parts(disk_file *file, struct iovec *parts, int count, uint64_t offset) {
    while (count) {
        ssize_t written = pwritev(file->descriptor, parts, count, (off_t)offset);
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) return fail(file, "write");
        offset += (size_t)written;
        for (; count && (size_t)written >= parts->iov_len; count--) written -= (ssize_t)parts++->iov_len;
        if (count) *parts = (struct iovec){(char *)parts->iov_base + written, parts->iov_len - (size_t)written};
    }
    return true;
}

/* A temporary file left by a crash is removed, not reused: it may have other permissions, or be a link. */
static bool create_temp_file(disk_file *file) {
    const char *name = file->files->of[file->kind].temp_name;
    unlinkat(file->files->directory, name, 0);
    file->descriptor = openat(file->files->directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file->descriptor < 0) return fail(file, "create");
    buffer header = {0};
    file->position = format_append_header(&header);
    bool is_written = write_parts(file, &(struct iovec){header.data, header.length}, 1, 0);
    buffer_free(&header);
    return is_written;
}

static bool open_file(disk_file *file) {
    if (file->descriptor >= 0) return true;
    if (file->is_temp) return create_temp_file(file);
    file->descriptor = openat(file->files->directory, file->files->of[file->kind].name, O_WRONLY | O_CLOEXEC);
    return file->descriptor >= 0 || fail(file, "open");
}

static bool append(disk_file *file, const segment *parts, size_t count) {
    if (!count) return true;
    char head[BLOCK_HEAD_BYTES], tail[BLOCK_TAIL_BYTES];
    file_position start = file->position, end = start;
    format_wrap_block(&end, parts, count, head, tail);
    buffer vectors = {0};
    *BUFFER_PUSH(&vectors, struct iovec) = (struct iovec){head, sizeof head};
    for (size_t i = 0; i < count; i++)
        *BUFFER_PUSH(&vectors, struct iovec) = (struct iovec){(char *)parts[i].bytes.data, parts[i].bytes.length};
    *BUFFER_PUSH(&vectors, struct iovec) = (struct iovec){tail, sizeof tail};
    bool is_written = write_parts(file, BUFFER_ITEMS(&vectors, struct iovec), (int)count + 2, start.bytes);
    buffer_free(&vectors);
    if (!is_written) return false;
    file->position = end;
    /* Starts writeback of a temporary file's blocks now, so that the final sync has little left to do. */
    if (file->is_temp)
        sync_file_range(file->descriptor, (off_t)start.bytes, (off_t)(end.bytes - start.bytes), SYNC_FILE_RANGE_WRITE);
    return true;
}

static bool sync_file(disk_file *file) { return fdatasync(file->descriptor) == 0 || fail(file, "sync"); }

static bool sync_directory(disk_file *file) {
    return fsync(file->files->directory) == 0 || fail(file, "sync the directory of");
}

static bool rename_into_place(disk_file *file) {
    const data_file *names = &file->files->of[file->kind];
    int directory = file->files->directory;
    if (renameat(directory, names->temp_name, directory, names->name) != 0) return fail(file, "replace");
    file->is_temp = false;
    return sync_directory(file);
}

static bool remove_log(disk_file *file) {
    if (unlinkat(file->files->directory, file->files->of[LOG_FILE].name, 0) == 0) return sync_directory(file);
    return errno == ENOENT || fail(file, "remove the log that is older than");
}

static void close_file(disk_file *file) {
    if (file->descriptor < 0) return;
    if (file->is_temp) unlinkat(file->files->directory, file->files->of[file->kind].temp_name, 0);
    close(file->descriptor);
    file->descriptor = -1;
}

void disk_run(disk_file *file, const segment *parts, size_t count, unsigned steps) {
    bool only_closes = steps == DISK_CLOSE && !count;
    bool goes_on = !only_closes && open_file(file) && append(file, parts, count);
    if (goes_on && steps & DISK_SYNC) goes_on = sync_file(file);
    if (goes_on && steps & DISK_RENAME) goes_on = rename_into_place(file);
    if (goes_on && steps & DISK_REMOVE_LOG) goes_on = remove_log(file);
    if (!goes_on || steps & DISK_CLOSE) close_file(file);
}

void disk_describe_failure(const disk_file *file, buffer *problem) {
    buffer_print(problem, "cannot %s %s/%s: %s", file->failed_to, file->files->path, file->files->of[file->kind].name,
                 strerror(file->error));
}
