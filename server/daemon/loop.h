/* Drives a node with libuv: real sockets, clocks, threads and signals. */
#pragma once

#include "server/node/settings.h"

/* Runs the daemon until it is told to stop. If it cannot start, it returns false and `problem` says why. */
bool loop_run(settings *settings, buffer *problem);
