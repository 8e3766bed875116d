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
    uint64_t group; /* the id of the group, within which alone terms, votes and data count; 0 for none */
} voter_set;

static inline bool voter_set_is_newer(const voter_set *one, const voter_set *other) {
    return one->term != other->term ? one->term > other->term : one->revision > other->revision;
}

/* Their addresses, separated by spaces. */
typedef struct voter_names {
    char text[VOTER_SET_LIMIT * sizeof(endpoint_name)];
} voter_names;

voter_names voters_named(const voter *voters, size_t count);

bool voter_set_includes(const voter_set *voter_set, uint64_t id);

bool voter_sets_overlap(const voter_set *one, const voter_set *other);

/* Whether they belong to two groups. A group that has been upgraded may have been given two ids, if its first leader
 * failed before it had passed its own on, so sets with a voter in common never do. */
static inline bool voter_sets_are_strangers(const voter_set *one, const voter_set *other) {
    return one->group && other->group && one->group != other->group && !voter_sets_overlap(one, other);
}

/* Whether they are known to belong to one group. */
static inline bool voter_sets_share_group(const voter_set *one, const voter_set *other) {
    return (one->group && one->group == other->group) || voter_sets_overlap(one, other);
}

#define ANOTHER_GROUP                                                                                                  \
    "it belongs to another group, so this node keeps its data. To give that up and join: REPLICAOF host port FORCE"

/* Given a number for each voter, such as its offset: the highest number that a quorum has reached. */
uint64_t voter_set_reach(const voter_set *voter_set, const uint64_t numbers[static VOTER_SET_LIMIT]);

/* A node that has crashed may have acknowledged writes that it no longer holds, and one that cannot save may forget its
 * vote. Such a vote is forgetful, and counts only if all voters answer. */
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
