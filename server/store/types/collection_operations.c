/* The tables of operations for lists, whose elements go by position, and for hashes, sets and sorted sets, whose
 * members go by name. */
#include "server/store/prefetch.h"
#include "server/store/types/change_collection.h"
#include "server/store/types/contents.h"

/* About what a list's element takes in a batch, beside its own bytes. */
enum { RECORD_OVERHEAD_BYTES = 8 };

static bool is_empty(const entry *collection) { return !collection_count(collection); }

/* A list is sent as a growing prefix. The cursor's position is the number of elements that the receiver holds. */
static bool append_list_piece(const piece_writer *writer, transfer *transfer) {
    if (!transfer->has_begun) piece_append_create(writer);
    walker walker;
    walker_start(&walker, writer->entry, transfer->cursor.position, false);
    for (member each; walker_next(&walker, &each);) {
        piece_append(writer,
                     (record){RECORD_INSERT, .member = each.name, .number = (int64_t)transfer->cursor.position++});
        if (piece_is_full(writer)) break;
    }
    return !walker.left;
}

/* The receiver applies the part of the record that falls inside its prefix, which changes the prefix's length. */
static size_t follow_list_record(value_cursor *cursor, const record *record) {
    uint64_t position = (uint64_t)record->number;
    if (position > cursor->position)
        return record->kind == RECORD_INSERT ? record->member.length + RECORD_OVERHEAD_BYTES : 0;
    if (record->kind == RECORD_INSERT) cursor->position++;
    if (record->kind == RECORD_REMOVE_RANGE)
        cursor->position -= MIN((uint64_t)record->count, cursor->position - position);
    return 0;
}

/* A list that a snapshot is still sending takes only the part of a record that falls inside the prefix that it has. */
static bool apply_to_list(key_ref *ref, const record *record, bool is_loading) {
    if (record->kind != RECORD_INSERT && record->kind != RECORD_REMOVE_RANGE) return false;
    size_t held = collection_count(ref->entry), position = (size_t)record->number, count = (size_t)record->count;
    if (position > held || (count > held - position && !is_loading)) return is_loading;
    if (record->kind == RECORD_INSERT)
        store_insert_element(ref, position, record->member);
    else
        edit_remove_elements(ref, position, MIN(count, held - position));
    return true;
}

static void append_member(void *context, const member *member) {
    const piece_writer *writer = context;
    piece_append(writer, member_record(writer->entry->type, member));
}

/* Members are sent by a scan, as HSCAN does it. That may send one twice, which does no harm. */
static bool append_members_piece(const piece_writer *writer, transfer *transfer) {
    if (!transfer->has_begun) piece_append_create(writer);
    uint64_t *cursor = &transfer->cursor.position;
    do *cursor = collection_scan(writer->entry, *cursor, append_member, (void *)writer);
    while (*cursor && !piece_is_full(writer));
    return *cursor == 0;
}

static bool puts_member_of(record_kind kind, value_type type) {
    if (type == TYPE_HASH)
        return kind == RECORD_PUT_FIELD || kind == RECORD_PUT_EXPIRING_FIELD || kind == RECORD_PUT_COMPRESSED_FIELD ||
               kind == RECORD_RECODE_FIELD;
    return kind == (type == TYPE_SET ? RECORD_PUT_MEMBER : RECORD_PUT_SCORE);
}

static bool apply_to_members(key_ref *ref, const record *record, bool is_loading) {
    value_type type = ref->entry->type;
    member changed;
    if (record->kind == RECORD_REMOVE_MEMBER) return edit_remove_member(ref, record->member) || is_loading;
    if (record->kind == RECORD_FIELD_DEADLINE && type == TYPE_HASH) {
        if (!collection_find(ref->entry, record->member, &changed)) return is_loading;
        store_set_field_deadline(ref, record->member, changed.deadline_ms, record->number);
        return true;
    }
    if (!puts_member_of(record->kind, type)) return false;
    member_of_record(type, record, &changed);
    if (changed.is_compressed && !store_accepts_compressed(ref->store, changed.value, is_loading)) return false;
    if (record->kind != RECORD_RECODE_FIELD)
        store_put_member(ref, type, &changed);
    else if (collection_find(ref->entry, changed.name, NULL))
        store_set_field_form(ref, &changed);
    else
        return is_loading;
    return true;
}

static block **locate_bucket(const large_value *value, const coming_lookup *lookup) {
    const slice *name = value->type == TYPE_SORTED_SET ? lookup->scored_member : lookup->member;
    const large_collection *large = (const large_collection *)value;
    return name ? large_bucket(large, buckets_index_of(&large->by_name, hash_of(large->secret, *name))) : NULL;
}

#define ANY_COLLECTION                                                                                                 \
    .encoding = collection_encoding, .create = contents_create, .copy = edit_copy_collection,                          \
    .free = large_collection_free, .defragment = large_collection_move, .defragment_part = large_move_part,            \
    .is_incomplete = is_empty
#define BY_POSITION .append_piece = append_list_piece, .follow_record = follow_list_record, .apply = apply_to_list
#define BY_NAME .append_piece = append_members_piece, .apply = apply_to_members, .locate_block = locate_bucket

const type_operations list_operations = {"list", ANY_COLLECTION, BY_POSITION,
                                         .is_quick_to_free = large_is_quick_to_free};
const type_operations set_operations = {"set", ANY_COLLECTION, BY_NAME};
const type_operations sorted_set_operations = {"zset", ANY_COLLECTION, BY_NAME};
const type_operations hash_operations = {"hash", ANY_COLLECTION, BY_NAME};
