/* Reclaiming dead keys. Only a primary does it; the node decides when, and commits. */
#pragma once

#include "common/containers/slice.h"

struct store;
struct key_ref;

typedef enum active_expire { EXPIRE_BY_DEADLINE, EXPIRE_SAMPLED, EXPIRE_OFF } active_expire;

typedef struct expiry {
    size_t next_database; /* the first that is considered for the next turn */
    int sampled_index;    /* where the current round of sampling stands, among the occupied databases */
} expiry;

/* No key dies before this. There may be nothing to reclaim when it comes. */
int64_t expiry_next_ms(const struct store *store);

/* Reclaims the dead keys of up to `bucket_count` buckets. Returns false if no bucket was due. */
bool expiry_reclaim(struct store *store, size_t bucket_count);

/* Tests 20 keys that have a deadline, in one database, and moves on to the next database unless over a quarter were
 * dead. Returns false at the end of a round through those that have keys. */
bool expiry_sample(struct store *store);

/* A replica has found this key dead. It goes only if it is dead by this node's clock too. */
void expiry_check_report(struct store *store, int database, slice key);

/* A lookup has met a dead entry, which this takes out of the place. A replica reports it. A primary deletes it if it
 * can, and else leaves it for expiry_reclaim_hidden, at the commit: a read deletes nothing inside a group or a pause,
 * nor a scan in the bucket that it is visiting. */
void expiry_meet_dead(struct key_ref *ref, bool can_delete);
void expiry_reclaim_hidden(struct store *store);
