/* A list of copied member names, for a command that changes the collection they may have come from. */
#pragma once

#include "common/containers/buffer.h"

typedef struct names {
    buffer bytes; /* each name's length, and then the name */
    size_t count, read_bytes;
} names;

static inline void names_add(names *names, slice name) {
    uint32_t length = (uint32_t)name.length;
    buffer_append(&names->bytes, (slice){(const char *)&length, sizeof length});
    buffer_append(&names->bytes, name);
    names->count++;
}

/* Returns the names one by one, in the order in which they were added. There is only one pass. */
static inline bool names_next(names *names, slice *name) {
    if (names->read_bytes == names->bytes.length) return false;
    uint32_t length;
    memcpy(&length, names->bytes.data + names->read_bytes, sizeof length);
    *name = (slice){names->bytes.data + names->read_bytes + sizeof length, length};
    names->read_bytes += sizeof length + length;
    return true;
}

/* An estimate of the bytes that a name takes in a list or a set, including the allocator's rounding. */
static inline size_t name_stored_bytes(slice name) { return name.length + name.length / 4 + 4; }
