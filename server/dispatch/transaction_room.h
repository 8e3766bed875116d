/* The memory limit as it applies to transactions.
 *
 * Forecasts for single commands do not add up to one for a transaction, since each command sees what the earlier ones
 * did. So a transaction runs with an undo log and is judged by what it has really added. If that cannot fit, it is
 * undone; if it can, eviction follows, for just that much.
 *
 * The log is kept only while it may be needed: not without `maxmemory`, not if the commands are sure to fit, and not
 * after the last one that can add. It has to end before a command that cannot be undone, or when it grows too large.
 * The rest is then judged by forecast, and only a command that belies that by far is refused, on its own. */
#pragma once

#include "server/dispatch/call.h"
#include "server/store/dictionary.h"

typedef enum room_verdict {
    ROOM_ENOUGH,
    ROOM_LACKING,
    ROOM_OVER_BUDGET,
    ROOM_NEEDS_FORECAST, /* call transaction_room_commit with the forecast for this command and all after it */
} room_verdict;

/* For one EXEC. It starts zeroed, but for `store`. */
typedef struct transaction_room {
    store *store;
    size_t growing_count;  /* commands that may add data, and have yet to run */
    size_t argument_bytes; /* of all those commands */
    bool is_unpredictable; /* one of them can add much more than its arguments */

    bool is_checked; /* each command is judged before it runs */
    bool is_undoable;
    data_mark start;
    size_t script_growth_bytes; /* the store's count at the start */
    size_t budget_bytes;
} transaction_room;

/* For each queued command, before any runs. */
void transaction_room_expect(transaction_room *room, const call *call);

/* Begins a group of the store. */
void transaction_room_begin(transaction_room *room);

room_verdict transaction_room_judge(transaction_room *room, const call *next);

/* Before each command. A verdict against it is for the whole transaction if `is_undoable`, else for the command. */
static inline room_verdict transaction_room_check(transaction_room *room, const call *next) {
    return room->is_checked ? transaction_room_judge(room, next) : ROOM_ENOUGH;
}

/* While `is_undoable`: keeps the changes so far, and ends that, if they fit together with `forecast_bytes` more. */
room_verdict transaction_room_commit(transaction_room *room, size_t forecast_bytes);

/* Undoes the changes if they are still undoable, and else evicts for them. Ends the group. */
void transaction_room_end(transaction_room *room);

/* Says why the transaction was undone. */
void transaction_room_reply(const transaction_room *room, room_verdict verdict, reply *reply);

/* What a run of commands would add to the data as it is now. */
typedef struct growth_forecast {
    size_t bytes;
    dictionary by_key; /* size_t: the most that one command with GROWS_TO_SIZE adds to the key */
} growth_forecast;

growth_forecast growth_forecast_make(const store *store);
void growth_forecast_add(growth_forecast *forecast, const call *call);

/* Frees its memory, and returns the bytes. */
size_t growth_forecast_finish(growth_forecast *forecast);
