/* zipmap    count of pairs (1) | length, name, length, count of spare bytes (1), value, spare bytes | ... | END
 * ziplist   size (4) | offset of the last item (4) | count (2) | size of the item before, tag, data | ... | END
 * listpack  size (4) | count (2) | tag, data, size of those two | ... | END
 * intset    size of an integer (4) | count (4) | integer | ... */
#include "server/rdb/pack.h"

#include "common/containers/short_copy.h"
#include "proto/record.h"

enum { FOUR_BYTES_FOLLOW = 0xfe, END = 0xff };

#define UNKNOWN_COUNT UINT64_MAX

#define UNKNOWN_FORM "a packed collection has an item of an unknown form"
#define TOO_LONG "a member is over the limit of 512 MB"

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
        if (form == LISTPACK) pack->rest = rdb_read_bytes(input, bytes.length - input->offset);
    }
}

static slice read_integer(rdb_input *input, size_t bytes, char *digits) {
    return format_integer(digits, rdb_read_signed(input, bytes));
}

static slice unknown_tag(rdb_input *input) {
    rdb_fail(input, UNKNOWN_FORM);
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

static bool close_pack(rdb_pack *pack) {
    if (pack->input.offset != pack->input.size_bytes || pack->rest.length)
        rdb_fail(&pack->input, "a packed collection has bytes left over");
    if (pack->stated_count != UNKNOWN_COUNT && pack->stated_count != pack->count)
        rdb_fail(&pack->input, "a packed collection misstates its count");
    pack->form = NOT_PACKED;
    pack->rest.length = 0;
    return false;
}

/* The bytes of a listpack's tag and the number that follows it, which is an integer or a string's length. 0 if the tag
 * is unknown. */
static size_t head_bytes_of(uint8_t tag) {
    static const uint8_t wide[16] = {5, 3, 4, 5, 9};
    return tag < 0xc0 ? 1 : tag < 0xf0 ? 2 : wide[tag - 0xf0];
}

static pack_item decode_head(slice head) {
    uint8_t tag = (uint8_t)*head.data;
    const char *text = head.data + head.length;
    if (tag < 0x80) return (pack_item){.integer = tag};
    if (tag < 0xc0) return (pack_item){{text, tag & 0x3f}};
    if (tag < 0xe0) return (pack_item){.integer = binary_sign_extended((tag & 0x1fU) << 8 | (uint8_t)head.data[1], 13)};
    if (tag < 0xf0) return (pack_item){{text, (tag & 0x0fU) << 8 | (uint8_t)head.data[1]}};
    if (tag == 0xf0) return (pack_item){{text, binary_unsigned(slice_after(head, 1), LOW_BYTE_FIRST)}};
    return (pack_item){.integer = binary_signed(slice_after(head, 1), LOW_BYTE_FIRST)};
}

static bool fail_in_listpack(rdb_pack *pack, const char *fault) {
    pack->rest.length = 0;
    return rdb_fail(&pack->input, fault);
}

/* The size behind an item has seven bits to a byte. Redis puts a zero in front of some that just fill their bytes. */
bool listpack_next_slowly(rdb_pack *pack, pack_item *item) {
    slice rest = pack->rest;
    if (pack->form == NOT_PACKED) return false;
    if (!rest.length) return fail_in_listpack(pack, RDB_ENDS_EARLY);
    if ((uint8_t)*rest.data == END) {
        pack->rest = slice_after(rest, 1);
        return close_pack(pack);
    }
    size_t size = head_bytes_of((uint8_t)*rest.data);
    if (!size) return fail_in_listpack(pack, UNKNOWN_FORM);
    if (size > rest.length) return fail_in_listpack(pack, RDB_ENDS_EARLY);
    *item = decode_head(slice_first(rest, size));
    if (item->text.length > STRING_LIMIT_BYTES) return fail_in_listpack(pack, TOO_LONG);
    size += item->text.length;
    size_t end = size + 1 + (size < rest.length && !rest.data[size]);
    while (size >>= 7) end++;
    if (end > rest.length) return fail_in_listpack(pack, RDB_ENDS_EARLY);
    pack->rest = slice_after(rest, end);
    pack->count++;
    return true;
}

bool rdb_pack_next_unusual(rdb_pack *pack, slice *item, char digits[static INTEGER_TEXT_BYTES]) {
    rdb_input *input = &pack->input;
    if (pack->form == INTSET) {
        if (pack->count == pack->stated_count) return close_pack(pack);
        *item = read_integer(input, pack->integer_bytes, digits);
    } else {
        uint8_t first = rdb_read_byte(input);
        if (first == END) return close_pack(pack);
        *item = pack->form == ZIPMAP ? read_zipmap_item(input, first, pack->count % 2)
                                     : read_ziplist_item(input, first, digits);
    }
    if (item->length > STRING_LIMIT_BYTES) rdb_fail(input, TOO_LONG);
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

void listpack_add_wide_integer(listpack_writer *writer, int64_t item) {
    size_t width = item == (int16_t)item ? 2 : item == (int32_t)item ? 4 : 8;
    char *at = buffer_reserve(writer->bytes, 2 + sizeof item);
    at[0] = (char)(width == 2 ? 0xf1 : width == 4 ? 0xf3 : 0xf4);
    memcpy(at + 1, &(uint64_t){htole64((uint64_t)item)}, sizeof item);
    at[1 + width] = (char)(1 + width);
    writer->bytes->length += 2 + width;
    writer->count++;
}

void listpack_add(listpack_writer *writer, slice item) {
    if (item.length < 0x40) {
        char *at = buffer_extend(writer->bytes, item.length + 2);
        *at = (char)(0x80 | item.length);
        *slice_copy_short(at + 1, item) = (char)(item.length + 1);
        writer->count++;
        return;
    }
    size_t start = writer->bytes->length;
    if (item.length < 0x1000) {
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
