/* The journal takes each change to three destinations: the batch of records for replicas and the log, the observers
 * (keyspace notifications, WATCH, tracking and blocked clients), and the undo log.
 *
 * A *group* is a transaction or a script. Nothing outside the store learns of a change until store_commit, which the
 * dispatcher calls after each command, and which does nothing inside a group. Batches are sealed only between commits,
 * so a replica applies a group as a whole. */
#pragma once

#include "common/clock.h"
#include "common/containers/list.h"
#include "proto/batch.h"

struct store;

/* Observers are told records of these kinds: RECORD_NOTICE for any change to a key, with its event if it has one (and
 * for EVENT_KEYMISS, which is no change); RECORD_FLUSH; RECORD_SWAP; and the two kinds of message.
 * They must not change the store, and may remove no observer but themselves. */
typedef struct observer {
    list_node node;
    void (*tell)(struct observer *observer, const record *record);
} observer;

/* Called with `rolling_back` to undo one change, and without it only to free `object`, if there is one. The saved
 * record keeps neither its kind nor its event. */
typedef void undo_function(struct store *store, const record *saved, void *object, bool rolling_back);

/* The state that a rollback returns to. */
typedef struct savepoint {
    size_t step_bytes, used_bytes;
    batch_mark records, notices;
    size_t held_bytes, record_bytes; /* of the data with the undo log, and of the records and notices */
    uint64_t expired_lazy, expired_active, expired_fields, changes, noted_removals;
} savepoint;

enum { SAVEPOINT_LIMIT = 2 }; /* a transaction's, and that of a script in it */

typedef struct journal {
    batch *records; /* where records are appended; NULL while there is no replica or log */
    event label;    /* see journal_label */

    list_node observers;
    batch notices; /* for the observers, at the next commit */
    batch hidden;  /* dead keys that could not be deleted when they were met */

    int group_depth;
    moment pinned_at;  /* the time at which the outermost group began */
    uint64_t removals; /* counts the changes by which commands have taken keys or members away */

    uint64_t noted_removals; /* the store's removal_listener counts its notes here, and a rollback takes them back */

    struct {
        int depth; /* the number of savepoints; the log is open while there is one */
        savepoint savepoints[SAVEPOINT_LIMIT];
        buffer steps;
        meter held; /* the steps, and what they keep alive */
        size_t object_count;
    } undo;
} journal;

/* Adds or removes an observer. Changes cost less while there is none. */
void store_observe(struct store *store, observer *observer, bool observing);

/* Outside a group: deletes the dead keys that lookups had to leave, and tells the observers of all changes so far. */
void store_commit(struct store *store);

/* While the journal is muted, no observer is told anything, and none may be added or removed. Unmuting takes the list
 * that muting returned. */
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

/* Sets the event for the next change that has none of its own. A delete, a deadline and a rename have their own. */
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
