/* What becomes of a change: its record, its notice to the observers, and its undoing.
 *
 * Nothing outside the store learns of a change until store_commit, which the dispatcher calls after each command, and
 * which waits for the end of a group. Records are sealed only between commits, so a replica sees a group whole. */
#pragma once

#include "common/clock.h"
#include "common/containers/list.h"
#include "proto/batch.h"

struct store;

/* Observers are told records of these kinds: RECORD_NOTICE for any change to a key, with its event if it has one (and
 * for EVENT_KEYMISS, which is no change); RECORD_FLUSH; RECORD_SWAP; and the two kinds of message.
 * They must not change the store, and may stop no observer but themselves. */
typedef struct observer {
    list_node node;
    void (*tell)(struct observer *observer, const record *record);
} observer;

/* Called with `rolling_back` to undo one change, and without it only to free `object`, if there is one. The saved
 * record has lost its kind and its event. */
typedef void undo_function(struct store *store, const record *saved, void *object, bool rolling_back);

/* The state that a rollback returns to. */
typedef struct savepoint {
    size_t step_bytes, used_bytes;
    batch_mark records, notices;
    size_t held_bytes, record_bytes; /* of the data with the undo log, and of the records and notices */
    uint64_t expired_lazy, expired_active, changes;
} savepoint;

enum { SAVEPOINT_LIMIT = 2 }; /* a transaction's, and that of a script in it */

typedef struct journal {
    batch *records; /* where they go; NULL while nobody wants them */
    event label;

    list_node observers;
    batch notices;
    batch hidden; /* dead keys that could not be deleted when they were met */

    int group_depth;
    moment pinned_at;
    uint64_t removals; /* counts the changes by which commands have taken keys or members away */

    struct {
        int depth; /* the number of savepoints; the log is open while there is one */
        savepoint savepoints[SAVEPOINT_LIMIT];
        buffer steps;
        meter held; /* the steps, and what they keep alive */
        size_t object_count;
        buffer scratch; /* for putting a step's value together */
    } undo;
} journal;

/* Starts or stops telling an observer. Changes cost less while there is none. */
void store_observe(struct store *store, observer *observer, bool observing);

void store_commit(struct store *store);

/* While the journal is muted, no observer is told anything, and none may start or stop. Unmuting takes the list that
 * muting returned. */
static inline list_node journal_mute(journal *journal) {
    list_node observers = journal->observers;
    list_init(&journal->observers);
    return observers;
}

static inline void journal_unmute(journal *journal, list_node observers) { journal->observers = observers; }

/* Inside a group, time stands still and no live key is expired or evicted. Groups nest. */
void store_begin_group(struct store *store);
void store_end_group(struct store *store);

/* Inside a group, sets a savepoint: the changes from here on are undoable, until they are kept or rolled back. Changes
 * that are kept can still be rolled back to an earlier savepoint. */
void store_begin_undo(struct store *store);
void store_keep_changes(struct store *store);
void store_roll_back(struct store *store);

/* The memory that the changes since the last savepoint take: the growth of the data, the old values, and the records.
 */
size_t store_undoable_bytes(const struct store *store);

/* The next change that has no event of its own (as a delete, a deadline or a rename has) is announced as this one. */
static inline void journal_label(journal *journal, event event) { journal->label = event; }

/* The rest is for the store itself. */

void journal_init(journal *journal, memory_account *account);
void journal_free(journal *journal);

static inline event journal_take_label(journal *journal) {
    event label = journal->label;
    journal->label = EVENT_NONE;
    return label;
}

static inline void journal_write(journal *journal, const record *record) {
    if (journal->records) batch_append(journal->records, record);
}

static inline bool journal_is_observed(const journal *journal) { return !list_is_empty(&journal->observers); }

static inline void journal_tell(journal *journal, const record *record) {
    if (journal_is_observed(journal)) batch_append(&journal->notices, record);
}

static inline void journal_notice(journal *journal, int database, slice key, event event) {
    if (journal_is_observed(journal))
        batch_append(&journal->notices, &(record){RECORD_NOTICE, event, database, .key = key});
}

/* While the undo log is open: copies `saved`, and takes over `object`, which keeps `object_bytes` alive. */
void journal_save(journal *journal, undo_function *undo, const record *saved, void *object, size_t object_bytes);
