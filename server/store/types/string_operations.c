/* The tables of operations of plain and of compressed strings. */
#include "server/store/change.h"

/* Redis calls a string of up to this length embedded. */
enum { EMBEDDED_BYTES = 44 };

static const char *encoding(const entry *entry) {
    slice string = entry_string(entry);
    int64_t integer;
    return parse_integer(string, &integer) ? "int" : string.length <= EMBEDDED_BYTES ? "embstr" : "raw";
}

static void copy(const entry *from, key_ref *to) {
    store_put_plain_string(to, entry_string(from), entry_deadline_ms(from));
}

/* A string is one block, which must not wait on another thread behind the freeing of a whole database. */
static void free_at_once(large_value *value) {
    blob *shared = ((large_string *)value)->shared;
    if (shared) large_string_abandon(shared);
    large_string_free(value);
}

/* A string is sent as a growing prefix. The cursor's position is the length that the receiver holds. */
static bool append_piece(const piece_writer *writer, transfer *transfer) {
    slice rest = slice_after(entry_string(writer->entry), transfer->cursor.position);
    slice piece = slice_first(rest, piece_is_full(writer) ? 1 : writer->until_bytes - batch_bytes(writer->batch));
    int64_t held = (int64_t)transfer->cursor.position;
    if (transfer->has_begun)
        piece_append(writer, (record){RECORD_SPLICE, .value = piece, .number = held, .count = held});
    else
        piece_append(writer, (record){RECORD_PUT, .value = piece, .number = entry_deadline_ms(writer->entry)});
    transfer->cursor.position += piece.length;
    return piece.length == rest.length;
}

/* The record says how long the string was on the primary. A shorter one here is the start of a string that a snapshot
 * is still sending, and takes only the part of the splice that falls inside it. */
static bool apply(key_ref *ref, const record *splice, bool is_loading) {
    if (splice->kind != RECORD_SPLICE) return false;
    size_t held = entry_string(ref->entry).length, offset = (size_t)splice->number;
    if (held >= (size_t)splice->count) {
        store_splice_string(ref, offset, splice->value);
        return true;
    }
    if (is_loading && offset < held) store_splice_string(ref, offset, slice_first(splice->value, held - offset));
    return is_loading;
}

const type_operations string_operations = {
    .name = "string",
    .encoding = encoding,
    .copy = copy,
    .free = large_string_free,
    .free_at_once = free_at_once,
    .defragment = large_string_move,
    .append_piece = append_piece,
    .apply = apply,
};

static const char *compressed_encoding(const entry *entry) {
    _Static_assert((int)COMPRESSIBLE_LEAST_BYTES > (int)EMBEDDED_BYTES, "the encoding follows from the length");
    (void)entry;
    return "raw";
}

static void copy_compressed(const entry *from, key_ref *to) {
    store_put_compressed_string(to, entry_string(from), entry_deadline_ms(from));
}

static bool append_compressed(const piece_writer *writer, transfer *transfer) {
    (void)transfer;
    piece_append(writer, (record){RECORD_PUT_COMPRESSED, .value = entry_string(writer->entry),
                                  .number = entry_deadline_ms(writer->entry)});
    return true;
}

/* A Recode makes the string plain before any change to a part of it. */
static bool apply_to_compressed(key_ref *ref, const record *record, bool is_loading) {
    (void)ref, (void)record, (void)is_loading;
    return false;
}

const type_operations compressed_string_operations = {
    .name = "string",
    .encoding = compressed_encoding,
    .copy = copy_compressed,
    .free = large_string_free,
    .free_at_once = free_at_once,
    .defragment = large_string_move,
    .append_piece = append_compressed,
    .apply = apply_to_compressed,
};
