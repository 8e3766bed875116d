/* Encodes and verifies the header and the checksummed blocks of a data file. */
#include "server/persist/format.h"

#include <endian.h>
#define XXH_STATIC_LINKING_ONLY /* for a state on the stack */
#include <xxhash.h>

#include "common/invariant.h"

/* Its high bit and line ending reveal a file that was transferred as text. */
#define MAGIC SLICE("\x89LAPSE\r\n")

enum { VERSION_AT = 8, HEADER_CHECKSUM_AT = 12, END_MARK = '\n' };

static void put_32(char *bytes, uint32_t number) { memcpy(bytes, &(uint32_t){htole32(number)}, sizeof number); }

static void put_64(char *bytes, uint64_t number) { memcpy(bytes, &(uint64_t){htole64(number)}, sizeof number); }

static uint32_t get_32(const char *bytes) {
    uint32_t number;
    memcpy(&number, bytes, sizeof number);
    return le32toh(number);
}

static uint64_t get_64(const char *bytes) { return get_32(bytes) | (uint64_t)get_32(bytes + 4) << 32; }

static file_position after_header(const char *header) {
    return (file_position){FILE_HEADER_BYTES, XXH3_64bits(header, HEADER_CHECKSUM_AT)};
}

static file_position after_block(file_position position, const segment *parts, size_t count) {
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset_withSeed(&state, position.checksum);
    for (size_t i = 0; i < count; i++) {
        XXH3_64bits_update(&state, parts[i].bytes.data, parts[i].bytes.length);
        position.bytes += parts[i].bytes.length;
    }
    return (file_position){position.bytes + BLOCK_HEAD_BYTES + BLOCK_TAIL_BYTES, XXH3_64bits_digest(&state)};
}

static uint32_t check_of_length(file_position position, const char *head) {
    return (uint32_t)XXH3_64bits_withSeed(head, 4, position.checksum);
}

file_position format_append_header(buffer *output) {
    char *header = buffer_extend(output, FILE_HEADER_BYTES);
    slice_copy(header, MAGIC);
    put_32(header + VERSION_AT, FORMAT_VERSION);
    file_position position = after_header(header);
    put_64(header + HEADER_CHECKSUM_AT, position.checksum);
    return position;
}

void format_wrap_block(file_position *position, const segment *parts, size_t count, char head[static BLOCK_HEAD_BYTES],
                       char tail[static BLOCK_TAIL_BYTES]) {
    file_position end = after_block(*position, parts, count);
    uint64_t length = end.bytes - position->bytes - BLOCK_HEAD_BYTES - BLOCK_TAIL_BYTES;
    INVARIANT(length <= BLOCK_LIMIT_BYTES);
    put_32(head, (uint32_t)length);
    put_32(head + 4, check_of_length(*position, head));
    *position = end;
    put_64(tail, position->checksum);
    tail[8] = END_MARK;
}

void format_append_block(buffer *output, file_position *position, slice frames) {
    char *head = buffer_extend(output, BLOCK_HEAD_BYTES + frames.length + BLOCK_TAIL_BYTES);
    format_wrap_block(position, &(segment){.bytes = frames}, 1, head, slice_copy(head + BLOCK_HEAD_BYTES, frames));
}

const char *format_scan_header(slice input, uint32_t *version, file_position *position) {
    if (!slice_equals(slice_first(input, MAGIC.length), slice_first(MAGIC, input.length)))
        return "it is not a Lapse data file";
    if (input.length < FILE_HEADER_BYTES) return "it ends inside its header";
    file_position first = after_header(input.data);
    if (first.checksum != get_64(input.data + HEADER_CHECKSUM_AT)) return "its header fails its checksum";
    *version = get_32(input.data + VERSION_AT);
    *position = first;
    return NULL;
}

size_t format_block_bytes(file_position position, const char head[static BLOCK_HEAD_BYTES]) {
    if (get_32(head + 4) != check_of_length(position, head) || get_32(head) > BLOCK_LIMIT_BYTES) return 0;
    return BLOCK_HEAD_BYTES + (size_t)get_32(head) + BLOCK_TAIL_BYTES;
}

bool format_scan_block(file_position *position, slice block, slice *frames) {
    slice inside = {block.data + BLOCK_HEAD_BYTES, block.length - BLOCK_HEAD_BYTES - BLOCK_TAIL_BYTES};
    const char *tail = inside.data + inside.length;
    file_position next = after_block(*position, &(segment){.bytes = inside}, 1);
    if (get_64(tail) != next.checksum || tail[8] != END_MARK) return false;
    *position = next;
    *frames = inside;
    return true;
}
