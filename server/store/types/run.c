#include "server/store/types/run.h"

const char *item_read(const char *item, value_type type, member *member) {
    const char *second = cell_end(item);
    member->name = cell_text(item, member->digits[0]);
    member->deadline_ms = type == TYPE_HASH ? cell_deadline_ms(second) : NEVER;
    if (member->deadline_ms != NEVER) second += DEADLINE_PREFIX_BYTES;
    member->value = type == TYPE_HASH ? cell_text(second, member->digits[1]) : SLICE("");
    member->is_compressed = type == TYPE_HASH && cell_is_compressed(second);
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

static spot run_end(run run) { return (spot){run.count, run.bytes}; }

/* A scan waits for each cell's first byte before it can load the next. Where cells have equal sizes, as they often do,
 * it can guess their addresses and only check the guess, which is several times as fast. */
enum { GUESSED_CELLS = 8, LONG_RUN = 24, SHAPES_TRIED = 4 };

/* The size of each of the next GUESSED_CELLS cells, if there are that many and they start alike. Otherwise 0. */
static inline size_t common_size(const char *at, const char *end) {
    size_t size = (size_t)(cell_end(at) - at);
    if ((uint8_t)*at >= CELL_LONG || (size_t)(end - at) < GUESSED_CELLS * size) return 0;
    int differences = 0;
#pragma GCC unroll 8
    for (size_t i = 1; i < GUESSED_CELLS; i++) differences |= at[i * size] ^ *at;
    return differences ? 0 : size;
}

/* The size of each item from this index on, if it is known that they all have one. Otherwise 0. Ascending integers that
 * are not negative never get shorter, so it is enough that their bytes add up. */
static inline size_t size_of_the_rest(run set, const char *item, size_t index) {
    if (!set.has_only_integers) return 0;
    size_t size = (size_t)(cell_end(item) - item);
    return (size_t)(set.items + set.bytes - item) == size * (set.count - index) && !(item[size - 1] & 0x80) ? size : 0;
}

/* A binary search without branches, which the CPU could not predict. Each step waits for the one before, so it begins
 * with steps that choose among quarters, whose three loads overlap. */
static spot bisect(run set, const char *item, size_t index, size_t size, int64_t integer) {
    size_t count = set.count - index;
    for (; count >= 4; count -= count / 4 * 3) {
        size_t quarter_bytes = count / 4 * size, passed = 0;
#pragma GCC unroll 3
        for (size_t i = 1; i < 4; i++) passed += integer_before(item + i * quarter_bytes, size) < integer;
        item += passed * quarter_bytes;
        index += passed * (count / 4);
    }
    for (; count > 1; count -= count / 2) {
        size_t half = count / 2, is_past = -(size_t)(integer_before(item + half * size, size) < integer);
        item += half * size & is_past;
        index += half & is_past;
    }
    int64_t found = integer_before(item + size, size);
    size_t step = found < integer;
    return (spot){index + step, (size_t)(item - set.items) + step * size, found == integer ? size : 0};
}

spot run_seek_integer(run set, int64_t integer) {
    const char *item = set.items, *end = item + set.bytes;
    size_t index = 0;
    /* An integer that is not negative is greater than all those with shorter cells. */
    uint8_t sought_first = set.has_only_integers && integer >= 0 ? cell_of_integer(integer).first : 0;
    while (item < end && (uint8_t)*item < sought_first) {
        size_t size = (size_t)(cell_end(item) - item);
        for (char first = *item; item < end && *item == first; item += size) index++;
    }
    while (index < set.count) {
        size_t size = size_of_the_rest(set, item, index);
        if (size) return bisect(set, item, index, size, integer);
        size = common_size(item, end);
        if (size && (!cell_is_integer(item) || integer_before(item + GUESSED_CELLS * size, size) < integer)) {
            item += GUESSED_CELLS * size;
            index += GUESSED_CELLS;
            continue;
        }
        for (size_t stop = MIN(set.count, index + GUESSED_CELLS); index < stop; index++, item = cell_end(item)) {
            if (!cell_is_integer(item)) continue;
            int64_t found = item_integer(item);
            if (found >= integer)
                return (spot){index, (size_t)(item - set.items),
                              found == integer ? (size_t)(cell_end(item) - item) : 0};
        }
    }
    return run_end(set);
}

/* Searches from `*at` for as long as the items have the shape of the first, and leaves `*at` where it stopped. */
static bool find_among_alike(run run, const sought_name *sought, spot *at) {
    const char *item = run.items + at->offset;
    size_t name_bytes = (size_t)(cell_end(item) - item), second = type_has_pairs(run.type) ? name_bytes : 0;
    size_t size = (size_t)(item_end(item, run.type) - item), index = at->index;
    char name_head = *item, second_head = item[second];
    if ((uint8_t)name_head >= CELL_LONG || (uint8_t)second_head >= CELL_LONG) return false;
    for (; index < run.count && *item == name_head && item[second] == second_head; index++, item += size) {
        if (!cell_is_sought(item, item + name_bytes, sought)) continue;
        *at = (spot){index, (size_t)(item - run.items), size};
        return true;
    }
    *at = (spot){index, (size_t)(item - run.items)};
    return false;
}

spot run_find_sought(run run, const sought_name *sought) {
    spot at = {0};
    for (int tries = SHAPES_TRIED; tries && run.count - at.index > LONG_RUN; tries--)
        if (find_among_alike(run, sought, &at)) return at;
    bool has_pairs = type_has_pairs(run.type);
    const char *item = run.items + at.offset;
    for (size_t index = at.index; index < run.count; index++) {
        const char *name_end = cell_end(item), *end = has_pairs ? cell_end(name_end) : name_end;
        if (cell_is_sought(item, name_end, sought))
            return (spot){index, (size_t)(item - run.items), (size_t)(end - item)};
        item = end;
    }
    return run_end(run);
}

spot run_find(run run, slice name, uint8_t fingerprint) {
    sought_name sought;
    sought_name_init(&sought, name, fingerprint);
    return run_find_sought(run, &sought);
}

static const char *skip(run run, const char *item, size_t count) {
    if (type_has_pairs(run.type)) {
        count *= 2;
    } else {
        for (; count >= GUESSED_CELLS; count -= GUESSED_CELLS) {
            size_t size = common_size(item, run.items + run.bytes);
            item += GUESSED_CELLS * size;
            for (int i = 0; !size && i < GUESSED_CELLS; i++) item = cell_end(item);
        }
    }
    for (; count; count--) item = cell_end(item);
    return item;
}

static const char *item_at(run run, size_t index) {
    const char *item = run.items;
    if (!run.has_only_integers) return skip(run, item, index);
    for (size_t at = 0; at < index; at += GUESSED_CELLS) {
        size_t size = size_of_the_rest(run, item, at);
        if (size) return item + (index - at) * size;
        item = skip(run, item, MIN(GUESSED_CELLS, index - at));
    }
    return item;
}

spot run_span(run run, size_t index, size_t count) {
    if (index == run.count) return run_end(run);
    const char *start = item_at(run, index);
    const char *end = count >= run.count - index ? run.items + run.bytes : skip(run, start, count);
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

/* memchr rules out most runs far sooner than a scan of their cells would. */
static bool may_point_outside(run run) { return memchr(run.items, CELL_OUTSIDE, run.bytes); }

void run_release(run run, meter *meter) {
    if (!may_point_outside(run)) return;
    for (const char *at = run.items; at < run.items + run.bytes; at = cell_end(at)) cell_release(at, meter);
}

size_t run_outside_bytes(run run) {
    size_t bytes = 0;
    if (may_point_outside(run))
        for (const char *at = run.items; at < run.items + run.bytes; at = cell_end(at)) bytes += cell_outside_bytes(at);
    return bytes;
}

block *block_copy(const block *from, bool with_strings, meter *meter) {
    if (!from) return NULL;
    block *copy = memcpy(memory_allocate(meter, sizeof *from + from->bytes), from, sizeof *from + from->bytes);
    if (with_strings && may_point_outside((run){copy->items, copy->bytes}))
        for (char *at = copy->items; at < copy->items + copy->bytes; at = (char *)cell_end(at))
            cell_duplicate(at, meter);
    return copy;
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
