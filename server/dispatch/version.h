#pragma once

/* The Redis whose behaviour Lapse has. Clients parse it to decide which commands they may send. */
#define REDIS_VERSION "7.4.7"
#define REDIS_VERSION_NUMBER 0x070407

/* The Valkey whose commands it also has. Only scripts are told. */
#define VALKEY_VERSION "9.1.0"
#define VALKEY_VERSION_NUMBER 0x090100
