/* Enforces `maxmemory` for transactions.
 *
 * Estimates for single commands do not add up to one for a transaction, since each command sees what the earlier ones
 * did. So a transaction runs with an undo log, and what it has really added is measured. If that cannot fit, the
 * transaction is undone. If it can, just that much is evicted afterwards.
 *
 * There is no undo log without `maxmemory`, if the commands are sure to fit, or after the last command that can add
 * data. The log must also end before a command that cannot be undone, or when it grows too large. The remaining
 * commands are then admitted on an estimate, and one that far exceeds it is refused on its own. */
#pragma once

#include "server/dispatch/call.h"
#include "server/store/dictionary.h"

typedef enum memory_check {
    MEMORY_FITS,
    MEMORY_OVER_LIMIT,
    MEMORY_OVER_BUDGET,
    MEMORY_NEEDS_ESTIMATE, /* call transaction_memory_commit with an estimate for the remaining commands */
} memory_check;

/* The state of one EXEC. Zero it, and set `store`. */
typedef struct transaction_memory {
    store *store;
    size_t growing_count;  /* commands that may add data, and have yet to run */
    size_t argument_bytes; /* of all those commands */
    bool is_unpredictable; /* one of them can add much more than its arguments */

    bool is_checked; /* memory is checked before each command */
    bool is_undoable;
    data_mark start;
    size_t script_growth_bytes; /* the store's count at the start */
    size_t budget_bytes;
} transaction_memory;

/* Call it for each queued command, before any of them runs. */
void transaction_memory_expect(transaction_memory *memory, const call *call);

/* Begins a group of changes in the store, with an undo log if one may be needed. */
void transaction_memory_begin(transaction_memory *memory);

/* The slow path of transaction_memory_check. */
memory_check transaction_memory_check_slowly(transaction_memory *memory, const call *next);

/* Call it before each command. A failure applies to the whole transaction if `is_undoable`, and otherwise to this
 * command alone. */
static inline memory_check transaction_memory_check(transaction_memory *memory, const call *next) {
    return memory->is_checked ? transaction_memory_check_slowly(memory, next) : MEMORY_FITS;
}

/* Only while `is_undoable`. If the changes so far fit, together with `estimated_bytes` more, it keeps them and ends the
 * undo log. */
memory_check transaction_memory_commit(transaction_memory *memory, size_t estimated_bytes);

/* Ends the group. Changes that were not committed are undone; otherwise keys are evicted to make up for them. */
void transaction_memory_end(transaction_memory *memory);

/* Replies with the reason why the transaction was undone. */
void transaction_memory_reply(const transaction_memory *memory, memory_check result, reply *reply);

/* An estimate of what several commands would add to the data as it is now. */
typedef struct growth_estimate {
    size_t bytes;
    dictionary by_key; /* size_t: the most that one command with GROWS_TO_SIZE adds to the key */
} growth_estimate;

growth_estimate growth_estimate_make(const store *store);
void growth_estimate_add(growth_estimate *estimate, const call *call);

/* Frees its memory, and returns the bytes. */
size_t growth_estimate_finish(growth_estimate *estimate);
