/* The changes to hashes, lists, sets and sorted sets. change.h declares those that commands use. */
#pragma once

#include "server/store/edit.h"

/* As store_remove_member and store_remove_elements, but an emptied collection stays: a replica waits for the Delete. */
bool edit_remove_member(key_ref *ref, slice name);
void edit_remove_elements(key_ref *ref, size_t position, size_t count);

/* The kind of record that puts a member into a hash, a set or a sorted set. */
static inline record_kind member_record_kind(value_type type) {
    return type == TYPE_HASH ? RECORD_PUT_FIELD : type == TYPE_SET ? RECORD_PUT_MEMBER : RECORD_PUT_SCORE;
}

/* That record, without its key. */
static inline record member_record(value_type type, const member *member) {
    return (record){member_record_kind(type), .member = member->name, .value = member->value,
                    .number = number_of_score(member->score)};
}
