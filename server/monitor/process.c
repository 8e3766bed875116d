/* The metrics that come from the operating system. */
#include "server/monitor/process.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

void process_names_read(process_names *names) {
    *names = (process_names){0};
    struct utsname system;
    if (uname(&system) == 0)
        snprintf(names->system, sizeof names->system, "%s %s %s", system.sysname, system.release, system.machine);
    if (readlink("/proc/self/exe", names->executable, sizeof names->executable - 1) < 0) names->executable[0] = '\0';
}

static void write_system(const void *module, buffer *text) {
    buffer_append(text, slice_of(((const process_names *)module)->system));
}

static void write_executable(const void *module, buffer *text) {
    buffer_append(text, slice_of(((const process_names *)module)->executable));
}

static int64_t read_process_id(const void *module) {
    (void)module;
    return getpid();
}

static int64_t cpu_time_us(bool in_kernel) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    struct timeval time = in_kernel ? usage.ru_stime : usage.ru_utime;
    return time.tv_sec * 1000000 + time.tv_usec;
}

static int64_t read_kernel_time(const void *module) {
    (void)module;
    return cpu_time_us(true);
}

static int64_t read_user_time(const void *module) {
    (void)module;
    return cpu_time_us(false);
}

const metric process_metrics[] = {
    {"Server", "os", METRIC_TEXT, .write = write_system, .help = "The kernel and the processor."},
    {"Server", "process_id", METRIC_GAUGE, .read = read_process_id, .series = NO_SERIES,
     .help = "The daemon's process id."},
    {"Server", "executable", METRIC_TEXT, .write = write_executable, .help = "The path of the program."},
    {"CPU", "used_cpu_sys", METRIC_SECONDS, .read = read_kernel_time, .series = "cpu_system_seconds_total",
     .help = "Seconds of CPU in the kernel."},
    {"CPU", "used_cpu_user", METRIC_SECONDS, .read = read_user_time, .series = "cpu_user_seconds_total",
     .help = "Seconds of CPU in the daemon."},
    {0},
};
