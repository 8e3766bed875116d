/* Reads the limits on memory and CPU from the cgroup files, and the boot id from /proc. */
#include "server/daemon/machine.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>
#include <xxhash.h>

typedef struct cgroup_search {
    const char *root;
    const char *controller; /* its name in v1, between commas */
    void (*read_group)(struct cgroup_search *search, const char *directory, bool is_v2);
    char v1_group[PATH_MAX], v2_group[PATH_MAX]; /* the process's, or "" */
    size_t limit;                                /* in bytes or cores */
    long quota_us;                               /* of the v1 group that is being read */
} cgroup_search;

typedef void line_reader(cgroup_search *search, const char *line);

static void read_lines(cgroup_search *search, const char *directory, const char *name, line_reader *read) {
    char path[3 * PATH_MAX], *line = NULL;
    snprintf(path, sizeof path, "%s%s/%s", search->root, directory, name);
    FILE *file = fopen(path, "re");
    if (!file) {
        if (errno == EMFILE || errno == ENFILE) search->limit = 0;
        return;
    }
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) read(search, line);
    free(line);
    fclose(file);
}

/* Whether a list with commas, such as "cpu,memory", has the controller. */
static bool lists_controller(const cgroup_search *search, const char *controllers) {
    char padded[260];
    snprintf(padded, sizeof padded, ",%s,", controllers);
    return strstr(padded, search->controller);
}

static void note_group(cgroup_search *search, const char *line) {
    char controllers[256];
    if (sscanf(line, "0::%4095[^\n]", search->v2_group) == 1) return;
    if (sscanf(line, "%*[0-9]:%255[^:]", controllers) == 1 && lists_controller(search, controllers))
        sscanf(line, "%*[0-9]:%*[^:]:%4095[^\n]", search->v1_group);
}

/* "max" is no number, and so no limit. */
static void note_limit(cgroup_search *search, const char *line) {
    size_t bytes = strtoull(line, NULL, 10);
    if (bytes) search->limit = MIN(search->limit, bytes);
}

/* In v1 this covers the groups around a container, which it cannot see. */
static void note_inherited_limit(cgroup_search *search, const char *line) {
    static const char name[] = "hierarchical_memory_limit ";
    if (strncmp(line, name, strlen(name)) == 0) note_limit(search, line + strlen(name));
}

static void read_memory_limit(cgroup_search *search, const char *directory, bool is_v2) {
    read_lines(search, directory, is_v2 ? "memory.max" : "memory.limit_in_bytes", note_limit);
    if (!is_v2) read_lines(search, directory, "memory.stat", note_inherited_limit);
}

/* No quota is "max" in v2 and -1 in v1. */
static void note_quota(cgroup_search *search, const char *line) { search->quota_us = strtol(line, NULL, 10); }

/* A part of a core does not count: a thread that needed it would have all the threads throttled. */
static void note_period(cgroup_search *search, const char *line) {
    long period_us = strtol(line, NULL, 10);
    if (search->quota_us > 0 && period_us > 0)
        search->limit = MIN(search->limit, (size_t)(search->quota_us / period_us));
}

static void note_quota_and_period(cgroup_search *search, const char *line) {
    note_quota(search, line);
    note_period(search, line + strcspn(line, " "));
}

static void read_cpu_limit(cgroup_search *search, const char *directory, bool is_v2) {
    search->quota_us = 0;
    read_lines(search, directory, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", is_v2 ? note_quota_and_period : note_quota);
    if (!is_v2) read_lines(search, directory, "cpu.cfs_period_us", note_period);
}

/* mountinfo has a backslash and three octal digits for a space or a backslash, as in systemd's "a\x2db.scope". */
static void unescape(char *path) {
    for (char *at = path; (at = strchr(at, '\\')) && strlen(at) >= 4; at++) {
        *at = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
}

/* Reads the limits under one line of mountinfo. A mount shows the cgroup tree from the group `top` down, so this visits
 * each group from the process's own up to `top`. */
static void note_mount(cgroup_search *search, const char *line) {
    char top[PATH_MAX], directory[2 * PATH_MAX], type[16], options[256];
    const char *tail = strstr(line, " - ");
    if (!tail || sscanf(tail, " - %15s %*s %255s", type, options) != 2) return;
    bool is_v2 = strcmp(type, "cgroup2") == 0, is_v1 = strcmp(type, "cgroup") == 0 && lists_controller(search, options);
    if (!(is_v1 || is_v2) || sscanf(line, "%*s %*s %*s %4095s %4095s", top, directory) != 2) return;
    unescape(top);
    unescape(directory);

    const char *group = is_v2 ? search->v2_group : search->v1_group;
    size_t top_length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(group, top, top_length) != 0 || (group[top_length] && group[top_length] != '/')) return;
    char *below = directory + strlen(directory);
    snprintf(below, PATH_MAX + 1, "%s/", group + top_length);
    for (char *slash; (slash = strrchr(below, '/'));) {
        *slash = '\0';
        search->read_group(search, directory, is_v2);
    }
}

static size_t find_limit(cgroup_search *search) {
    search->limit = SIZE_MAX;
    read_lines(search, "/proc/self", "cgroup", note_group);
    read_lines(search, "/proc/self", "mountinfo", note_mount);
    return search->limit;
}

size_t machine_cgroup_limit_bytes(const char *root) {
    return find_limit(&(cgroup_search){root, ",memory,", read_memory_limit});
}

size_t machine_cgroup_cores(const char *root) { return find_limit(&(cgroup_search){root, ",cpu,", read_cpu_limit}); }

/* The mask is too small, and the call fails, on a machine with over 1,024 cores. */
size_t machine_cores(void) {
    cpu_set_t mask;
    long cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
    size_t quota_cores = machine_cgroup_cores("");
    return MIN((size_t)MAX(cores, 1), quota_cores);
}

size_t machine_memory_bytes(void) {
    size_t total_bytes = uv_get_total_memory(), limit_bytes = machine_cgroup_limit_bytes("");
    return MIN(total_bytes, limit_bytes);
}

size_t machine_resident_bytes(void) {
    size_t bytes = 0;
    uv_resident_set_memory(&bytes);
    return bytes;
}

uint64_t machine_boot_id(void) {
    char text[64];
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file) return 0;
    size_t length = fread(text, 1, sizeof text, file);
    fclose(file);
    return length ? XXH3_64bits(text, length) : 0;
}
