/* Turns an entry into the records that rebuild it, a piece at a time if it is large. */
#pragma once

#include "proto/batch.h"
#include "server/store/entry.h"

/* How far a value has been sent. Starts zeroed. */
typedef struct transfer {
    bool has_begun;
    uint64_t position; /* in a string, the length of the start that the receiver holds */
} transfer;

/* Appends records until the batch has `until_bytes`, and at least one. Returns whether the value is now whole. */
bool pieces_append(batch *batch, int database, const entry *entry, transfer *transfer, size_t until_bytes);
