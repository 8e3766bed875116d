/* Every option's value, module by module. It has to be filled in before a node can be made from it. */
#pragma once

#include "common/net/endpoint.h"
#include "common/net/tls_context.h"
#include "replication/failover/failover.h"
#include "server/clients/settings.h"
#include "server/config/config.h"
#include "server/monitor/settings.h"
#include "server/node/switch_request.h"
#include "server/persist/files.h"
#include "server/persist/settings.h"
#include "server/script/engine.h"
#include "server/store/defrag.h"

typedef enum supervisor { SUPERVISOR_NONE, SUPERVISOR_SYSTEMD, SUPERVISOR_UPSTART, SUPERVISOR_AUTO } supervisor;

/* For the loop: where it listens, and what the process does. A simulated node has no use for any but the port. */
#define HTTPS_PORT_PROBLEM "https-port needs tls-port, whose certificate and settings it uses"

typedef struct process_options {
    int64_t port, tcp_backlog, keepalive_seconds, socket_mode, socket_mark, http_port, https_port;
    buffer bind, http_bind, source_address, socket_path, socket_group;
    buffer directory, log_path, pid_path;
    log_level log_level;
    bool uses_syslog;
    buffer syslog_name;
    int syslog_facility;
    int64_t io_threads; /* 0 for auto */
    bool keeps_threads_active;
    bool daemonizes;
    supervisor supervisor;
} process_options;

typedef struct node_options {
    int64_t hz;
} node_options;

typedef struct settings {
    config *config;
    process_options process;
    tls_options tls;
    node_options node;
    client_options clients;
    store_options store;
    ttl_rule_options ttl_rules;
    defrag_options defrag;
    script_options script;
    monitor_options monitor;
    failover_options failover;
    sentinel_options sentinel;
    replication_options replication;
    persist_options persist;
    file_options files;
} settings;

/* With every option at its default. */
settings *settings_create(void);
void settings_destroy(settings *settings);

/* The port to name to those who want TLS, or do not: the other one, if the node has only that. */
static inline int settings_port(const settings *settings, bool wants_tls) {
    return (int)((wants_tls && settings->tls.port) || !settings->process.port ? settings->tls.port
                                                                              : settings->process.port);
}
