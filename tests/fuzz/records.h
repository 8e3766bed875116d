/* Frames from a fuzzer's bytes. Changing the bytes of a packed batch nearly always leaves columns that do not add up,
 * so the targets also let the input dictate records, of any kind and with any numbers, and pack those properly. */
#pragma once

#include "proto/frame.h"
#include "tests/fuzz/nodes.h"

/* For dictionaries: integers at the ends of their range, as take_number reads them. The first is protobuf's too. */
#define EXTREME_NUMBERS                                                                                                \
    "\xff\xff\xff\xff\xff\xff\xff\xff\x7f \xff\xfe\xff\xff\xff\xff\xff\xff\x7f \xff\x01\x01\x01\x01\x01\x01\x01\x80"

/* A byte for the length, and then the bytes. */
static inline slice take_string(slice *input) { return take_bytes(input, take_byte(input)); }

/* A byte, or for the highest ones the eight bytes behind it. */
int64_t take_number(slice *input);

/* Appends a frame around a string with two bytes for its length. */
void take_frame(slice *input, buffer *frames);

/* Appends the frames of the records that the start of the input dictates. */
typedef enum batch_use { AS_RECORDS, AS_CONTINUED_RECORDS, AS_CHUNK } batch_use;
void take_batch(slice *input, batch_use use, buffer *frames);

static inline void append_down(buffer *frames, Wire__Down message) { frame_append(frames, &message.base); }

/* For seeds. The first appends the target's step and what take_frame reads. The second appends what take_batch reads:
 * a few records of each kind, which fit each other. */
void dictate_frame(buffer *input, int step, slice frame);
void dictate_sample(buffer *input);
