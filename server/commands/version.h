#pragma once

/* The Redis whose behaviour Lapse has. Clients parse it to decide which commands they may send. */
#define REDIS_VERSION "7.2.4"
