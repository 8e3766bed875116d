/* What a receiver does with each message from its primary, or from a file. */
#pragma once

#include "replication/receiver.h"

/* Returns NULL, or why the link must end. A message that is malformed has then changed nothing. */
const char *downstream_message(receiver *receiver, const Wire__Down *message, slice frame);

/* If this frame from the link holds records that end in a large value: takes it in without copying that, sets
 * `*problem` as downstream_message would return it, and releases the blob. Else it returns false and does nothing. */
bool downstream_large_frame(receiver *receiver, blob *frame, const char **problem);

/* Takes a short step towards tables of the size that a snapshot has announced, which spares them their growth. Returns
 * false once there is none left to take, and only then may the next message come. */
bool downstream_size_tables(receiver *receiver);
