/* The changes to hashes, lists, sets and sorted sets. change.h declares those that commands use. */
#pragma once

#include "server/store/edit.h"

/* As store_remove_member and store_remove_elements, but an emptied collection stays: a replica waits for the Delete. */
bool edit_remove_member(key_ref *ref, slice name);
void edit_remove_elements(key_ref *ref, size_t position, size_t count);

/* Writes the records and the notice for all members of a collection that has been filled at once, after its Create.
 * That needs no undo steps, since undoing the Create drops the whole value. */
void edit_record_members(const key_ref *ref);

/* The `copy` of type_operations.h. */
void edit_copy_collection(const entry *from, key_ref *to);

/* Saves the undo step and writes the record for a member that is about to be removed. */
void edit_note_removal(const key_ref *ref, slice name, const char *item);

/* Removes a dead field, which must be there, and deletes the hash if that was its last. */
void edit_expire_field(key_ref *ref, const member *dead, event event);

/* The record that puts a member into a hash, a set or a sorted set, without its key. */
static inline record member_record(value_type type, const member *member) {
    if (type == TYPE_HASH && member->is_compressed)
        return (record){RECORD_PUT_COMPRESSED_FIELD, .member = member->name, .value = member->value,
                        .number = member->deadline_ms, .count = 1};
    if (type == TYPE_HASH)
        return (record){member->deadline_ms == NEVER ? RECORD_PUT_FIELD : RECORD_PUT_EXPIRING_FIELD,
                        .member = member->name, .value = member->value, .number = member->deadline_ms};
    return (record){type == TYPE_SET ? RECORD_PUT_MEMBER : RECORD_PUT_SCORE, .member = member->name,
                    .number = number_of_score(member->score)};
}

/* The reverse. A RECORD_PUT_FIELD that has been read from a batch has the number 0. An undo step has no kind,
 * but keeps the count. */
static inline void member_of_record(value_type type, const record *record, member *member) {
    member->name = record->member;
    member->value = record->value;
    member->is_compressed = record->kind == RECORD_PUT_COMPRESSED_FIELD || record->count;
    member->score = type == TYPE_SORTED_SET ? score_of_number(record->number) : 0;
    member->deadline_ms = type == TYPE_HASH && record->number ? record->number : NEVER;
}
