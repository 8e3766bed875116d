#include "replication/read_index.h"

enum { READ_INDEX_LEVEL = 3 };

static repl_stream *stream_of(const read_index *index) { return index->failover->stream; }

static bool is_leading(const read_index *index) {
    return index->failover->role == ROLE_LEADER && !vote_state_awaits_leader(&stream_of(index)->vote_state);
}

/* The link to the primary, if the node is following one. */
static receiver *upward_link(const read_index *index) {
    receiver *receiver = index->failover->receiver;
    return receiver && receiver->state == FOLLOWING ? receiver : NULL;
}

bool read_index_is_trivial(const read_index *index) {
    return is_leading(index) && !failover_has_voters(index->failover);
}

/* Messages. */

const char *read_index_take_request(sender *sender, const Wire__ReadRound *request) {
    if (sender->state != STREAMING || !request->round) return "a request for a fresh read is out of order";
    sender->reads.requested_round = request->round;
    sender->reads.voted_term = request->voted_term;
    sender->reads.awaited_round = 0;
    sender->stream->may_owe_read_answers = true;
    return NULL;
}

const char *read_index_take_confirmation(sender *sender, const Wire__ReadRound *confirmation) {
    if (confirmation->round != sender->reads.asked_round) return "it confirmed what it has not been asked";
    sender->reads.answered_round = confirmation->round;
    sender->reads.answered_term = confirmation->voted_term;
    return NULL;
}

const char *read_index_take_answer(receiver *receiver, const Wire__ReadAnswer *answer) {
    receiver_reads *reads = &receiver->reads;
    uint64_t offset = repl_stream_offset(receiver->stream);
    if (answer->round && answer->round != reads->requested_round) return "it answered what it has not been asked";
    if (answer->round) {
        reads->answered_round = answer->round;
        reads->refusal = answer->refusal < READ_REFUSALS ? answer->refusal : READS_NEED_UPGRADE;
        reads->promised_offset = offset;
    }
    reads->is_all_safe = answer->safe_offset == UINT64_MAX;
    reads->safe_offset = MIN(answer->safe_offset, offset);
    return NULL;
}

static void queue_answer(const read_index *index, sender *sender, uint64_t round, read_refusal refusal) {
    Wire__ReadAnswer answer = WIRE__READ_ANSWER__INIT;
    answer.round = round;
    answer.refusal = refusal;
    answer.safe_offset = sender->reads.told_offset = index->safe_offset;
    sender_queue(sender, (Wire__Down)DOWN(READ_ANSWER, read_answer, &answer));
}

static Wire__ReadRound describe_round(const read_index *index, uint64_t round) {
    Wire__ReadRound message = WIRE__READ_ROUND__INIT;
    message.round = round;
    message.voted_term = stream_of(index)->vote_state.voted_term;
    return message;
}

/* The leader's rounds. */

typedef struct question {
    uint64_t term, round;
    const sender *asker; /* whose request is to be answered, or NULL */
} question;

static bool has_confirmed(const sender *voter, const void *context) {
    const question *asked = context;
    if (voter == asked->asker && voter->reads.voted_term == asked->term) return true;
    return voter->reads.answered_round >= asked->round && voter->reads.answered_term == asked->term;
}

static bool is_confirmed(const read_index *index, uint64_t round, const sender *asker) {
    if (!is_leading(index)) return false;
    if (!failover_has_voters(index->failover)) return true;
    if (index->marked_round >= round && membership_safe_offset(index->failover) >= index->marked_offset) return true;
    question asked = {stream_of(index)->vote_state.voter_set.term, round, asker};
    return membership_quorum_agrees(index->failover, has_confirmed, &asked);
}

/* While writes are held the offset has to stand still, for a successor to reach it. */
static void mark_round(read_index *index) {
    if (index->marked_round == index->begun || failover_held_commands(index->failover)) return;
    repl_stream_append_empty(stream_of(index));
    index->marked_round = index->begun;
    index->marked_offset = repl_stream_offset(stream_of(index));
}

/* A voter has one question at a time, so a slow one piles up none. */
static void ask_voters(read_index *index) {
    const voter_set *voter_set = &stream_of(index)->vote_state.voter_set;
    list_each (each, &stream_of(index)->senders, sender, node) {
        sender_reads *reads = &each->reads;
        if (!each->is_synced || each->is_candidate || !voter_set_includes(voter_set, each->vote.id)) continue;
        bool has_answered = reads->answered_round == index->begun && reads->answered_term == voter_set->term;
        if (each->feature_level < READ_INDEX_LEVEL) {
            mark_round(index);
        } else if (reads->answered_round == reads->asked_round && !has_answered &&
                   each->vote.voted_term == voter_set->term) {
            reads->asked_round = index->begun;
            reads->answered_round = 0;
            sender_queue(each, (Wire__Down)DOWN(CONFIRM_ROUND, confirm_round, index->begun));
        }
    }
}

void read_index_note_write(read_index *index) { index->write_end = repl_stream_offset(stream_of(index)) + 1; }

static void pass_writes(read_index *index) {
    repl_stream_seal(stream_of(index));
    if (is_leading(index) && failover_has_voters(index->failover) &&
        repl_stream_offset(stream_of(index)) < index->write_end)
        repl_stream_append_empty(stream_of(index));
    index->write_end = 0;
}

/* A replica's rounds. */

static read_refusal find_refusal(const read_index *index) {
    const receiver *primary = upward_link(index);
    if (index->failover->receiver && (index->failover->receiver->is_redis || stream_of(index)->follows_redis))
        return READS_FOLLOW_REDIS;
    return primary && primary->primary_level < READ_INDEX_LEVEL ? READS_NEED_UPGRADE : READS_ALLOWED;
}

static void ask_primary(read_index *index, receiver *primary) {
    if (primary->reads.requested_round == index->begun) return;
    primary->reads.requested_round = index->begun;
    Wire__ReadRound request = describe_round(index, index->begun);
    receiver_queue(primary, (Wire__Up)UP(READ_REQUEST, read_request, &request));
}

static void confirm(const read_index *index, receiver *primary) {
    Wire__ReadRound confirmation = describe_round(index, primary->reads.owed_confirmation);
    receiver_queue(primary, (Wire__Up)UP(CONFIRMATION, confirmation, &confirmation));
    primary->reads.owed_confirmation = 0;
}

/* A safe offset beyond the promised one comes only with another answer. */
static bool lacks_safe_offset(const read_index *index, const receiver *primary) {
    return index->wanted_safe_offset > MAX(index->safe_offset, primary->reads.promised_offset) && !find_refusal(index);
}

/* Any role. */

static void update_safe_offset(read_index *index, uint64_t own_safe_offset) {
    const repl_stream *stream = stream_of(index);
    const receiver *primary = upward_link(index);
    if (index->restarts != stream->restarts) {
        index->restarts = stream->restarts;
        index->safe_offset = index->wanted_safe_offset = index->marked_round = 0;
    }
    if (index->failover->role == ROLE_LEADER)
        index->safe_offset = own_safe_offset;
    else if (primary && primary->reads.is_all_safe && !stream->vote_state.voter_set.count)
        index->safe_offset = UINT64_MAX;
    else
        index->safe_offset =
            MAX(index->safe_offset == UINT64_MAX ? 0 : index->safe_offset, primary ? primary->reads.safe_offset : 0);
}

/* Returns whether the round that is under way is over, and how it has ended. */
static bool find_outcome(const read_index *index, read_refusal *refusal) {
    const receiver *primary = upward_link(index);
    bool is_answered = primary && primary->reads.answered_round == index->begun;
    *refusal = is_answered ? primary->reads.refusal : find_refusal(index);
    return is_answered || *refusal || is_confirmed(index, index->begun, NULL);
}

bool read_index_update(read_index *index, uint64_t own_safe_offset) {
    uint64_t before = index->safe_offset;
    update_safe_offset(index, own_safe_offset);
    read_refusal refusal;
    if (index->ended == index->begun || !find_outcome(index, &refusal))
        return index->safe_offset != before && stream_of(index)->may_owe_read_answers;
    index->ended = index->begun;
    index->refusal = refusal;
    return true;
}

static void answer_request(read_index *index, sender *replica) {
    sender_reads *reads = &replica->reads;
    if (!reads->awaited_round) reads->awaited_round = index->begun + 1;
    bool has_ended = index->ended >= reads->awaited_round;
    if (!has_ended && !is_confirmed(index, reads->awaited_round, replica)) {
        index->is_wanted |= index->begun < reads->awaited_round;
        return;
    }
    read_refusal refusal = has_ended ? index->refusal : READS_ALLOWED;
    repl_stream_seal(stream_of(index));
    queue_answer(index, replica, reads->requested_round, refusal);
    reads->requested_round = 0;
    if (!refusal) reads->promised_offset = repl_stream_offset(stream_of(index));
    read_index_want_safe(index, reads->promised_offset);
}

static void answer_replicas(read_index *index) {
    repl_stream *stream = stream_of(index);
    stream->may_owe_read_answers = false;
    list_each (each, &stream->senders, sender, node) {
        const sender_reads *reads = &each->reads;
        if (each->state != STREAMING) continue;
        if (reads->requested_round) answer_request(index, each);
        if (reads->told_offset < MIN(reads->promised_offset, index->safe_offset))
            queue_answer(index, each, 0, READS_ALLOWED);
        stream->may_owe_read_answers |= reads->requested_round || reads->told_offset < reads->promised_offset;
    }
}

int64_t read_index_send(read_index *index) {
    receiver *primary = upward_link(index);
    if (index->write_end) pass_writes(index);
    if (stream_of(index)->may_owe_read_answers) answer_replicas(index);
    if (primary && primary->reads.owed_confirmation && !primary->link.transport->congested) confirm(index, primary);
    if (index->ended == index->begun) {
        if (!index->is_wanted && !(primary && lacks_safe_offset(index, primary))) return NEVER;
        index->is_wanted = false;
        index->begun++;
    }
    read_refusal refusal;
    if (find_outcome(index, &refusal)) return 0;
    if (primary) ask_primary(index, primary);
    if (is_leading(index)) ask_voters(index);
    return NEVER;
}
