#include "server/store/types/run.h"

const char *item_read(const char *item, value_type type, member *member) {
    const char *second = cell_end(item);
    member->name = cell_text(item, member->digits[0]);
    member->deadline_ms = type == TYPE_HASH ? cell_deadline_ms(second) : NEVER;
    if (member->deadline_ms != NEVER) second += DEADLINE_PREFIX_BYTES;
    member->value = type == TYPE_HASH ? cell_text(second, member->digits[1]) : SLICE("");
    member->score = type == TYPE_SORTED_SET ? cell_score(second) : 0;
    return type_has_pairs(type) ? cell_end(second) : second;
}

bool item_is_before(const char *item, const bound *bound) {
    if (bound->has_score) {
        double score = cell_score(cell_end(item));
        if (score != bound->score) return score < bound->score;
    }
    char digits[INTEGER_TEXT_BYTES];
    int order = bound->has_name ? slice_compare(cell_text(item, digits), bound->name) : 0;
    return order ? order < 0 : bound->is_after_equals;
}

/* Names tend to differ at their ends, so comparing the last byte first rejects most of them. */
static bool is_same_cell(const char *at, const char *end, const cell *sought) {
    slice tail = sought->tail;
    if ((size_t)(end - at) != cell_size(sought) || (tail.length && end[-1] != tail.data[tail.length - 1])) return false;
    for (size_t i = 1; i < sought->head_bytes; i++)
        if ((uint8_t)at[i] != sought->head[i]) return false;
    return slice_equals((slice){at + sought->head_bytes, tail.length}, tail);
}

static bool is_outside_name(const char *at, slice name, uint8_t fingerprint) {
    char digits[INTEGER_TEXT_BYTES];
    return (uint8_t)*at == CELL_OUTSIDE && (uint8_t)at[1] == fingerprint && slice_equals(cell_text(at, digits), name);
}

static spot run_end(run run) { return (spot){run.count, run.bytes}; }

spot run_find(run run, slice name, uint8_t fingerprint) {
    cell sought = cell_of_text(name);
    bool has_pairs = type_has_pairs(run.type);
    const char *item = run.items;
    for (size_t index = 0; index < run.count; index++) {
        const char *name_end = cell_end(item), *end = has_pairs ? cell_end(name_end) : name_end;
        if ((uint8_t)*item == sought.head[0] ? is_same_cell(item, name_end, &sought)
                                             : is_outside_name(item, name, fingerprint))
            return (spot){index, (size_t)(item - run.items), (size_t)(end - item)};
        item = end;
    }
    return run_end(run);
}

static const char *skip(const char *item, size_t count, value_type type) {
    for (count *= type_has_pairs(type) ? 2 : 1; count; count--) item = cell_end(item);
    return item;
}

spot run_span(run run, size_t index, size_t count) {
    if (index == run.count) return run_end(run);
    const char *start = skip(run.items, index, run.type);
    const char *end = count >= run.count - index ? run.items + run.bytes : skip(start, count, run.type);
    return (spot){index, (size_t)(start - run.items), (size_t)(end - start)};
}

deadline_tally run_tally_deadlines(run run, int64_t until_ms) {
    deadline_tally tally = {.earliest_ms = NEVER, .earliest_after_ms = NEVER};
    for (const char *item = run.items, *value; item < run.items + run.bytes; item = cell_end(value)) {
        value = cell_end(item);
        int64_t deadline_ms = cell_deadline_ms(value);
        tally.earliest_ms = MIN(tally.earliest_ms, deadline_ms);
        if (deadline_ms > until_ms)
            tally.earliest_after_ms = MIN(tally.earliest_after_ms, deadline_ms);
        else
            tally.count_until++;
    }
    return tally;
}

spot run_seek(run run, const bound *bound) {
    const char *item = run.items;
    size_t index = 0;
    for (const char *score; bound->has_score && index < run.count; index++, item = cell_end(score))
        if (cell_score(score = cell_end(item)) >= bound->score) break;
    for (; index < run.count && item_is_before(item, bound); index++) item = item_end(item, run.type);
    return (spot){index, (size_t)(item - run.items)};
}

void run_splice(run run, spot spot, const item *item) {
    char *at = (char *)run.items + spot.offset;
    if (item_size(item) != spot.bytes)
        memmove(at + item_size(item), at + spot.bytes, run.bytes - spot.offset - spot.bytes);
    if (item) cell_write(cell_write(at, &item->name), &item->second);
}

static void resize_block(block **resized, size_t bytes, meter *meter) {
    uint32_t count = *resized ? (*resized)->count : 0;
    *resized = memory_resize(meter, *resized, *resized ? sizeof(block) + (*resized)->bytes : 0, sizeof(block) + bytes);
    (*resized)->bytes = (uint32_t)bytes;
    (*resized)->count = count;
}

void block_splice(block **block, spot spot, size_t removed, const item *item, meter *meter) {
    size_t old_bytes = *block ? (*block)->bytes : 0, bytes = old_bytes - spot.bytes + item_size(item);
    if (!bytes) {
        block_free(*block, meter);
        *block = NULL;
        return;
    }
    if (bytes > old_bytes) resize_block(block, bytes, meter);
    run_splice((run){(*block)->items, old_bytes}, spot, item);
    if (bytes < old_bytes) resize_block(block, bytes, meter);
    (*block)->count = (uint32_t)((*block)->count - removed + (item != NULL));
}

void block_append(block **block, run run, meter *meter) {
    if (!run.count) return;
    size_t old_bytes = *block ? (*block)->bytes : 0;
    resize_block(block, old_bytes + run.bytes, meter);
    memcpy((*block)->items + old_bytes, run.items, run.bytes);
    (*block)->count += (uint32_t)run.count;
}

void run_release(run run, meter *meter) {
    for (const char *at = run.items; at < run.items + run.bytes; at = cell_end(at)) cell_release(at, meter);
}

void block_free(block *block, meter *meter) {
    if (block) memory_free(meter, block, sizeof *block + block->bytes);
}

block *block_move(block *block, bool with_strings, mover *mover) {
    if (!block) return NULL;
    block = memory_move(mover, block, sizeof *block + block->bytes);
    for (char *at = block->items; with_strings && at < block->items + block->bytes; at = (char *)cell_end(at))
        if (mover_wants(mover, cell_outside_block(at))) cell_relocate(at);
    return block;
}
