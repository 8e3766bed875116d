/* What the operations of change.h are made of. For the store's own files. */
#pragma once

#include "server/store/change.h"

static inline bool edit_is_undoable(const place *place) { return place->store->journal.undo.depth; }

/* Fills in the record's key and database. */
static inline record *edit_about(const place *place, record *record) {
    record->database = place->keyspace->database;
    record->key = place->key;
    return record;
}

/* Writes the record of a change to the place's key, and queues its notice. */
void edit_record(const place *place, record *record);

/* Notes how to undo a change to the place's key, if the undo log is open. */
static inline void edit_save(const place *place, undo_function *undo, record *saved) {
    if (edit_is_undoable(place)) journal_save(&place->store->journal, undo, edit_about(place, saved), NULL, 0);
}

/* Puts a new entry, or none, in the place. The old one is freed, or kept for undoing. */
void edit_install(place *place, entry *replacement);

/* As in change.h, but an empty collection stays: a replica waits for the Delete. */
bool edit_remove_member(place *place, slice name);
void edit_remove_elements(place *place, size_t position, size_t count);

void edit_copy_collection(const entry *from, place *to);
