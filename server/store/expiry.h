/* Deletes dead keys, those whose deadline has passed, and has field_expiry.h remove dead fields. Only a primary does
 * it. The node decides when, and commits. */
#pragma once

#include "server/store/types/field_deadlines.h"

struct store;
struct key_ref;

typedef enum active_expire { EXPIRE_BY_DEADLINE, EXPIRE_SAMPLED, EXPIRE_OFF } active_expire;

typedef struct expiry {
    size_t next_database; /* where the search for a database with dead keys starts */
    int sampled_index;    /* where the current round of sampling stands, among the occupied databases */
} expiry;

/* A hash whose fields are all dead is a dead key too. */
static inline bool entry_is_dead(const entry *entry, int64_t now_ms) {
    return entry_deadline_ms(entry) <= now_ms || (has_dead_field(entry, now_ms) && hash_is_all_dead(entry, now_ms));
}

/* The earliest deadline of the key and its fields, passed or not. */
static inline int64_t entry_earliest_ms(const entry *entry) {
    return MIN(entry_deadline_ms(entry), earliest_field_deadline_ms(entry));
}

/* When a live key, or the next of its live fields, dies. Until then, only a change makes it read differently. */
static inline int64_t entry_next_deadline_ms(const entry *entry, int64_t now_ms) {
    return MIN(entry_deadline_ms(entry), next_field_deadline_ms(entry, now_ms));
}

/* A lower bound on the earliest deadline. There may be nothing to reclaim when that time comes. */
int64_t expiry_next_ms(const struct store *store);

/* Reclaims the dead keys of up to `bucket_count` buckets, and as much of dead fields. Returns false if no bucket was
 * due. */
bool expiry_reclaim(struct store *store, size_t bucket_count);

/* Tests 20 keys that have a deadline, in one database, and moves on to the next database unless over a quarter were
 * dead. Returns false at the end of a round through those that have keys. */
bool expiry_sample(struct store *store);

/* Handles a replica's report of a dead key or field. It is deleted only if it is dead by this node's clock too. */
void expiry_check_report(struct store *store, int database, slice key);

/* For a lookup that has found a dead key, or a hash with a dead field: sets `ref->entry` to NULL if the key is dead. A
 * replica reports it. A primary deletes the key if `can_delete`, and else leaves that to expiry_reclaim_hidden, at the
 * commit. A read cannot delete inside a group or while writes are paused, and a scan cannot delete in the bucket that
 * it is visiting. Fields of a live hash always wait for the commit, since the command may hold a part of that hash. */
void expiry_meet_dead(struct key_ref *ref, bool can_delete);
void expiry_reclaim_hidden(struct store *store);
