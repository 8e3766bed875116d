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
    size_t integer_bytes;         /* of an intset */
} rdb_pack;

/* Borrows the bytes. */
void rdb_pack_open(rdb_pack *pack, pack_form form, slice bytes);

/* Returns false at the end or at a fault. An integer is written into `digits`. */
bool rdb_pack_next(rdb_pack *pack, slice *item, char digits[static INTEGER_TEXT_BYTES]);

typedef struct listpack_writer {
    buffer *bytes;
    size_t count;
} listpack_writer;

/* The listpack replaces what the buffer holds. listpack_end returns all of it. */
listpack_writer listpack_begin(buffer *bytes);
void listpack_add(listpack_writer *writer, slice item);
void listpack_add_integer(listpack_writer *writer, int64_t item);
slice listpack_end(listpack_writer *writer);
