/* The voters: the nodes that decide which writes are acknowledged and which node leads.
 *
 * Three nodes are voters, and any two of them are a quorum. A write is acknowledged once a quorum holds it, and a term
 * opens once a quorum has voted in it. Two quorums always share a node, so a new leader hears of every acknowledged
 * write. While one voter replaces another, both the old three and the new three have to agree. */
#pragma once

#include "common/net/endpoint.h"
#include "proto/replication.pb-c.h"

/* In a change, the voter at JOINING replaces the one at LEAVING. */
enum { VOTER_COUNT = 3, JOINING = 2, LEAVING = 3, VOTER_SET_LIMIT = 4 };

typedef struct voter {
    uint64_t id;
    endpoint address;
    unsigned feature_level; /* when the leader last had a link to it */
} voter;

/* Only the leader of a term makes its voter sets, so the term and the revision name one. */
typedef struct voter_set {
    uint64_t term, revision;
    size_t count; /* 0 while replication is asynchronous */
    voter voters[VOTER_SET_LIMIT];
} voter_set;

static inline bool voter_set_is_newer(const voter_set *one, const voter_set *other) {
    return one->term != other->term ? one->term > other->term : one->revision > other->revision;
}

bool voter_set_includes(const voter_set *voter_set, uint64_t id);

/* Given a number for each voter, such as its offset: the highest number that a quorum has reached. */
uint64_t voter_set_reach(const voter_set *voter_set, const uint64_t numbers[static VOTER_SET_LIMIT]);

/* A node that has restarted may have acknowledged writes that it no longer holds. Its vote is forgetful, and counts
 * only if all voters answer. */
typedef enum vote { NO_VOTE, FORGETFUL_VOTE, FULL_VOTE } vote;

/* Whether a quorum has given full votes, or else every voter some vote. */
bool voter_set_elects(const voter_set *voter_set, const vote votes[static VOTER_SET_LIMIT]);

typedef struct voter_set_message {
    Wire__VoterSet voter_set;
    Wire__Voter voters[VOTER_SET_LIMIT], *pointers[VOTER_SET_LIMIT];
} voter_set_message;

/* The message points into both. */
Wire__VoterSet *voter_set_describe(const voter_set *voter_set, voter_set_message *room);

/* No message is an empty voter set. Returns false if it is malformed. */
bool voter_set_read(voter_set *voter_set, const Wire__VoterSet *message);

/* Far more terms than there will be, and far from overflowing. */
#define TERM_LIMIT (UINT64_C(1) << 62)
