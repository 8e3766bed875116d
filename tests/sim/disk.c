#include "tests/sim/disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "tests/unit/runner.h"

const char *disk_create(disk *disk) {
    snprintf(disk->path, sizeof disk->path, "%s/lapse-sim-XXXXXX", access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
    EXPECT(mkdtemp(disk->path));
    return disk->path;
}

void disk_destroy(disk *disk) {
    if (!*disk->path) return;
    disk_lose(disk, ALL_FILES);
    EXPECT(rmdir(disk->path) == 0);
}

static const char *next_file(DIR *directory, disk_files wanted) {
    EXPECT(directory);
    for (const struct dirent *each; (each = readdir(directory));)
        if (each->d_name[0] != '.' && wanted & (strstr(each->d_name, ".state") ? STATE_FILES : DATA_FILES))
            return each->d_name;
    return NULL;
}

void disk_lose(const disk *disk, disk_files lost) {
    DIR *directory = opendir(disk->path);
    for (const char *name; (name = next_file(directory, lost));) unlinkat(dirfd(directory), name, 0);
    closedir(directory);
}

void disk_copy(const disk *to, const disk *from, disk_files copied) {
    disk_lose(to, copied);
    DIR *directory = opendir(from->path);
    int target = open(to->path, O_DIRECTORY | O_CLOEXEC);
    for (const char *name; (name = next_file(directory, copied));) {
        int in = openat(dirfd(directory), name, O_RDONLY | O_CLOEXEC);
        int out = openat(target, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        EXPECT(sendfile(out, in, NULL, GIB) >= 0);
        close(in);
        close(out);
    }
    close(target);
    closedir(directory);
}

void disk_end_job(disk *disk, bool writes) {
    state_file *file = disk->job.file;
    if (!file) return;
    disk->job.file = NULL;
    if (writes && !disk->is_failing)
        disk->job.work(file);
    else
        buffer_print(&file->problem, "the disk has failed");
    disk->job.done(file);
}
