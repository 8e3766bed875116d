#pragma once

/* The Redis whose behaviour Lapse has. Clients parse it to decide which commands they may send. */
#define REDIS_VERSION "7.2.4"
#define REDIS_VERSION_NUMBER 0x070204
