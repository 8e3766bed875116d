/* The hello that each Sentinel publishes on every node, every two seconds. It tells a node that Sentinel watches it,
 * where the Sentinels are, and by what name they know its group. Its fields are separated by commas:
 *
 *     host, port, run id, epoch, group's name, primary's host, primary's port, primary's epoch */
#pragma once

#include "common/net/endpoint.h"

enum { SENTINEL_LIMIT = 8, GROUP_NAME_BYTES = 256 };

typedef struct sentinel_hello {
    endpoint sentinel;
    char group_name[GROUP_NAME_BYTES]; /* empty if it is too long, or not fit to be sent on */
} sentinel_hello;

/* The last hello of each, the latest first. */
typedef struct known_sentinels {
    sentinel_hello hellos[SENTINEL_LIMIT];
    size_t count;
} known_sentinels;

/* Returns whether this message on this channel is one. */
bool sentinel_hello_parse(sentinel_hello *hello, slice channel, slice message);

void known_sentinels_note(known_sentinels *known, const sentinel_hello *hello);
