#include "tests/fuzz/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"

static char path[PATH_MAX];
static int start_directory = -1;

static void empty(void) {
    DIR *directory = opendir(path);
    EXPECT(directory);
    for (const struct dirent *each; (each = readdir(directory));) unlinkat(dirfd(directory), each->d_name, 0);
    closedir(directory);
}

static void remove_directory(void) { rmdir(path); }

static void create_directory(void) {
    const char *parent = getenv("TMPDIR");
    buffer pattern = {0};
    buffer_print(&pattern, "%s/lapse-fuzz-XXXXXX", parent ? parent : "/tmp");
    EXPECT(mkdtemp((char *)buffer_text(&pattern)) && realpath(pattern.data, path));
    buffer_free(&pattern);
    atexit(remove_directory);
}

void scratch_enter(void) {
    if (!*path) create_directory();
    start_directory = open(".", O_PATH | O_CLOEXEC);
    EXPECT(start_directory >= 0 && chdir(path) == 0);
}

void scratch_leave(void) {
    empty();
    EXPECT(fchdir(start_directory) == 0);
    close(start_directory);
    start_directory = -1;
}

const char *scratch_path(void) { return start_directory >= 0 ? path : NULL; }

void scratch_write(const char *name, slice contents) {
    FILE *file = fopen(name, "w");
    EXPECT(file && fwrite(contents.data, 1, contents.length, file) == contents.length && fclose(file) == 0);
}
