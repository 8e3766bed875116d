/* The process as init scripts and supervisors see it: `daemonize`, `pidfile`, `supervised` and syslog. */
#pragma once

#include "server/node/settings.h"

typedef struct service {
    const process_options *options;
    logger *logger;

    supervisor supervisor; /* the one that is asked for and really there, so never AUTO */
    int parent;            /* a pipe to the process that waits for the start; 0 if none does */
    const char *pid_path;  /* once it has been written */
} service;

/* Comes before any thread and before libuv, because it may fork. Then only the child returns. The parent exits with
 * success at service_ready, or with failure when the child has ended without it. */
bool service_begin(service *service, buffer *problem);

/* The node listens, and has loaded its data. */
void service_ready(service *service);

/* The node has been told to stop. Only the first call counts. */
void service_stopping(service *service);

void service_end(service *service);
