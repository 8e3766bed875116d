/* What a replica tells its primary of its progress, its vote and the replicas below it; and how often. A voter
 * acknowledges at once, since replies to clients wait for that. */
#pragma once

#include "replication/receiver.h"

/* Whether nothing depends on its answers to routine heartbeats: it follows, and has no vote, no replicas and no
 * staleness bound. It then answers every third, which spares an idle primary most of its wake-ups. */
bool acknowledgement_can_wait(const receiver *receiver);

/* On the local clock, or NEVER. */
int64_t acknowledgement_due_ms(const receiver *receiver);
void acknowledgement_queue(receiver *receiver);
