/* The steps that a change is built from: tell the guard, save how to undo it, make it, and write its record. Only for
 * the files of the store and its value types. */
#pragma once

#include "server/store/change.h"

static inline bool edit_is_undoable(const key_ref *ref) { return ref->store->journal.undo.depth; }

/* Tells the store's guard of a change that is about to be made. The arguments after `ref` fill in a coming_change. It
 * is a macro so that they cost nothing without a guard. */
#define EDIT_PREPARE(ref, ...)                                                                                         \
    ((ref)->store->guard ? (ref)->store->guard->before((ref)->store->guard, (ref), &(coming_change){__VA_ARGS__})      \
                         : (void)0)

/* Fills in the record's key and database. */
static inline record *edit_about(const key_ref *ref, record *record) {
    record->database = ref->keyspace->database;
    record->key = ref->key;
    return record;
}

/* Writes the record of a change to the key, and queues its notice. */
void edit_record(const key_ref *ref, record *record);

/* The same, with the event that the running command or record has set with journal_label. */
static inline void edit_record_labelled(const key_ref *ref, record *record) {
    record->event = journal_take_label(&ref->store->journal);
    /* The client has stated a TTL, which may happen to end when the rule's did. */
    if (record->event == EVENT_SET_EXPIRING && ref->entry) entry_mark_rule_deadline(ref->entry, false);
    edit_record(ref, record);
}

/* Like edit_record_labelled, but observers are told only if there is an event. */
void edit_record_quietly(const key_ref *ref, record *record);

/* Notes how to undo a change to the key, if the undo log is open. */
static inline void edit_save(const key_ref *ref, undo_function *undo, record *saved) {
    if (edit_is_undoable(ref)) journal_save(&ref->store->journal, undo, edit_about(ref, saved), NULL, 0);
}

/* Puts a new entry, or none, under the key. The old one is freed, or kept in the undo log. */
void edit_install(key_ref *ref, entry *replacement);

/* Tells the store's listener that the key is about to leave its database. */
static inline void edit_tell_key_removal(const key_ref *ref, removal_reason reason) {
    const removal_listener *listener = &ref->store->removals;
    if (listener->context) listener->note_key(listener->context, ref, reason);
}
