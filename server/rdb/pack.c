/* zipmap    count of pairs (1) | length, name, length, count of spare bytes (1), value, spare bytes | ... | END
 * ziplist   size (4) | offset of the last item (4) | count (2) | size of the item before, tag, data | ... | END
 * listpack  size (4) | count (2) | tag, data, size of those two | ... | END
 * intset    size of an integer (4) | count (4) | integer | ... */
#include "server/rdb/pack.h"

#include "proto/record.h"

enum { FOUR_BYTES_FOLLOW = 0xfe, END = 0xff };

#define UNKNOWN_COUNT UINT64_MAX

void rdb_pack_open(rdb_pack *pack, pack_form form, slice bytes) {
    *pack = (rdb_pack){form, rdb_input_of_bytes(bytes)};
    rdb_input *input = &pack->input;
    if (form == ZIPMAP) {
        uint64_t pairs = rdb_read_byte(input);
        pack->stated_count = pairs >= FOUR_BYTES_FOLLOW ? UNKNOWN_COUNT : 2 * pairs;
    } else if (form == INTSET) {
        pack->integer_bytes = rdb_read_unsigned(input, 4);
        pack->stated_count = rdb_read_unsigned(input, 4);
        if (pack->integer_bytes != 2 && pack->integer_bytes != 4 && pack->integer_bytes != 8)
            rdb_fail(input, "a set of integers has an unknown width");
    } else {
        if (rdb_read_unsigned(input, 4) != bytes.length) rdb_fail(input, "a packed collection misstates its size");
        if (form == ZIPLIST) rdb_read_bytes(input, 4);
        uint64_t count = rdb_read_unsigned(input, 2);
        pack->stated_count = count == UINT16_MAX ? UNKNOWN_COUNT : count;
    }
}

static slice read_integer(rdb_input *input, size_t bytes, char *digits) {
    return format_integer(digits, rdb_read_signed(input, bytes));
}

static slice unknown_tag(rdb_input *input) {
    rdb_fail(input, "a packed collection has an item of an unknown form");
    return SLICE("");
}

static slice read_zipmap_item(rdb_input *input, uint8_t first, bool is_value) {
    size_t length = first == FOUR_BYTES_FOLLOW ? rdb_read_unsigned(input, 4) : first;
    size_t spare_bytes = is_value ? rdb_read_byte(input) : 0;
    return slice_first(rdb_read_bytes(input, length + spare_bytes), length);
}

static slice read_ziplist_item(rdb_input *input, uint8_t first, char *digits) {
    if (first == FOUR_BYTES_FOLLOW) rdb_read_bytes(input, 4);
    uint8_t tag = rdb_read_byte(input);
    if (tag < 0x40) return rdb_read_bytes(input, tag);
    if (tag < 0x80) return rdb_read_bytes(input, (size_t)(tag & 0x3f) << 8 | rdb_read_byte(input));
    if (tag >= 0xf1 && tag <= 0xfd) return format_integer(digits, tag - 0xf1);
    switch (tag) {
    case 0x80: return rdb_read_bytes(input, binary_unsigned(rdb_read_bytes(input, 4), HIGH_BYTE_FIRST));
    case 0xfe: return read_integer(input, 1, digits);
    case 0xc0: return read_integer(input, 2, digits);
    case 0xf0: return read_integer(input, 3, digits);
    case 0xd0: return read_integer(input, 4, digits);
    case 0xe0: return read_integer(input, 8, digits);
    default: return unknown_tag(input);
    }
}

static slice read_listpack_data(rdb_input *input, uint8_t tag, char *digits) {
    if (tag < 0x80) return format_integer(digits, tag);
    if (tag < 0xc0) return rdb_read_bytes(input, tag & 0x3f);
    if (tag < 0xe0)
        return format_integer(digits, binary_sign_extended((unsigned)(tag & 0x1f) << 8 | rdb_read_byte(input), 13));
    if (tag < 0xf0) return rdb_read_bytes(input, (size_t)(tag & 0x0f) << 8 | rdb_read_byte(input));
    switch (tag) {
    case 0xf0: return rdb_read_bytes(input, rdb_read_unsigned(input, 4));
    case 0xf1: return read_integer(input, 2, digits);
    case 0xf2: return read_integer(input, 3, digits);
    case 0xf3: return read_integer(input, 4, digits);
    case 0xf4: return read_integer(input, 8, digits);
    default: return unknown_tag(input);
    }
}

/* The size behind an item has seven bits to a byte. Redis puts a zero in front of some that just fill their bytes. */
static slice read_listpack_item(rdb_input *input, uint8_t tag, char *digits) {
    uint64_t start = input->offset - 1;
    slice item = read_listpack_data(input, tag, digits);
    uint64_t size = input->offset - start;
    if (!rdb_read_byte(input)) rdb_read_byte(input);
    while (size >>= 7) rdb_read_byte(input);
    return item;
}

static bool close_pack(rdb_pack *pack) {
    if (pack->input.offset != pack->input.size_bytes) rdb_fail(&pack->input, "a packed collection has bytes left over");
    if (pack->stated_count != UNKNOWN_COUNT && pack->stated_count != pack->count)
        rdb_fail(&pack->input, "a packed collection misstates its count");
    pack->form = NOT_PACKED;
    return false;
}

bool rdb_pack_next(rdb_pack *pack, slice *item, char digits[static INTEGER_TEXT_BYTES]) {
    rdb_input *input = &pack->input;
    if (pack->form == NOT_PACKED) return false;
    if (pack->form == INTSET) {
        if (pack->count == pack->stated_count) return close_pack(pack);
        *item = read_integer(input, pack->integer_bytes, digits);
    } else {
        uint8_t first = rdb_read_byte(input);
        if (first == END) return close_pack(pack);
        *item = pack->form == ZIPMAP    ? read_zipmap_item(input, first, pack->count % 2)
                : pack->form == ZIPLIST ? read_ziplist_item(input, first, digits)
                                        : read_listpack_item(input, first, digits);
    }
    if (item->length > STRING_LIMIT_BYTES) rdb_fail(input, "a member is over the limit of 512 MB");
    pack->count++;
    return !input->fault;
}

enum { LISTPACK_HEADER_BYTES = 6 };

listpack_writer listpack_begin(buffer *bytes) {
    bytes->length = 0;
    buffer_extend(bytes, LISTPACK_HEADER_BYTES);
    return (listpack_writer){bytes};
}

/* Redis finds the length of an item's size from the size. From two bytes on, one that just fills them takes one more.
 */
static void end_listpack_item(listpack_writer *writer, size_t start) {
    size_t size = writer->bytes->length - start, length = size < 1 << 7 ? 1 : 2;
    while (length > 1 && size >= ((size_t)1 << 7 * length) - 1) length++;
    for (size_t i = length; i-- > 0;)
        buffer_append_byte(writer->bytes, (char)((size >> 7 * i & 0x7f) | (i + 1 < length ? 0x80 : 0)));
    writer->count++;
}

void listpack_add_integer(listpack_writer *writer, int64_t item) {
    size_t start = writer->bytes->length, width = item == (int16_t)item ? 2 : item == (int32_t)item ? 4 : 8;
    if (item >= 0 && item < 0x80) {
        buffer_append_byte(writer->bytes, (char)item);
    } else {
        buffer_append_byte(writer->bytes, (char)(width == 2 ? 0xf1 : width == 4 ? 0xf3 : 0xf4));
        binary_append(writer->bytes, (uint64_t)item, width, LOW_BYTE_FIRST);
    }
    end_listpack_item(writer, start);
}

void listpack_add(listpack_writer *writer, slice item) {
    int64_t integer;
    if (parse_integer(item, &integer)) {
        listpack_add_integer(writer, integer);
        return;
    }
    size_t start = writer->bytes->length;
    if (item.length < 0x40) {
        buffer_append_byte(writer->bytes, (char)(0x80 | item.length));
    } else if (item.length < 0x1000) {
        binary_append(writer->bytes, 0xe000 | item.length, 2, HIGH_BYTE_FIRST);
    } else {
        buffer_append_byte(writer->bytes, (char)0xf0);
        binary_append(writer->bytes, item.length, 4, LOW_BYTE_FIRST);
    }
    buffer_append(writer->bytes, item);
    end_listpack_item(writer, start);
}

slice listpack_end(listpack_writer *writer) {
    buffer *bytes = writer->bytes;
    buffer_append_byte(bytes, (char)END);
    uint64_t header = (uint64_t)MIN(writer->count, UINT16_MAX) << 32 | bytes->length;
    for (size_t i = 0; i < LISTPACK_HEADER_BYTES; i++) bytes->data[i] = (char)(header >> 8 * i);
    return buffer_slice(bytes);
}
