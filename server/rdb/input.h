/* Reads the bytes, lengths and strings of the RDB format, from memory or a window on a file, and trusts none of them.
 *
 * The first fault is kept, and every read after it gives 0 or no bytes. So a caller reads a whole item, and then looks
 * at `fault` once. A slice is valid until the next read. */
#pragma once

#include <endian.h>

#include "common/binary.h"
#include "server/rdb/format.h"

#define RDB_ENDS_EARLY "the data ends too early"

typedef struct rdb_input {
    uint64_t offset, size_bytes;
    const char *fault; /* or NULL */
    bool has_run_out;  /* the fault is that a read went past `size_bytes` */
    int read_error;    /* the errno, if the fault is the disk's */

    /* If set, it is asked before memory is set aside for a compressed string. */
    bool (*may_inflate)(void *context, size_t bytes);
    void *context;

    int file;     /* or -1 */
    slice window; /* starts with `taken_bytes` that have been read, and are not in `checksum` yet */
    size_t taken_bytes;
    uint64_t checksum;
    buffer file_bytes;
} rdb_input;

/* The caller keeps the bytes alive, or the file open. */
rdb_input rdb_input_of_bytes(slice bytes);
rdb_input rdb_input_of_file(int file, uint64_t size_bytes, meter *meter);
void rdb_input_free(rdb_input *input);

/* For an input of bytes that starts empty, and grows as they arrive. Adding ends the life of all slices, and drops the
 * bytes that have been read. Rewinding clears the fault, and goes back to an offset that was reached since then. */
void rdb_input_add(rdb_input *input, slice bytes);
void rdb_input_rewind(rdb_input *input, uint64_t offset);

/* Notes the fault unless there is one already, and returns false. */
static inline bool rdb_fail(rdb_input *input, const char *fault) {
    if (!input->fault) input->fault = fault;
    return false;
}

/* For rdb_read_bytes: brings so many more into the window, or else notes the fault. Returns whether there is none. */
bool rdb_input_fill(rdb_input *input, size_t count);

static inline slice rdb_read_bytes(rdb_input *input, size_t count) {
    bool is_at_hand = !input->fault && count <= input->window.length - input->taken_bytes &&
                      count <= input->size_bytes - input->offset;
    if (!is_at_hand && !rdb_input_fill(input, count)) return SLICE("");
    slice bytes = {input->window.data + input->taken_bytes, count};
    input->taken_bytes += count;
    input->offset += count;
    return bytes;
}

/* Integers of up to eight bytes, with the low byte first. */
static inline uint64_t rdb_read_unsigned(rdb_input *input, size_t bytes) {
    slice taken = rdb_read_bytes(input, bytes);
    uint64_t bits = 0;
    if (taken.length) memcpy(&bits, taken.data, bytes);
    return le64toh(bits);
}

static inline int64_t rdb_read_signed(rdb_input *input, size_t bytes) {
    return binary_sign_extended(rdb_read_unsigned(input, bytes), 8 * bytes);
}

static inline uint8_t rdb_read_byte(rdb_input *input) { return (uint8_t)rdb_read_unsigned(input, 1); }
uint64_t rdb_read_length(rdb_input *input);

/* For rdb_read_string, which has read the first byte. */
slice rdb_finish_string(rdb_input *input, uint8_t first, buffer *scratch, size_t limit_bytes);

/* A string that is an integer or compressed is put into `scratch`. */
static inline slice rdb_read_string(rdb_input *input, buffer *scratch, size_t limit_bytes) {
    uint8_t first = rdb_read_byte(input);
    return first < RDB_LENGTH_14_BITS && first <= limit_bytes ? rdb_read_bytes(input, first)
                                                              : rdb_finish_string(input, first, scratch, limit_bytes);
}

/* A key or a member that outlasts further reads. Unless the input is one run of bytes, it goes into `kept`. */
slice rdb_keep_string(rdb_input *input, buffer *kept);

/* The checksum of all that has been read. */
uint64_t rdb_checksum(rdb_input *input);
