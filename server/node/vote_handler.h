/* How a node answers those who come to it: followers with a hello, and candidates who ask for a promise.
 *
 * A node that has promised stays away from its primary for as long as the candidate's link lives, so what it holds does
 * not change under the candidate. If the link dies it goes back, and its hello tells the primary of the promise. */
#pragma once

#include "replication/sender.h"

struct node;

vote_handler vote_handler_for(struct node *node);

/* Whether a candidate has a claim on the node, on any link but this one, which may be NULL. */
bool vote_handler_is_engaged(const struct node *node, const sender *apart);

void vote_handler_drop_silent_candidates(struct node *node);
void vote_handler_drop_candidates(struct node *node);
