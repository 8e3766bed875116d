/* Reading hashes, lists, sets and sorted sets. change.h changes them.
 *
 * A small collection is one run of packed items inside its entry. A large one is many small runs: spread over buckets
 * by name (hashes and sets), in a tree by position (lists), or both (sorted sets). The functions here hide which. They
 * take NULL as an empty collection, and what they return is valid until the collection changes. */
#pragma once

#include "common/random.h"
#include "server/store/entry.h"
#include "server/store/types/member.h"

/* The most members that any run has, except a large list's. */
enum { RUN_LIMIT = 512 };

size_t collection_count(const entry *collection);

/* Not for lists. `found` may be NULL. */
bool collection_find(const entry *collection, slice name, member *found);

/* For sorted sets: how many members come before the bound. With a member's score and name, that is its rank. */
size_t collection_rank(const entry *collection, const bound *bound);

/* Any member of a collection that is not empty, each with the same chance. */
void collection_random(const entry *collection, generator *generator, member *chosen);
const char *collection_random_item(const entry *collection, generator *generator); /* undecoded; see run.h */

/* Visits one bucket, or all of a small collection, and returns the next cursor. Not for lists. */
typedef void member_visitor(void *context, const member *member);
uint64_t collection_scan(const entry *collection, uint64_t cursor, member_visitor *visit, void *context);

/* An upper bound for making room: a sorted set whose members are added in order takes at most SORTED_SET_BYTES, its
 * key, and collection_scored_bytes for each member. */
enum { SORTED_SET_BYTES = 512 };
size_t collection_scored_bytes(slice name, double score);

/* The name of the nearest encoding that Redis has, for OBJECT ENCODING. */
const char *collection_encoding(const entry *collection);

/* An iterator over the members of a collection, which must not change meanwhile. */
typedef struct walker {
    const entry *collection;
    bool is_backwards;
    size_t left; /* members still to visit */
    size_t left_in_run;
    size_t next_run;     /* the position of its first member to visit, or its bucket */
    const char *item;    /* the next one; backwards, the start of the run */
    const char *run_end; /* NULL until it has entered a run */
    uint16_t offsets[RUN_LIMIT];
} walker;

/* Starts at a position, from 0, and goes towards the end or the start. Past the end there is nothing to visit.
 * Hashes and sets have no order: they start at 0 and go forwards. */
void walker_start(walker *walker, const entry *collection, size_t position, bool is_backwards);

/* For a sorted set that is not empty: starts at the bound's rank and goes forwards, with one search of the tree. */
void walker_start_at_bound(walker *walker, const entry *set, const bound *bound);

bool walker_next(walker *walker, member *member);

/* Takes the next members that lie together, but at most `limit`, without decoding them. Backwards, it takes one. */
struct run;
bool walker_next_run(walker *walker, size_t limit, struct run *members);

/* For lists: moves past the next element that equals this one. Returns false after passing `limit` others, or all. */
bool walker_find(walker *walker, slice element, size_t limit);
