/* All that the store knows of a value type. Each type defines one of these tables in server/store/types/, and has a row
 * in proto/value_types.h. Deadlines, renaming, deleting and eviction work on whole entries, and need nothing from it.
 *
 * Size: a value lies in its entry, or starts with a large_value and allocates all of its memory from that one's meter.
 * The store reads a value's size from there.
 *
 * Undo: a type's commands and its `apply` call the same change functions, which are built from edit.h. Each of those
 * hands edit_save the function that reverses it, so undoing is found by change and not by type.
 *
 * Time: a read for a client may depend on the time, to hide the parts of a value that have expired. Commands
 * take it from `store->now`, and DUMP passes it to the RDB codec. `copy`, `apply` and `append_piece` must not depend on
 * it: expired parts are replicated like live ones, until a record removes them. */
#pragma once

#include "proto/batch.h"
#include "server/store/entry.h"

struct block;
struct coming_lookup;
struct key_ref;

/* A position in a value that stays meaningful while the value changes. It starts zeroed, and the type decides what the
 * fields mean. There is room for a part of the value, a 128-bit id within that part, and another within that. */
typedef struct value_cursor {
    uint64_t part, position, subposition, inner_position, inner_subposition;
} value_cursor;

/* How much of one value a snapshot has sent. It starts zeroed. */
typedef struct transfer {
    bool has_begun;
    value_type type; /* once it has begun */
    value_cursor cursor;
} transfer;

/* Where the records that rebuild one entry go. */
typedef struct piece_writer {
    batch *batch;
    int database;
    const entry *entry;
    size_t until_bytes; /* the size of the batch at which the piece ends */
} piece_writer;

typedef struct type_operations {
    /* The replies of TYPE and of OBJECT ENCODING. */
    const char *name;
    const char *(*encoding)(const entry *entry);

    /* Returns an entry with an empty value, in no table yet. NULL for a type that begins with a Put, not a Create. */
    entry *(*create)(const struct key_ref *ref, value_type type, int64_t deadline_ms);

    /* Replaces what `to` holds with a copy of the value and its deadline, through the change layer. */
    void (*copy)(const entry *from, struct key_ref *to);

    /* Frees a large value. Any thread may call it, once the value's meter has no parent. */
    void (*free)(large_value *value);

    /* Optional: frees a large value on the loop's thread, for a type that does so quickly at any size. */
    void (*free_at_once)(large_value *value);

    /* Optional: whether `free` takes well under a millisecond for this value, although it is large. The loop's thread
     * then calls it, and can use the memory again at once. */
    bool (*is_quick_to_free)(const large_value *value);

    /* Defragments a large value's own block, and returns its new address. */
    large_value *(*defragment)(large_value *value, mover *mover);

    /* Optional: defragments the next few of its other blocks. Returns false if none were left. */
    bool (*defragment_part)(large_value *value, value_cursor *cursor, mover *mover);

    /* For snapshots: appends the next records that rebuild the value, until the writer is full. Each call must make
     * progress, and the first must start with a Put or a Create. Returns whether the whole value has now been sent. */
    bool (*append_piece)(const piece_writer *writer, transfer *transfer);

    /* Optional: is shown each live record that names a partly sent value, and adjusts the cursor to what that record
     * does on the receiver. Returns about how many bytes the record adds to what is still to be sent. */
    size_t (*follow_record)(value_cursor *cursor, const record *record);

    /* Applies a record to a key of this type. Returns false if the record is of another type's kind, or does not fit
     * the value. With `is_loading`, the value may be only partly there, and the record is clipped to that part. */
    bool (*apply)(struct key_ref *ref, const record *record, bool is_loading);

    /* Optional: whether the value is one that commands must never see, such as an empty list. A replica has such a
     * value between a Create and the first member, and between the removal of the last member and the Delete. */
    bool (*is_incomplete)(const entry *entry);

    /* Optional, for prefetching: where a large value keeps the pointer to the block that a lookup will read, or NULL.
     */
    struct block **(*locate_block)(const large_value *value, const struct coming_lookup *lookup);
} type_operations;

#define DECLARE_OPERATIONS(constant, operations, codec) extern const type_operations operations;
VALUE_TYPES(DECLARE_OPERATIONS)
#undef DECLARE_OPERATIONS
extern const type_operations compressed_string_operations;

extern const type_operations *const operations_by_type[ENTRY_TYPE_COUNT];

static inline const type_operations *operations_of(value_type type) { return operations_by_type[type]; }

static inline const char *value_type_name(value_type type) { return operations_of(type)->name; }

/* Appends a record, with the key and the database of the writer's entry. */
static inline void piece_append(const piece_writer *writer, record piece) {
    piece.database = writer->database;
    piece.key = entry_key(writer->entry);
    batch_append(writer->batch, &piece);
}

/* Appends the Create with which the entry's first piece starts. */
static inline void piece_append_create(const piece_writer *writer) {
    piece_append(writer,
                 (record){RECORD_CREATE, .number = entry_deadline_ms(writer->entry), .count = writer->entry->type});
}

static inline bool piece_is_full(const piece_writer *writer) {
    return batch_bytes(writer->batch) >= writer->until_bytes;
}
