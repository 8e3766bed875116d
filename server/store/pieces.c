#include "server/store/pieces.h"

bool pieces_append(batch *batch, int database, const entry *entry, transfer *transfer, size_t until_bytes) {
    slice rest = slice_after(entry_string(entry), transfer->position);
    record piece = {RECORD_PUT, .database = database, .key = entry_key(entry), .number = entry_deadline_ms(entry)};
    piece.value = slice_first(rest, until_bytes - MIN(until_bytes - 1, batch_bytes(batch)));
    if (transfer->has_begun) {
        piece.kind = RECORD_SPLICE;
        piece.number = piece.count = (int64_t)transfer->position;
    }
    batch_append(batch, &piece);
    *transfer = (struct transfer){true, transfer->position + piece.value.length};
    return piece.value.length == rest.length;
}
