/* How a node answers candidates that ask for its vote, and hands the other first messages of a link on: a hello to
 * admission.h, and a probe to probe.h.
 *
 * A node that has voted does not dial its primary for as long as the candidate's link lives, so what it holds does not
 * change under the candidate. If that link dies it goes back, and its hello tells the primary of the newer term. */
#pragma once

#include "replication/sender.h"

struct failover;

vote_handler vote_handler_for(struct failover *failover);

/* Whether a candidate that has this node's vote, or is about to ask for it, is connected on any link but `apart`,
 * which may be NULL. */
bool vote_handler_has_candidate(const struct failover *failover, const sender *apart);

/* Answers the vote requests, each once the vote has been saved. */
void vote_handler_send_replies(struct failover *failover);

void vote_handler_drop_silent_candidates(struct failover *failover);
void vote_handler_drop_candidates(struct failover *failover);
