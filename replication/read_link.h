/* What each end of a link remembers of the messages that serve fresh reads. read_index.h acts on it. */
#pragma once

#include "common/basics.h"

/* Why no round can succeed. The numbers go over the wire. */
typedef enum read_refusal { READS_ALLOWED, READS_NEED_UPGRADE, READS_FOLLOW_REDIS, READ_REFUSALS } read_refusal;

/* In a sender. Rounds without a qualifier are this node's. */
typedef struct sender_reads {
    uint64_t requested_round; /* the replica's, while it is unanswered; else 0 */
    uint64_t voted_term;      /* the replica's, when it asked */
    uint64_t awaited_round;   /* the first to begin after the request came; 0 until that has been worked out */
    uint64_t promised_offset, told_offset; /* the replica is told the safe offset until that reaches the first */
    uint64_t asked_round, answered_round;  /* as a voter */
    uint64_t answered_term;
} sender_reads;

/* In a receiver. It starts afresh with each link. */
typedef struct receiver_reads {
    uint64_t requested_round, answered_round;
    read_refusal refusal;       /* in that answer */
    uint64_t promised_offset;   /* this node's, at that answer */
    uint64_t safe_offset;       /* as last told */
    bool is_all_safe;           /* the primary holds no reply back */
    uint64_t owed_confirmation; /* the primary's round, or 0 */
} receiver_reads;
