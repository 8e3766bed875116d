#include "replication/history.h"

#include "proto/frame.h"

static const char hex_digits[] = "0123456789abcdef";

void history_make_id(char id[static HISTORY_ID_BYTES + 1], generator *generator) {
    for (size_t i = 0; i < HISTORY_ID_BYTES; i++) id[i] = hex_digits[random_below(generator, 16)];
    id[HISTORY_ID_BYTES] = '\0';
}

position lineage_position(const lineage *lineage, uint64_t offset) {
    size_t index = 0;
    while (index + 1 < lineage->count && offset < lineage->histories[index + 1].end) index++;
    return (position){lineage->histories[index].term, offset};
}

void lineage_branch(lineage *lineage, uint64_t offset, generator *generator) {
    uint64_t term = lineage_position(lineage, offset).term;
    lineage->histories[0].end = offset;
    for (size_t i = 1; i < lineage->count; i++) lineage->histories[i].end = MIN(lineage->histories[i].end, offset);
    lineage->count = MIN(lineage->count + 1, LINEAGE_LIMIT);
    memmove(lineage->histories + 1, lineage->histories, (lineage->count - 1) * sizeof(history));
    history_make_id(lineage->histories[0].id, generator);
    lineage->histories[0].term = term;
}

bool lineage_holds(const lineage *lineage, uint64_t end, const Wire__History *position) {
    for (size_t i = 0; i < lineage->count; i++)
        if (slice_equals(slice_of_field(position->id), slice_of(lineage->histories[i].id)))
            return position->end <= end && (i == 0 || position->end <= lineage->histories[i].end);
    return false;
}

bool lineages_overlap(const lineage *one, const lineage *other) {
    for (size_t i = 0; i < one->count; i++)
        for (size_t j = 0; j < other->count; j++)
            if (strcmp(one->histories[i].id, other->histories[j].id) == 0) return true;
    return false;
}

Wire__History lineage_describe(const lineage *lineage, size_t index, uint64_t end) {
    Wire__History message = WIRE__HISTORY__INIT;
    message.id = field_of_slice(slice_of(lineage->histories[index].id));
    message.end = index ? lineage->histories[index].end : end;
    message.term = lineage->histories[index].term;
    return message;
}

bool lineage_read(lineage *lineage, Wire__History *const *messages, size_t count) {
    if (count == 0 || count > LINEAGE_LIMIT) return false;
    *lineage = (struct lineage){.count = count};
    for (size_t i = 0; i < count; i++) {
        history *history = &lineage->histories[i];
        if (messages[i]->id.len != HISTORY_ID_BYTES || messages[i]->end > INT64_MAX) return false;
        slice_copy(history->id, slice_of_field(messages[i]->id));
        history->end = messages[i]->end;
        history->term = messages[i]->term;
        if (strspn(history->id, hex_digits) != HISTORY_ID_BYTES) return false;
    }
    return true;
}
