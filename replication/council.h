/* Who has a say in which writes are acknowledged and which node leads.
 *
 * Three nodes are voters, and any two of them are a quorum. A write is acknowledged once a quorum holds it, and a term
 * opens once a quorum has promised it. Two quorums always share a node, so a new leader hears of every acknowledged
 * write. While one voter replaces another, both the old three and the new three have to agree. */
#pragma once

#include "common/endpoint.h"
#include "proto/replication.pb-c.h"

/* In a change, the voter at JOINING replaces the one at LEAVING. */
enum { VOTER_COUNT = 3, JOINING = 2, LEAVING = 3, COUNCIL_LIMIT = 4 };

typedef struct voter {
    uint64_t id;
    endpoint address;
} voter;

/* Only the leader of a term makes its councils, so the term and the revision name one. */
typedef struct council {
    uint64_t term, revision;
    size_t count; /* 0 while replication is asynchronous */
    voter voters[COUNCIL_LIMIT];
} council;

static inline bool council_is_newer(const council *one, const council *other) {
    return one->term != other->term ? one->term > other->term : one->revision > other->revision;
}

bool council_includes(const council *council, uint64_t id);

/* Given a number for each voter: the highest that a quorum has reached. */
uint64_t council_reach(const council *council, const uint64_t numbers[static COUNCIL_LIMIT]);

/* A node that has restarted may have acknowledged writes that it no longer holds. Its promise is forgetful. */
typedef enum vote { NO_VOTE, FORGETFUL_VOTE, FULL_VOTE } vote;

/* Whether a quorum has given full votes, or else every voter some vote. */
bool council_elects(const council *council, const vote votes[static COUNCIL_LIMIT]);

typedef struct council_message {
    Wire__Council council;
    Wire__Voter voters[COUNCIL_LIMIT], *pointers[COUNCIL_LIMIT];
} council_message;

/* The message points into both. */
Wire__Council *council_describe(const council *council, council_message *room);

/* No message is an empty council. Returns false if it is malformed. */
bool council_read(council *council, const Wire__Council *message);

/* Far more terms than there will be, and far from overflowing. */
#define TERM_LIMIT (UINT64_C(1) << 62)

/* A node's own part in it. */
typedef struct standing {
    uint64_t id;
    council council;      /* the newest that it has heard of */
    uint64_t promised;    /* it neither writes nor acknowledges in an older term */
    uint64_t promised_to; /* a candidate's id, or 0 */
    bool is_saved;        /* the first three are in its state file */

    bool has_forgotten; /* it has restarted or lost its data, and not caught up with a leader since */
    bool is_loyal;      /* its primary is no stranger, and may take its data */
    bool can_vote;      /* it has a state file, may be promoted, and is not stopping */
} standing;

/* Takes a council that is newer than its own. */
void standing_learn(standing *standing, const council *council);
