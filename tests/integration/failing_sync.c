/* For LD_PRELOAD: syncing a file fails while `file-syncs-fail` exists, and a directory while `directory-syncs-fail`
 * does. */
#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int sync_or_fail(long call, int descriptor) {
    struct stat status;
    if (fstat(descriptor, &status) != 0) return -1;
    if (access(S_ISDIR(status.st_mode) ? "directory-syncs-fail" : "file-syncs-fail", F_OK) != 0)
        return (int)syscall(call, descriptor);
    errno = EIO;
    return -1;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved
int fsync(int descriptor) { return sync_or_fail(SYS_fsync, descriptor); }
int fdatasync(int descriptor) { return sync_or_fail(SYS_fdatasync, descriptor); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
