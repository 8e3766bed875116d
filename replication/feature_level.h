/* Lets nodes of different releases share a group, so that it can be upgraded one node at a time.
 *
 * A release that adds a kind of record or a value type, or a command that makes those, raises FEATURE_LEVEL and puts
 * the new level in that command's row. The primary refuses the command while a node that it knows of has a lower level.
 * Once the command has changed something the data has that level, and a node with a lower one is refused the data.
 *
 *     0   release 0.1.0, which states no level
 *     1   skips the messages and the events that it does not know, and answers probes
 *     2   streams, deadlines of hash fields, and functions
 *     3   short names in the records of consumer groups, one record for the copy of a large value, and compressed
 *         strings */
#pragma once

#include "replication/stream.h"

enum { FEATURE_LEVEL = 3 };

/* Whether a voter, or a replica that has been seen within `repl-timeout`, also further down a chain, has a lower
 * level. If so, it gives that node's address. */
bool feature_level_find_older(const repl_stream *stream, unsigned level, char name[static REPLICA_NAME_BYTES]);

/* The data now needs at least this level. Replicas that lack it are refused, before they are sent such a record. */
void feature_level_raise_data(repl_stream *stream, unsigned level);

/* Refuses the link, and returns true, if its replica is too old for the data. */
bool feature_level_refuse_old(struct sender *sender);
