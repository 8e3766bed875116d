#include "server/daemon/machine.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/containers/buffer.h"
#include "tests/unit/runner.h"

#define V2_MOUNT(top) "30 23 0:26 " top " /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_MOUNTS(top)                                                                                                 \
    "33 32 0:30 " top " /cg/cpu rw - cgroup cgroup rw,cpu\n"                                                           \
    "36 32 0:33 " top " /cg/memory rw - cgroup cgroup rw,memory\n"

static const struct tree {
    size_t limit_bytes;
    const char *groups, *mounts;
    const char *files[3][2];
    size_t cores; /* 0 for no quota */
} trees[] = {
    {SIZE_MAX, "", ""},
    {SIZE_MAX, "0::/a\n", V2_MOUNT("/"), {{"cg/a/memory.max", "max\n"}, {"cg/b/memory.max", "5\n"}}},
    {100, "0::/\n", V2_MOUNT("/"), {{"cg/memory.max", "100\n"}}},
    {200,
     "0::/a/b/c\n",
     V2_MOUNT("/"),
     {{"cg/a/memory.max", "200\n"}, {"cg/a/b/memory.max", "max\n"}, {"cg/a/b/c/memory.max", "900\n"}}},
    {300, "0::/a\\x2db c/d\n", V2_MOUNT("/a\\134x2db\\040c"), {{"cg/d/memory.max", "300\n"}}},
    {SIZE_MAX, "0::/ab\n", V2_MOUNT("/a"), {{"cg/memory.max", "5\n"}}},
    {400,
     "5:cpu:/x\n4:memory:/docker/id/unit\n0::/\n",
     V1_MOUNTS("/docker/id") V2_MOUNT("/"),
     {{"cg/memory/memory.limit_in_bytes", "900\n"}, {"cg/memory/unit/memory.limit_in_bytes", "400\n"}}},
    {500,
     "4:memory:/task/id\n",
     V1_MOUNTS("/task/id"),
     {{"cg/memory/memory.limit_in_bytes", "9223372036854771712\n"},
      {"cg/memory/memory.stat", "rss 7\nhierarchical_memory_limit 500\nhierarchical_memsw_limit 9\n"}}},
    {SIZE_MAX,
     "0::/a/b/c\n",
     V2_MOUNT("/"),
     {{"cg/a/cpu.max", "450000 100000\n"}, {"cg/a/b/cpu.max", "max 100000\n"}, {"cg/a/b/c/cpu.max", "90000 10000\n"}},
     4},
    {SIZE_MAX,
     "6:cpuset:/other\n5:cpu,cpuacct:/x\n",
     V1_MOUNTS("/"),
     {{"cg/cpu/x/cpu.cfs_quota_us", "300000\n"},
      {"cg/cpu/x/cpu.cfs_period_us", "50000\n"},
      {"cg/cpu/cpu.cfs_period_us", "900000\n"}},
     6},
    {SIZE_MAX,
     "5:cpu:/\n",
     V1_MOUNTS("/"),
     {{"cg/cpu/cpu.cfs_quota_us", "-1\n"}, {"cg/cpu/cpu.cfs_period_us", "50000\n"}}},
};

static void write_file(const char *root, const char *name, const char *text) {
    buffer path = {0};
    buffer_print(&path, "%s/%s", root, name);
    for (char *slash = path.data + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path.data, 0700);
    }
    FILE *file = fopen(path.data, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
    buffer_free(&path);
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

START_TEST(the_tightest_limit_around_the_process_counts) {
    const struct tree *tree = &trees[_i];
    char root[] = "/tmp/lapse-cgroups-XXXXXX";
    ck_assert(mkdtemp(root));
    write_file(root, "proc/self/cgroup", tree->groups);
    write_file(root, "proc/self/mountinfo", tree->mounts);
    for (size_t i = 0; i < COUNT_OF(tree->files) && tree->files[i][0]; i++)
        write_file(root, tree->files[i][0], tree->files[i][1]);
    size_t limit_bytes = machine_cgroup_limit_bytes(root), cores = machine_cgroup_cores(root);
    nftw(root, remove_file, 8, FTW_DEPTH | FTW_PHYS);
    ck_assert_uint_eq(limit_bytes, tree->limit_bytes);
    ck_assert_uint_eq(cores, tree->cores ? tree->cores : SIZE_MAX);
}
END_TEST

__attribute__((constructor)) static void add_suite_for_each_tree(void) {
    runner_add("node/machine", (const TTest *const[]){the_tightest_limit_around_the_process_counts, NULL}, 0,
               COUNT_OF(trees));
}
