/* A history is a run of the replication stream under one primary: what Redis names by a replication id. Every start as
 * primary and every promotion begins a new one. A node's lineage is its last few histories, with the offsets at which
 * they branched off each other. Offsets run on across a branch.
 *
 * A replica that resumes takes its primary's lineage at once, so its own offset may still be short of a branch. */
#pragma once

#include "common/containers/slice.h"
#include "common/random.h"
#include "proto/replication.pb-c.h"

enum { HISTORY_ID_BYTES = 40, LINEAGE_LIMIT = 16 };

typedef struct history {
    char id[HISTORY_ID_BYTES + 1]; /* in hex */
    uint64_t end;                  /* where the next one branched off; the newest has none yet */
    uint64_t term;
} history;

typedef struct lineage {
    history histories[LINEAGE_LIMIT]; /* newest first */
    size_t count;
} lineage;

/* How far a node is. Of two nodes with the same voters, the later holds all acknowledged writes of the other. */
typedef struct position {
    uint64_t term, offset;
} position;

static inline bool position_is_after(position one, position other) {
    return one.term != other.term ? one.term > other.term : one.offset > other.offset;
}

void history_make_id(char id[static HISTORY_ID_BYTES + 1], generator *generator);

position lineage_position(const lineage *lineage, uint64_t offset);

/* The new history has the term of the one that the offset lies in. */
void lineage_branch(lineage *lineage, uint64_t offset, generator *generator);

/* Whether the state at this position is one that the lineage went through. `end` is its current offset. */
bool lineage_holds(const lineage *lineage, uint64_t end, const Wire__History *position);

bool lineages_overlap(const lineage *one, const lineage *other);

/* The message points into the lineage. */
Wire__History lineage_describe(const lineage *lineage, size_t index, uint64_t end);

/* Returns false if the messages are no lineage. */
bool lineage_read(lineage *lineage, Wire__History *const *messages, size_t count);
