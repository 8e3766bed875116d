#include "server/store/types/pieces.h"

typedef struct cutter {
    batch *batch;
    int database;
    const entry *entry;
    size_t until_bytes;
} cutter;

static void append(const cutter *cutter, record piece) {
    piece.database = cutter->database;
    piece.key = entry_key(cutter->entry);
    batch_append(cutter->batch, &piece);
}

static bool is_full(const cutter *cutter) { return batch_bytes(cutter->batch) >= cutter->until_bytes; }

static bool cut_string(const cutter *cutter, transfer *transfer) {
    slice rest = slice_after(entry_string(cutter->entry), transfer->position);
    slice piece = slice_first(rest, is_full(cutter) ? 1 : cutter->until_bytes - batch_bytes(cutter->batch));
    int64_t held = (int64_t)transfer->position;
    if (transfer->has_begun)
        append(cutter, (record){RECORD_SPLICE, .value = piece, .number = held, .count = held});
    else
        append(cutter, (record){RECORD_PUT, .value = piece, .number = entry_deadline_ms(cutter->entry)});
    transfer->position += piece.length;
    return piece.length == rest.length;
}

static bool cut_list(const cutter *cutter, transfer *transfer) {
    walker walker;
    walker_start(&walker, cutter->entry, transfer->position, false);
    for (member each; walker_next(&walker, &each);) {
        append(cutter, (record){RECORD_INSERT, .member = each.name, .number = (int64_t)transfer->position++});
        if (is_full(cutter)) break;
    }
    return !walker.left;
}

record member_record(value_type type, const member *member) {
    record_kind kind = type == TYPE_HASH ? RECORD_PUT_FIELD : type == TYPE_SET ? RECORD_PUT_MEMBER : RECORD_PUT_SCORE;
    return (record){kind, .member = member->name, .value = member->value, .number = number_of_score(member->score)};
}

static void append_member(void *context, const member *member) {
    const cutter *cutter = context;
    append(cutter, member_record(cutter->entry->type, member));
}

static bool cut_members(cutter *cutter, transfer *transfer) {
    do transfer->position = collection_scan(cutter->entry, transfer->position, append_member, cutter);
    while (transfer->position && !is_full(cutter));
    return transfer->position == 0;
}

bool pieces_append(batch *batch, int database, const entry *entry, transfer *transfer, size_t until_bytes) {
    cutter cutter = {batch, database, entry, until_bytes};
    if (entry->type != TYPE_STRING && !transfer->has_begun)
        append(&cutter, (record){RECORD_CREATE, .number = entry_deadline_ms(entry), .count = entry->type});
    bool is_whole = entry->type == TYPE_STRING ? cut_string(&cutter, transfer)
                    : entry->type == TYPE_LIST ? cut_list(&cutter, transfer)
                                               : cut_members(&cutter, transfer);
    transfer->has_begun = true;
    return is_whole;
}

void pieces_follow(transfer *transfer, const record *record) {
    uint64_t position = (uint64_t)record->number;
    if (!transfer->has_begun || position > transfer->position) return;
    if (record->kind == RECORD_INSERT) transfer->position++;
    if (record->kind == RECORD_REMOVE_RANGE)
        transfer->position -= MIN((uint64_t)record->count, transfer->position - position);
}
