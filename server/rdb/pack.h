/* Reads the four forms in which Redis packs a small collection into one string. Each is a run of items, which are
 * strings or integers. Their links backwards are stepped over unchecked, since nothing here follows them.
 * It also writes one of the forms, the listpack. */
#pragma once

#include "common/number.h"
#include "server/rdb/input.h"

/* A pack may hold one member of the largest size. Redis lets none grow past this. */
#define PACK_LIMIT_BYTES GIB

typedef enum pack_form { NOT_PACKED, ZIPMAP, ZIPLIST, LISTPACK, INTSET } pack_form;

/* Zeroed, it has no items. Any fault is in `input`. */
typedef struct rdb_pack {
    pack_form form;
    rdb_input input;
    uint64_t count, stated_count; /* of the items so far, and in all; the header may leave that unknown */
    slice rest;                   /* of a listpack, whose `input` is past its end from the start */
    size_t integer_bytes;         /* of an intset */
} rdb_pack;

/* Borrows the bytes. */
void rdb_pack_open(rdb_pack *pack, pack_form form, slice bytes);

/* An item of a listpack. */
typedef struct pack_item {
    slice text; /* its data is NULL for an integer */
    int64_t integer;
} pack_item;

/* Takes an item of one of the usual forms off a listpack's bytes: a string of under 64 bytes, or an integer of up to 16
 * bits. Those have one byte of size behind them. For anything else it returns false, and takes nothing. */
static inline __attribute__((always_inline)) bool listpack_take_usual(slice *rest, pack_item *item) {
    enum {
        SHORT_STRING = 0x80,
        INTEGER_13_BITS = 0xc0,
        LONGER_STRING = 0xe0,
        INTEGER_16_BITS = 0xf1,
        LONGEST_INTEGER = 3
    };
    if (rest->length < LONGEST_INTEGER) return false;
    const uint8_t *bytes = (const uint8_t *)rest->data;
    size_t size = 1;
    if (*bytes < SHORT_STRING) {
        *item = (pack_item){.integer = *bytes};
    } else if (*bytes < INTEGER_13_BITS) {
        *item = (pack_item){{rest->data + 1, (size_t)*bytes - SHORT_STRING}};
        size += item->text.length;
    } else if (*bytes < LONGER_STRING) {
        *item = (pack_item){.integer = binary_sign_extended((*bytes & 0x1fU) << 8 | bytes[1], 13)};
        size = 2;
    } else if (*bytes == INTEGER_16_BITS) {
        *item = (pack_item){.integer = (int16_t)(bytes[1] | bytes[2] << 8)};
        size = 3;
    } else {
        return false;
    }
    if (size >= rest->length || !bytes[size]) return false;
    *rest = slice_after(*rest, size + 1);
    return true;
}

/* For a caller that has taken so many items off a copy of the pack's `rest`. */
static inline void listpack_advance(rdb_pack *pack, slice rest, size_t count) {
    pack->rest = rest;
    pack->count += count;
}

/* Any item. Returns false at the end or at a fault. */
bool listpack_next_slowly(rdb_pack *pack, pack_item *item);

static inline bool listpack_next(rdb_pack *pack, pack_item *item) {
    if (!listpack_take_usual(&pack->rest, item)) return listpack_next_slowly(pack, item);
    pack->count++;
    return true;
}

/* For rdb_pack_next: the other three forms. */
bool rdb_pack_next_unusual(rdb_pack *pack, slice *item, char digits[static INTEGER_TEXT_BYTES]);

/* The same for any form. An integer is written into `digits`. */
static inline bool rdb_pack_next(rdb_pack *pack, slice *item, char digits[static INTEGER_TEXT_BYTES]) {
    if (pack->form != LISTPACK) return pack->form != NOT_PACKED && rdb_pack_next_unusual(pack, item, digits);
    pack_item next;
    if (!listpack_next(pack, &next)) return false;
    *item = next.text.data ? next.text : format_integer(digits, next.integer);
    return true;
}

typedef struct listpack_writer {
    buffer *bytes;
    size_t count;
} listpack_writer;

/* The listpack replaces what the buffer holds. listpack_end returns all of it. Redis compares items as text, so an
 * integer may be added in either form. */
listpack_writer listpack_begin(buffer *bytes);
void listpack_add(listpack_writer *writer, slice item);
void listpack_add_wide_integer(listpack_writer *writer, int64_t item);

static inline void listpack_add_integer(listpack_writer *writer, int64_t item) {
    if (item < 0 || item > INT8_MAX) {
        listpack_add_wide_integer(writer, item);
        return;
    }
    memcpy(buffer_extend(writer->bytes, 2), (char[]){(char)item, 1}, 2);
    writer->count++;
}

slice listpack_end(listpack_writer *writer);
