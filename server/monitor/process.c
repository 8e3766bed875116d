#include "server/monitor/process.h"

#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <uv.h>

static void write_system(const void *module, buffer *text) {
    (void)module;
    struct utsname system;
    if (uname(&system) == 0) buffer_print(text, "%s %s %s", system.sysname, system.release, system.machine);
}

static int64_t read_process_id(const void *module) {
    (void)module;
    return getpid();
}

static int64_t read_buffers(const void *module) {
    const memory_account *account = module;
    return (int64_t)(account->clients.bytes + account->links.bytes + account->scripts.bytes);
}

static int64_t read_used(const void *module) {
    return (int64_t)((const memory_account *)module)->data.bytes + read_buffers(module);
}

static int64_t read_resident(const void *module) {
    (void)module;
    size_t bytes = 0;
    uv_resident_set_memory(&bytes);
    return (int64_t)bytes;
}

static void write_used_for_people(const void *module, buffer *text) {
    double amount = (double)read_used(module);
    const char *unit = "BKMGT";
    for (; amount >= 1024 && unit[1]; unit++) amount /= 1024;
    buffer_print(text, "%.2f%c", amount, *unit);
}

static void write_fragmentation(const void *module, buffer *text) {
    buffer_print(text, "%.2f", (double)read_resident(module) / (double)read_used(module));
}

static void write_cpu_time(buffer *text, bool in_kernel) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    struct timeval time = in_kernel ? usage.ru_stime : usage.ru_utime;
    buffer_print(text, "%ld.%06ld", (long)time.tv_sec, (long)time.tv_usec);
}

static void write_kernel_time(const void *module, buffer *text) {
    (void)module;
    write_cpu_time(text, true);
}

static void write_user_time(const void *module, buffer *text) {
    (void)module;
    write_cpu_time(text, false);
}

const metric process_metrics[] = {
    {"Server", "os", METRIC_TEXT, .write = write_system, .help = "The kernel and the processor."},
    {"Server", "process_id", METRIC_GAUGE, .read = read_process_id, .help = "The daemon's process id."},
    {"Memory", "used_memory", METRIC_GAUGE, .read = read_used,
     .help = "Bytes allocated for data, buffers and scripts."},
    {"Memory", "used_memory_human", METRIC_TEXT, .write = write_used_for_people, .help = "The same, with a unit."},
    {"Memory", "mem_not_counted_for_evict", METRIC_GAUGE, .read = read_buffers,
     .help = "The part of it that `maxmemory` does not bound: buffers and scripts."},
    {"Memory", "used_memory_rss", METRIC_GAUGE, .read = read_resident, .help = "Bytes that the process has resident."},
    {"Memory", "mem_fragmentation_ratio", METRIC_TEXT, .write = write_fragmentation,
     .help = "Resident over used memory."},
    {"CPU", "used_cpu_sys", METRIC_TEXT, .write = write_kernel_time, .help = "Seconds of CPU in the kernel."},
    {"CPU", "used_cpu_user", METRIC_TEXT, .write = write_user_time, .help = "Seconds of CPU in the daemon."},
    {0},
};
