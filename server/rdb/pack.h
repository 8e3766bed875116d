/* Reads the four forms in which Redis packs a small collection into one string. Each is a run of items, which are
 * strings or integers. Their links backwards are stepped over unchecked, since nothing here follows them. */
#pragma once

#include "common/number.h"
#include "server/rdb/input.h"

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
