#include "server/node/server_info.h"

#include "server/dispatch/version.h"
#include "server/node/node.h"

static void write_run_id(const void *module, buffer *text) { buffer_print(text, "%s", ((const node *)module)->run_id); }

static int64_t read_port(const void *module) { return settings_port(((const node *)module)->settings, false); }

static int64_t read_time(const void *module) { return moment_unix_us(((const node *)module)->store->now); }

static int64_t read_uptime(const void *module) {
    const node *node = module;
    return (node->clock.local_ms - node->started_ms) / 1000;
}

static int64_t read_uptime_days(const void *module) { return read_uptime(module) / 86400; }

static int64_t read_hz(const void *module) { return ((const node *)module)->settings->node.hz; }

static void write_config_file(const void *module, buffer *text) {
    buffer_print(text, "%s", config_file_path(((const node *)module)->settings->config));
}

static void write_zone(const void *module, buffer *text) {
    buffer_print(text, "%s", ((const node *)module)->settings->clients.zone);
}

static int64_t read_rate(const void *module) { return ((const node *)module)->background.commands.per_second; }

static void write_kilobytes(const rate *bytes, buffer *text) {
    buffer_print(text, "%.2f", (double)bytes->per_second / KIB);
}

static void write_input_rate(const void *module, buffer *text) {
    write_kilobytes(&((const node *)module)->background.input_bytes, text);
}

static void write_output_rate(const void *module, buffer *text) {
    write_kilobytes(&((const node *)module)->background.output_bytes, text);
}

const metric server_metrics[] = {
    {"Server", "redis_version", METRIC_CONSTANT, .constant = REDIS_VERSION, .help = "The Redis that Lapse behaves as."},
    {"Server", "lapse_version", METRIC_CONSTANT, .constant = LAPSE_VERSION,
     .series = "build_info{version=\"" LAPSE_VERSION "\"}", .help = "Lapse's own version."},
    {"Server", "redis_mode", METRIC_CONSTANT, .constant = "standalone", .help = "Always `standalone`."},
    {"Server", "arch_bits", METRIC_CONSTANT, .constant = "64", .help = "Always 64."},
    {"Server", "run_id", METRIC_TEXT, .write = write_run_id, .help = "New at each start."},
    {"Server", "tcp_port", METRIC_GAUGE, .read = read_port, .series = NO_SERIES,
     .help = "The option `port`, or `tls-port` if that is 0."},
    {"Server", "server_time_usec", METRIC_GAUGE, .read = read_time, .series = NO_SERIES,
     .help = "Unix time, by the primary's clock."},
    {"Server", "uptime_in_seconds", METRIC_GAUGE, .read = read_uptime, .series = "uptime_seconds",
     .help = "The time since the start."},
    {"Server", "uptime_in_days", METRIC_GAUGE, .read = read_uptime_days, .series = NO_SERIES,
     .help = "The same, in whole days."},
    {"Server", "hz", METRIC_GAUGE, .read = read_hz, .series = NO_SERIES, .help = "The option `hz`."},
    {"Server", "configured_hz", METRIC_GAUGE, .read = read_hz, .series = NO_SERIES, .help = "The same."},
    {"Server", "config_file", METRIC_TEXT, .write = write_config_file,
     .help = "The configuration file, if there is one."},
    {"Server", "availability_zone", METRIC_TEXT, .write = write_zone, .help = "The option `availability-zone`."},
    {"Stats", "instantaneous_ops_per_sec", METRIC_GAUGE, .read = read_rate, .series = NO_SERIES,
     .help = "Commands in the last whole second."},
    {"Stats", "instantaneous_input_kbps", METRIC_TEXT, .write = write_input_rate,
     .help = "Kilobytes read from clients in that second."},
    {"Stats", "instantaneous_output_kbps", METRIC_TEXT, .write = write_output_rate,
     .help = "Kilobytes written to clients in that second."},
    {"Cluster", "cluster_enabled", METRIC_CONSTANT, .constant = "0", .help = "Always 0."},
    {0},
};
