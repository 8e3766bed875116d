/* The ID of a stream's entry, as one number: Unix milliseconds in the high half, and a sequence number in the low. */
#pragma once

#include "common/basics.h"

typedef unsigned __int128 stream_id __attribute__((aligned(8)));

#define STREAM_ID_MAX (~(stream_id)0)

static inline stream_id stream_id_of(uint64_t ms, uint64_t sequence) { return (stream_id)ms << 64 | sequence; }

static inline uint64_t stream_id_ms(stream_id id) { return (uint64_t)(id >> 64); }

static inline uint64_t stream_id_sequence(stream_id id) { return (uint64_t)id; }

/* The IDs from `first` to `last`. It is empty if `first` is the greater. */
typedef struct id_range {
    stream_id first, last;
} id_range;

#define ALL_IDS ((id_range){0, STREAM_ID_MAX})

static inline id_range ids_after(stream_id id) {
    return id == STREAM_ID_MAX ? (id_range){1, 0} : (id_range){id + 1, STREAM_ID_MAX};
}
