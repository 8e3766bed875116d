/* Deletes dead keys, those whose deadline has passed. Only a primary does it. The node decides when, and commits. */
#pragma once

#include "common/containers/slice.h"

struct store;
struct key_ref;

typedef enum active_expire { EXPIRE_BY_DEADLINE, EXPIRE_SAMPLED, EXPIRE_OFF } active_expire;

typedef struct expiry {
    size_t next_database; /* where the search for a database with dead keys starts */
    int sampled_index;    /* where the current round of sampling stands, among the occupied databases */
} expiry;

/* A lower bound on the earliest deadline. There may be nothing to reclaim when that time comes. */
int64_t expiry_next_ms(const struct store *store);

/* Reclaims the dead keys of up to `bucket_count` buckets. Returns false if no bucket was due. */
bool expiry_reclaim(struct store *store, size_t bucket_count);

/* Tests 20 keys that have a deadline, in one database, and moves on to the next database unless over a quarter were
 * dead. Returns false at the end of a round through those that have keys. */
bool expiry_sample(struct store *store);

/* Handles a replica's report of a dead key. The key is deleted only if it is dead by this node's clock too. */
void expiry_check_report(struct store *store, int database, slice key);

/* For a lookup that has found a dead entry: sets `ref->entry` to NULL. A replica reports the key. A primary deletes it
 * if `can_delete`, and else leaves that to expiry_reclaim_hidden, at the commit. A read cannot delete inside a group or
 * while writes are paused, and a scan cannot delete in the bucket that it is visiting. */
void expiry_meet_dead(struct key_ref *ref, bool can_delete);
void expiry_reclaim_hidden(struct store *store);
