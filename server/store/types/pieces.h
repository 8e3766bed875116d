/* Turns an entry into the records that rebuild it, a piece at a time if it is large.
 *
 * A string or a list goes as a growing prefix, to which the receiver clips the live records. The other types go by
 * their own cursor, since putting a member twice does no harm. */
#pragma once

#include "proto/batch.h"
#include "server/store/types/collection.h"

/* How far a value has been sent. Starts zeroed. */
typedef struct transfer {
    bool has_begun;
    uint64_t position; /* the length of the prefix that the receiver holds, or the cursor */
} transfer;

/* Appends records until the batch has `until_bytes`, and at least one. Returns whether the value is now whole. */
bool pieces_append(batch *batch, int database, const entry *entry, transfer *transfer, size_t until_bytes);

/* Keeps the prefix of a list in step with the receiver's, which applies this record too. */
void pieces_follow(transfer *transfer, const record *record);

/* The record that puts a member into a hash, a set or a sorted set, without its key. */
record member_record(value_type type, const member *member);
