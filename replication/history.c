#include "replication/history.h"

#include "proto/frame.h"

static const char hex_digits[] = "0123456789abcdef";

void history_make_id(char id[static HISTORY_ID_BYTES + 1], generator *generator) {
    for (size_t i = 0; i < HISTORY_ID_BYTES; i++) id[i] = hex_digits[random_below(generator, 16)];
    id[HISTORY_ID_BYTES] = '\0';
}

position line_position(const history_line *line, uint64_t offset) {
    size_t index = 0;
    while (index + 1 < line->count && offset < line->histories[index + 1].end) index++;
    return (position){line->histories[index].term, offset};
}

void line_branch(history_line *line, uint64_t offset, generator *generator) {
    uint64_t term = line_position(line, offset).term;
    line->histories[0].end = offset;
    for (size_t i = 1; i < line->count; i++) line->histories[i].end = MIN(line->histories[i].end, offset);
    line->count = MIN(line->count + 1, LINE_LIMIT);
    memmove(line->histories + 1, line->histories, (line->count - 1) * sizeof(history));
    history_make_id(line->histories[0].id, generator);
    line->histories[0].term = term;
}

bool line_holds(const history_line *line, uint64_t end, const Wire__History *position) {
    for (size_t i = 0; i < line->count; i++)
        if (slice_equals(slice_of_field(position->id), slice_of(line->histories[i].id)))
            return position->end <= end && (i == 0 || position->end <= line->histories[i].end);
    return false;
}

Wire__History line_describe(const history_line *line, size_t index, uint64_t end) {
    Wire__History message = WIRE__HISTORY__INIT;
    message.id = field_of_slice(slice_of(line->histories[index].id));
    message.end = index ? line->histories[index].end : end;
    message.term = line->histories[index].term;
    return message;
}

bool line_read(history_line *line, Wire__History *const *messages, size_t count) {
    if (count == 0 || count > LINE_LIMIT) return false;
    *line = (history_line){.count = count};
    for (size_t i = 0; i < count; i++) {
        history *history = &line->histories[i];
        if (messages[i]->id.len != HISTORY_ID_BYTES || messages[i]->end > INT64_MAX) return false;
        slice_copy(history->id, slice_of_field(messages[i]->id));
        history->end = messages[i]->end;
        history->term = messages[i]->term;
        if (strspn(history->id, hex_digits) != HISTORY_ID_BYTES) return false;
    }
    return true;
}
