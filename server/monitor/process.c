#include "server/monitor/process.h"

#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

static void write_system(const void *module, buffer *text) {
    (void)module;
    struct utsname system;
    if (uname(&system) == 0) buffer_print(text, "%s %s %s", system.sysname, system.release, system.machine);
}

static int64_t read_process_id(const void *module) {
    (void)module;
    return getpid();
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
    {"CPU", "used_cpu_sys", METRIC_TEXT, .write = write_kernel_time, .help = "Seconds of CPU in the kernel."},
    {"CPU", "used_cpu_user", METRIC_TEXT, .write = write_user_time, .help = "Seconds of CPU in the daemon."},
    {0},
};
