/* How much memory and how many cores the process may use, and which boot this is.
 *
 * libuv's uv_get_constrained_memory will not do: 1.44 knows no cgroup v2, and none looks at the enclosing groups. */
#pragma once

#include "common/basics.h"

/* The tightest limit on the process's cgroup and those around it, in v2 or v1. It is SIZE_MAX if there is none, and 0
 * if the process is out of descriptors and cannot tell. /proc and the mounts are looked for under `root`. */
size_t machine_cgroup_limit_bytes(const char *root);

/* The cgroup limit, or the machine's memory if that is less. Any thread may call it. */
size_t machine_memory_bytes(void);

/* The whole cores that the CPU quota allows, found as the memory limit is. */
size_t machine_cgroup_cores(const char *root);

/* Those, or the cores that the process may run on if they are fewer. It may be 0. */
size_t machine_cores(void);

size_t machine_resident_bytes(void);

/* Changes when the machine boots. It is 0 if the kernel does not say. */
uint64_t machine_boot_id(void);
