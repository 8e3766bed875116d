/* The small file in which a node under Sentinel keeps its vote state across a restart. It is one block of the format in
 * format.h, with a State message, and is written in the node's turn: rarely, and before anything that rests on it. */
#pragma once

#include "replication/failover/vote_state.h"
#include "server/persist/files.h"

bool state_file_exists(const files *files);

/* These say in `problem` why they fail. The file is as much the node's own as its snapshot, and has the same lock. */
bool state_file_read(files *files, saved_state *saved, buffer *problem);
bool state_file_write(files *files, const saved_state *saved, buffer *problem);
