/* Writes a temporary file, syncs it, and renames it over the old one. */
#include "server/config/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The contents are `first`, and then what `next` returns, if it is not NULL. */
typedef struct file_source {
    slice first;
    slice (*next)(void *context);
    void *context;
} file_source;

static bool fail(buffer *problem, const char *action, const char *path) {
    buffer_print(problem, "cannot %s '%s': %s", action, path, strerror(errno));
    return false;
}

static bool fill(int file, const char *path, const file_source *source, bool is_private, buffer *problem) {
    struct stat old;
    if (!is_private && stat(path, &old) == 0 &&
        (fchown(file, old.st_uid, old.st_gid) != 0 || fchmod(file, old.st_mode & 07777) != 0))
        return fail(problem, "keep the owner and mode of", path);
    slice contents = source->first;
    while (contents.length || (source->next && (contents = source->next(source->context)).length)) {
        ssize_t count = write(file, contents.data, contents.length);
        if (count < 0) return fail(problem, "write the new", path);
        contents = slice_after(contents, (size_t)count);
    }
    if (source->next && !contents.data) return false;
    return fsync(file) == 0 || fail(problem, "write the new", path);
}

/* Makes the rename outlast a power cut. A directory that may not be read, or that its file system cannot sync, gets no
 * more than the rename. */
static bool sync_directory(const char *path, buffer *problem) {
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) return errno == EACCES || fail(problem, "sync the directory", path);
    bool is_synced = fsync(directory) == 0 || errno == EINVAL || fail(problem, "sync the directory", path);
    close(directory);
    return is_synced;
}

static bool replace_through(char *temporary, const char *path, const file_source *source, bool is_private,
                            buffer *problem) {
    int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0) return fail(problem, "create a file beside", path);
    bool is_replaced = fill(file, path, source, is_private, problem) &&
                       (rename(temporary, path) == 0 || fail(problem, "replace", path));
    close(file);
    if (!is_replaced) unlink(temporary);
    return is_replaced && sync_directory(dirname(temporary), problem);
}

static bool replace(const char *path, const file_source *source, bool is_private, buffer *problem) {
    struct stat link;
    char *target = lstat(path, &link) == 0 ? realpath(path, NULL) : strdup(path);
    if (!target) return fail(problem, "follow", path);
    buffer temporary = {0};
    buffer_print(&temporary, "%s.XXXXXX", target);
    bool is_replaced = replace_through((char *)buffer_text(&temporary), target, source, is_private, problem);
    buffer_free(&temporary);
    free(target);
    return is_replaced;
}

bool replace_file(const char *path, slice contents, buffer *problem) {
    return replace(path, &(file_source){contents}, false, problem);
}

bool replace_private_file(const char *path, slice contents, buffer *problem) {
    return replace(path, &(file_source){contents}, true, problem);
}

bool replace_file_in_parts(const char *path, slice (*next)(void *context), void *context, buffer *problem) {
    return replace(path, &(file_source){.next = next, .context = context}, false, problem);
}
