/* A run is some members packed one after another. Each is an item: a cell for its name, and in a hash or a sorted set a
 * second one for its value or score. Runs are short, so every search is a scan. */
#pragma once

#include "server/store/entry.h"
#include "server/store/types/cell.h"
#include "server/store/types/member.h"

typedef struct run {
    const char *items;
    size_t bytes, count;
    value_type type;
    bool has_only_integers; /* which ascend; known only of a small set */
} run;

/* A byte range in a run, and the index of its first item. At the run's end, or between two items, it has no bytes. */
typedef struct spot {
    size_t index, offset, bytes;
} spot;

static inline const char *item_end(const char *item, value_type type) {
    return type_has_pairs(type) ? cell_end(cell_end(item)) : cell_end(item);
}

/* For a hash's item. */
static inline int64_t item_deadline_ms(const char *item) { return cell_deadline_ms(cell_end(item)); }

/* The value of a hash's item if that is compressed, and otherwise an empty slice. */
static inline slice item_compressed_value(const char *item) {
    const char *value = cell_end(item);
    value += cell_prefix_bytes(value);
    char unused[INTEGER_TEXT_BYTES];
    return cell_is_compressed(value) ? cell_other_text(value, unused) : (slice){0};
}

/* Decodes the item into `member`, and returns the item's end. */
const char *item_read(const char *item, value_type type, member *member);

/* What putting a member has done. */
typedef enum put_result { PUT_NOTHING, PUT_REPLACED, PUT_ADDED } put_result;

/* Whether putting the member over the item of its name is no change. Setting a hash's field always counts as one. */
static inline bool item_is_current(const char *item, value_type type, const member *member) {
    return type == TYPE_SET || (type == TYPE_SORTED_SET && cell_score(cell_end(item)) == member->score);
}

bool item_is_before(const char *item, const bound *bound);

/* An item that is yet to be written. */
typedef struct item {
    cell name, second;
} item;

static inline size_t item_size(const item *item) {
    return item ? cell_size(&item->name) + cell_size(&item->second) : 0;
}

/* A name, prepared for being compared with many cells. `fingerprint` is the top byte of the name's hash, and matters
 * only where names may lie outside the run. In a list it is 0. */
typedef struct sought_name {
    slice name;
    size_t bytes;          /* of its cell, if that is inside */
    uint64_t ending, mask; /* that cell's last bytes, up to eight, as bytes_before gives them */
    uint8_t first, fingerprint;
} sought_name;

/* The eight bytes in front of a cell's end, with the last one at the top. Those of a short cell may begin before its
 * run, but not before the header of the block or the entry that holds the run. */
static inline uint64_t bytes_before(const char *end) {
    uint64_t bits;
    memcpy(&bits, end - sizeof bits, sizeof bits);
    return le64toh(bits);
}

/* The integer in the cell of this size that ends here. Unlike cell_integer it takes one load, but only within a run. */
static inline int64_t integer_before(const char *end, size_t size) {
    return (int64_t)bytes_before(end) >> 8 * (sizeof(uint64_t) + 1 - size);
}

/* For an item whose name is an integer. */
static inline int64_t item_integer(const char *item) {
    size_t size = (size_t)(uint8_t)*item - CELL_INTEGER + 2;
    return integer_before(item + size, size);
}

static inline __attribute__((always_inline)) void sought_name_init(sought_name *sought, slice name,
                                                                   uint8_t fingerprint) {
    cell inside = cell_of_text(name);
    size_t bytes = cell_size(&inside), unused_bits = 8 * (sizeof sought->ending - MIN(bytes, sizeof sought->ending));
    uint64_t ending = inside.number;
    if (inside.tail.length >= sizeof ending) {
        ending = bytes_before(name.data + name.length);
    } else if (bytes <= sizeof ending) {
        for (size_t i = inside.tail.length; i--;) ending = ending << 8 | (uint8_t)name.data[i];
        ending = (ending << 8 | inside.first) << unused_bits;
    }
    *sought = (sought_name){name, bytes, ending, UINT64_MAX << unused_bits, inside.first, fingerprint};
}

/* Names tend to differ at their ends, so one comparison rejects nearly all. With the first byte, it is all that an
 * integer or a short name needs. */
static inline bool cell_is_sought(const char *at, const char *end, const sought_name *sought) {
    char digits[INTEGER_TEXT_BYTES];
    if ((uint8_t)*at == CELL_OUTSIDE)
        return (uint8_t)at[1] == sought->fingerprint && slice_equals(cell_text(at, digits), sought->name);
    if ((bytes_before(end) & sought->mask) != sought->ending || (uint8_t)*at != sought->first) return false;
    return sought->bytes <= 1 + sizeof sought->ending || slice_equals(cell_text(at, digits), sought->name);
}

/* Both find the first item with this name, or else return the run's end. */
spot run_find(run run, slice name, uint8_t fingerprint);
spot run_find_sought(run run, const sought_name *sought);

/* For a small set, whose integers are in order: the item of this integer, or else the place where it belongs. */
spot run_seek_integer(run set, int64_t integer);

/* The items from a spot's start on. */
static inline run run_from(run whole, spot start) {
    return (run){whole.items + start.offset, whole.bytes - start.offset, whole.count - start.index, whole.type,
                 whole.has_only_integers};
}

/* Up to `count` items from an index on, as one spot. */
spot run_span(run run, size_t index, size_t count);

/* Where the hash's item at a spot has its deadline, or would have one. */
static inline spot run_deadline_spot(run run, spot found) {
    const char *value = cell_end(run.items + found.offset);
    return (spot){found.index, (size_t)(value - run.items), cell_prefix_bytes(value)};
}

/* What to splice into that spot. It counts as the item that it changes. */
static inline item item_of_deadline(int64_t deadline_ms) {
    item made = {0};
    cell_add_deadline(&made.second, deadline_ms);
    return made;
}

/* A summary of the deadlines in a hash's run: of those up to a time, and of those after it. */
typedef struct deadline_tally {
    size_t count_until;
    int64_t earliest_ms, earliest_after_ms;
} deadline_tally;

deadline_tally run_tally_deadlines(run run, int64_t until_ms);

/* Just in front of the first item that is not before the bound. */
spot run_seek(run run, const bound *bound);

/* Puts an item, or none, in place of what is at the spot. There must be room for the run as it was and as it will be.
 */
void run_splice(run run, spot spot, const item *item);

/* A run in an allocation of its own. NULL is an empty one. */
typedef struct block {
    uint32_t bytes, count;
    char items[];
} block;

static inline run block_run(const block *block, value_type type) {
    return block ? (run){block->items, block->bytes, block->count, type} : (run){"", .type = type};
}

/* As run_splice, for a spot of `removed` items. */
void block_splice(block **block, spot spot, size_t removed, const item *item, meter *meter);

void block_append(block **block, run run, meter *meter);

/* Frees the strings that its items point to. */
void run_release(run run, meter *meter);

/* The memory of those strings. */
size_t run_outside_bytes(run run);

/* With `with_strings`, the copy gets its own copies of the strings that the items point to. */
block *block_copy(const block *from, bool with_strings, meter *meter);

void block_free(block *block, meter *meter);

/* Defragments the block, and with `with_strings` the strings that its items point to. Returns its new address. */
block *block_move(block *block, bool with_strings, mover *mover);

/* Each item is found from the length of the one before, so without this the cache misses would come one by one. */
static inline void block_prefetch(const block *block) {
    for (size_t offset = 64; block && offset < MIN(sizeof *block + block->bytes, 2 * KIB); offset += 64)
        memory_prefetch((const char *)block + offset);
}
