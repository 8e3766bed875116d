#include "server/rdb/input.h"

#include <errno.h>
#include <lzf.h>
#include <unistd.h>

#include "common/number.h"
#include "proto/record.h"
#include "server/rdb/crc64.h"

enum { READ_BYTES = 128 * KIB };

/* At best, three bytes of LZF stand for 264. */
enum { LZF_BEST_RATIO = 88 };

#define TOO_LONG "a string is over the limit of 512 MB"

rdb_input rdb_input_of_bytes(slice bytes) {
    return (rdb_input){.size_bytes = bytes.length, .file = -1, .window = bytes};
}

rdb_input rdb_input_of_file(int file, uint64_t size_bytes, meter *meter) {
    return (rdb_input){.size_bytes = size_bytes, .file = file, .window = SLICE(""), .file_bytes.meter = meter};
}

void rdb_input_free(rdb_input *input) { buffer_free(&input->file_bytes); }

uint64_t rdb_checksum(rdb_input *input) {
    input->checksum = crc64(input->checksum, slice_first(input->window, input->taken_bytes));
    input->window = slice_after(input->window, input->taken_bytes);
    input->taken_bytes = 0;
    return input->checksum;
}

static void drop_read_bytes(rdb_input *input) {
    buffer *held = &input->file_bytes;
    rdb_checksum(input);
    if (held->length > input->window.length) buffer_remove_first(held, held->length - input->window.length);
}

void rdb_input_add(rdb_input *input, slice bytes) {
    drop_read_bytes(input);
    buffer_append(&input->file_bytes, bytes);
    input->window = buffer_slice(&input->file_bytes);
    input->size_bytes += bytes.length;
}

void rdb_input_rewind(rdb_input *input, uint64_t offset) {
    input->taken_bytes -= input->offset - offset;
    input->offset = offset;
    input->fault = NULL;
    input->has_run_out = false;
}

/* Moves the window to the offset, and makes it hold at least `count` bytes. */
static void move_window(rdb_input *input, size_t count) {
    buffer *held = &input->file_bytes;
    drop_read_bytes(input);
    while (held->length < count && !input->fault) {
        size_t wanted = MAX(count, READ_BYTES) - held->length;
        ssize_t got = pread(input->file, buffer_reserve(held, wanted), wanted, (off_t)(input->offset + held->length));
        if (got > 0) {
            held->length += (size_t)got;
        } else if (got == 0 || errno != EINTR) {
            input->read_error = got ? errno : 0;
            rdb_fail(input, RDB_ENDS_EARLY);
        }
    }
    input->window = buffer_slice(held);
}

bool rdb_input_fill(rdb_input *input, size_t count) {
    if (!input->fault && count > input->size_bytes - input->offset)
        input->has_run_out = !rdb_fail(input, RDB_ENDS_EARLY);
    if (!input->fault && count > input->window.length - input->taken_bytes) move_window(input, count);
    return !input->fault;
}

static uint64_t finish_length(rdb_input *input, uint8_t first) {
    if (first < RDB_LENGTH_14_BITS) return first;
    if (first < RDB_LENGTH_32_BITS) return (uint64_t)(first - RDB_LENGTH_14_BITS) << 8 | rdb_read_byte(input);
    if (first > RDB_LENGTH_64_BITS) rdb_fail(input, "a length has an unknown form");
    return binary_unsigned(rdb_read_bytes(input, first == RDB_LENGTH_32_BITS ? 4 : 8), HIGH_BYTE_FIRST);
}

uint64_t rdb_read_length(rdb_input *input) { return finish_length(input, rdb_read_byte(input)); }

static slice read_compressed(rdb_input *input, buffer *scratch, size_t limit_bytes) {
    uint64_t packed_bytes = rdb_read_length(input), length = rdb_read_length(input);
    if (MAX(packed_bytes, length) > limit_bytes) rdb_fail(input, TOO_LONG);
    if (!length || length > packed_bytes * LZF_BEST_RATIO)
        rdb_fail(input, "a compressed string has an impossible length");
    slice packed = rdb_read_bytes(input, packed_bytes);
    if (!input->fault && input->may_inflate && !input->may_inflate(input->context, length))
        rdb_fail(input, "there is no room for a compressed string");
    if (input->fault) return SLICE("");

    char *string = buffer_reserve(scratch, length);
    if (lzf_decompress(packed.data, (unsigned)packed.length, string, (unsigned)length) == length)
        return (slice){string, length};
    rdb_fail(input, "a compressed string is damaged");
    return SLICE("");
}

slice rdb_finish_string(rdb_input *input, uint8_t first, buffer *scratch, size_t limit_bytes) {
    if (first == RDB_COMPRESSED) return read_compressed(input, scratch, limit_bytes);
    if (first >= RDB_INTEGER_8_BITS && first <= RDB_INTEGER_32_BITS) {
        int64_t integer = rdb_read_signed(input, (size_t)1 << (first - RDB_INTEGER_8_BITS));
        return format_integer(buffer_reserve(scratch, INTEGER_TEXT_BYTES), integer);
    }
    uint64_t length = finish_length(input, first);
    if (length > limit_bytes) rdb_fail(input, TOO_LONG);
    return rdb_read_bytes(input, length);
}

slice rdb_keep_string(rdb_input *input, buffer *kept) {
    slice string = rdb_read_string(input, kept, STRING_LIMIT_BYTES);
    if (string.data == kept->data || (input->file < 0 && !input->file_bytes.data)) return string;
    char *copy = buffer_reserve(kept, string.length);
    slice_copy(copy, string);
    return (slice){copy, string.length};
}
