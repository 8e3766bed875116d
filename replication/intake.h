/* What a receiver does with each message from its primary, or from a file. */
#pragma once

#include "replication/receiver.h"

/* Returns NULL, or why the link must end. A message that is malformed has then changed nothing. */
const char *intake_message(receiver *receiver, const Wire__Down *message, slice frame);
