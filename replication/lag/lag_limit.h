/* How far a link may fall behind before it is dropped: `buffer-allowance`, and `client-output-buffer-limit replica`.
 *
 * The largest group of records that is still to be sent does not count, so one huge script or value drops no link. A
 * primary never drops a file, since it can hold its writes back instead. */
#pragma once

#include "replication/sender.h"

/* A group of records has just ended in the backlog. */
void lag_limit_end_group(sender *sender);

/* The lag at which a replica would be dropped, if it stayed there. */
size_t lag_limit_bytes(const sender *sender);

/* Drops the link if it is past a limit, logs which, and returns true. */
bool lag_limit_enforce(sender *sender);
