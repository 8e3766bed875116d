/* What follows from the memory at hand: a `maxmemory` that is a percentage, and the allowance for buffers on top. */
#pragma once

struct node;

/* Divides the allowance between the backlog and the clients. To be called in each turn. */
void allowance_share(struct node *node);

/* To be called when the options or the machine's memory may have changed. */
void allowance_reconsider(struct node *node);
