/* What a sender does with each message that comes up its link. downstream.h is the same for those that go down. */
#pragma once

#include "replication/sender.h"

/* Returns NULL, or why the link must be refused. It frees no sender, not even one that the vote handler turns away. */
const char *upstream_message(sender *sender, const Wire__Up *message);
