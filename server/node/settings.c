#include "server/node/settings.h"

#include "common/number.h"

static const char *parse_mode(void *value, slice text) {
    int64_t mode = 0;
    for (size_t i = 0; i < text.length && mode <= 0777; i++)
        mode = text.data[i] >= '0' && text.data[i] <= '7' ? mode * 8 + (text.data[i] - '0') : INT64_MAX;
    if (!text.length || mode > 0777) return "it must be an octal number up to 777";
    *(int64_t *)value = mode;
    return NULL;
}

static void format_mode(const void *value, buffer *text) { buffer_print(text, "%" PRIo64, *(const int64_t *)value); }

/* Earlier releases ignored the option, so a number out of range is brought into it, and does not stop the start. */
static const char *parse_threads(void *value, slice text) {
    enum { MOST_THREADS = 128 };
    int64_t count = 0;
    bool is_auto = slice_is(text, "auto");
    if (!is_auto && !parse_integer(text, &count)) return "it must be a number of threads, or auto";
    *(int64_t *)value = is_auto ? 0 : MIN(MAX(count, 1), MOST_THREADS);
    return NULL;
}

static void format_threads(const void *value, buffer *text) {
    if (*(const int64_t *)value)
        buffer_print(text, "%" PRId64, *(const int64_t *)value);
    else
        buffer_print(text, "auto");
}

static const char *const log_level_names[] = {
    [LOG_DEBUG] = "debug",     [LOG_VERBOSE] = "verbose", [LOG_NOTICE] = "notice",
    [LOG_WARNING] = "warning", [LOG_NOTHING] = "nothing", NULL,
};

static const char *const supervisor_names[] = {
    [SUPERVISOR_NONE] = "no",
    [SUPERVISOR_SYSTEMD] = "systemd",
    [SUPERVISOR_UPSTART] = "upstart",
    [SUPERVISOR_AUTO] = "auto",
    NULL,
};

#define AT(field) offsetof(process_options, field)

static const option process_option_table[] = {
    {"port", OPTION_INTEGER, AT(port), "6379", 0, 65535, .help = "The TCP port. 0 is none."},
    {"bind", OPTION_TEXT, AT(bind), "* -::*", .flags = OPTION_MANY_WORDS,
     .help = "The addresses to listen on. One that starts with a dash is skipped if the machine lacks it."},
    {"bind-source-addr", OPTION_TEXT, AT(source_address), "",
     .help = "The IP address that a replica connects from, if the machine has it."},
    {"socket-mark-id", OPTION_INTEGER, AT(socket_mark), "0", 0, UINT32_MAX, .flags = OPTION_AT_START_ONLY,
     .help = "A mark on the listening sockets, for routing and firewall rules. It needs CAP_NET_ADMIN. 0 is none."},
    {"unixsocket", OPTION_TEXT, AT(socket_path), "", .flags = OPTION_AT_START_ONLY,
     .help = "A Unix socket to listen on."},
    {"unixsocketperm", OPTION_CUSTOM, AT(socket_mode), "0", .flags = OPTION_AT_START_ONLY, .parse = parse_mode,
     .format = format_mode, .help = "Its permissions, in octal. 0 leaves them to the umask."},
    {"unixsocketgroup", OPTION_TEXT, AT(socket_group), "", .flags = OPTION_AT_START_ONLY,
     .help = "The name of its group, if not that of the process."},
    {"tcp-backlog", OPTION_INTEGER, AT(tcp_backlog), "511", 0, INT32_MAX, .flags = OPTION_AT_START_ONLY,
     .help = "How many connections may wait to be accepted."},
    {"tcp-keepalive", OPTION_INTEGER, AT(keepalive_seconds), "300", 0, 32767, .flags = OPTION_IS_CLAMPED,
     .help = "The seconds of silence after which TCP probes a new connection's peer. 0 is never."},
    {"io-threads", OPTION_CUSTOM, AT(io_threads), "auto", .flags = OPTION_AT_START_ONLY, .parse = parse_threads,
     .format = format_threads,
     .help = "How many threads serve connections, with the one that runs commands: up to 128. With auto, it is 1 below "
             "four usable cores, and else one less than the cores, up to 8."},
    {"io-threads-always-active", OPTION_BOOLEAN, AT(keeps_threads_active), "no",
     .help =
         "Whether the I/O threads also serve a light load, which takes each request longer. It is meant for tests."},
    {"http-port", OPTION_INTEGER, AT(http_port), "0", 0, 65535,
     .help = "The port for metrics and health checks over HTTP, which asks for no password. 0 is none."},
    {"https-port", OPTION_INTEGER, AT(https_port), "0", 0, 65535,
     .help = "The same over TLS, with the certificate and settings of tls-port. 0 is none."},
    {"http-bind", OPTION_TEXT, AT(http_bind), "127.0.0.1 -::1", .flags = OPTION_MANY_WORDS,
     .help = "The addresses that both are opened on, written as for bind."},
    {"dir", OPTION_TEXT, AT(directory), "./", .flags = OPTION_AT_START_ONLY | OPTION_IS_ENTERED,
     .help = "The working directory."},
    {"logfile", OPTION_TEXT, AT(log_path), "", .flags = OPTION_AT_START_ONLY,
     .help = "The file that the log is appended to, instead of standard output."},
    {"loglevel", OPTION_CHOICE, AT(log_level), "notice", .choices = log_level_names,
     .help = "The least that is logged."},
    {"syslog-enabled", OPTION_BOOLEAN, AT(uses_syslog), "no", .flags = OPTION_AT_START_ONLY,
     .help = "Whether the log also goes to syslog."},
    {"syslog-ident", OPTION_TEXT, AT(syslog_name), "redis", .flags = OPTION_AT_START_ONLY,
     .help = "The program's name in syslog."},
    {"syslog-facility", OPTION_CHOICE, AT(syslog_facility), "local0", .choices = syslog_facility_names,
     .flags = OPTION_AT_START_ONLY, .help = "The facility in syslog."},
    {"daemonize", OPTION_BOOLEAN, AT(daemonizes), "no", .flags = OPTION_AT_START_ONLY,
     .help = "Go into the background once the data is loaded, unless supervised."},
    {"pidfile", OPTION_TEXT, AT(pid_path), "", .flags = OPTION_AT_START_ONLY,
     .help = "A file that holds the process id while it runs. In the background, none means /var/run/redis.pid."},
    {"supervised", OPTION_CHOICE, AT(supervisor), "no", .choices = supervisor_names, .flags = OPTION_AT_START_ONLY,
     .help = "The supervisor to tell when the node is ready. With auto, the environment says which."},
    {0},
};

#undef AT
#define AT(field) offsetof(node_options, field)

static const option node_option_table[] = {
    {"hz", OPTION_INTEGER, AT(hz), "10", 1, 500, .flags = OPTION_IS_CLAMPED,
     .help = "How many times a second the periodic tasks run: sampled expiry, idle clients, table upkeep, statistics."},
    {0},
};

settings *settings_create(void) {
    settings *created = memory_allocate_zeroed(NULL, sizeof *created);
    created->config = config_create();
    config_register(created->config, process_option_table, &created->process);
    config_register(created->config, tls_option_table, &created->tls);
    config_register(created->config, client_option_table, &created->clients);
    config_register(created->config, store_option_table, &created->store);
    config_register(created->config, ttl_rule_option_table, &created->ttl_rules);
    config_register(created->config, defrag_option_table, &created->defrag);
    config_register(created->config, node_option_table, &created->node);
    config_register(created->config, failover_option_table, &created->failover);
    config_register(created->config, sentinel_option_table, &created->sentinel);
    config_register(created->config, replication_option_table, &created->replication);
    config_register(created->config, file_option_table, &created->files);
    config_register(created->config, persist_option_table, &created->persist);
    config_register(created->config, script_option_table, &created->script);
    config_register(created->config, monitor_option_table, &created->monitor);
    return created;
}

void settings_destroy(settings *settings) {
    config_destroy(settings->config);
    memory_free(NULL, settings, sizeof *settings);
}
