/* A whole Lapse node, without sockets, threads or a clock of its own. The daemon's loop drives one; a simulation
 * drives several. The driver lets transports deliver their bytes, calls node_turn, and waits as long as that says. */
#pragma once

#include "replication/read_index.h"
#include "server/commands/families.h"
#include "server/forward/forwarding.h"
#include "server/monitor/info.h"
#include "server/monitor/lag_page.h"
#include "server/monitor/memory.h"
#include "server/monitor/process.h"
#include "server/monitor/profiler.h"
#include "server/node/allowance.h"
#include "server/node/availability.h"
#include "server/node/background.h"
#include "server/node/lapse_command.h"
#include "server/node/role_commands.h"
#include "server/node/settings.h"
#include "server/node/shutdown.h"
#include "server/node/startup.h"
#include "server/node/wait.h"
#include "server/persist/state_file.h"
#include "server/rdb/export/sync_command.h"
#include "server/rdb/migration.h"
#include "server/script/engine.h"
#include "server/store/store_dataset.h"

typedef struct node_host {
    clock_source clock;
    hash_secret secret, data_secret; /* as in store_host */
    uint64_t seed;
    size_t machine_bytes;           /* the memory that the process may use, at first */
    size_t (*resident_bytes)(void); /* and what it does use; it may be NULL */
    const logger *logger;
    const char *directory; /* of the data files; NULL for a node that has none */
    bool stays_stopped;    /* its files are only to be loaded, so it takes no role and gets no turn */

    void *context;
    /* Never fails at once: the transport is congested until it has connected, or else it ends. */
    transport *(*connect)(void *context, const endpoint *address, bool uses_tls);
    offload_function *offload;
    /* The same for work that computes for long, behind which no write to a file may wait. If NULL, `offload` serves. */
    offload_function *compute;
    /* Lets transports deliver what has arrived, without waiting. It is called from inside a long script. */
    void (*poll)(void *context);
    /* Sends on what transports have taken, if that would otherwise wait for the turn's end. It may be NULL. */
    void (*flush)(void *context);
    /* The process options may have changed. As config_on_change has it. */
    bool (*reconfigure)(void *context, buffer *problem);
} node_host;

/* Only this folder's wiring and the daemon see the whole node. Each module is given the few others that it needs. */
typedef struct node {
    node_host host;
    settings *settings;
    cluster_clock clock;
    memory_account account;
    generator generator;
    char run_id[HISTORY_ID_BYTES + 1];
    int64_t started_ms; /* on the local clock */

    /* The path of a command. */
    clients *clients;
    dispatcher *dispatcher;
    availability availability;
    script_engine *scripts;
    migrations migrations;
    exports exports;
    store *store;

    /* Where its records go, and the node's role. */
    store_dataset dataset;
    repl_stream *stream;
    persist *persist;
    failover failover;
    read_index read_index;
    forwarding forwarding;
    state_file state_file;
    role_control role_control;
    replica_waits replica_waits;
    position_waits position_waits;
    follower follower;
    takeover takeover;
    lapse_modules lapse_modules;
    bool has_new_link; /* that came too late in this turn to be answered */

    /* Upkeep. */
    startup startup;
    shutdown_state shutdown;
    allowance allowance;
    background background;

    /* What it shows of itself. */
    info info;
    memory_report memory;
    memory_sample memory_sample;
    command_catalog catalog;
    process_names process_names;
    profiler *profiler;
    lag_page page;
    insight insight;
} node;

/* The settings outlive the node. */
node *node_create(settings *settings, node_host host);

/* Closes every transport that the node still has. */
void node_destroy(node *node);

/* Takes over a connection to the client port. */
void node_accept(node *node, transport *transport);

/* Does what there is to do: records from the primary, commands, a slice of background work, and all writing. Returns
 * the milliseconds until it wants another turn even if no bytes come, which is 0 if it has more to do now. */
int64_t node_turn(node *node);

/* The container's limit may have changed. */
void node_set_machine_bytes(node *node, size_t bytes);
