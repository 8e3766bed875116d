#include "server/store/types/cell.h"

#include <math.h>

typedef struct outside_text {
    uint32_t length;
    char bytes[];
} outside_text;

static cell cell_of_integer(int64_t value) {
    unsigned bytes = (unsigned)(64 - __builtin_clrsbll(value) + 7) / 8;
    cell made = {{(uint8_t)(CELL_INTEGER + bytes - 1)}, (uint8_t)(1 + bytes)};
    for (unsigned i = 0; i < bytes; i++) made.head[1 + i] = (uint8_t)((uint64_t)value >> 8 * i);
    return made;
}

cell cell_of_text(slice text) {
    int64_t integer;
    if (parse_integer(text, &integer)) return cell_of_integer(integer);
    if (text.length < CELL_INTEGER) return (cell){{(uint8_t)text.length}, 1, text};
    return (cell){{CELL_LONG, (uint8_t)text.length, (uint8_t)(text.length >> 8)}, 3, text};
}

cell cell_of_score(double score) {
    bool is_integer = fabs(score) < 0x1p53 && score == (double)(int64_t)score && !(score == 0 && signbit(score));
    if (is_integer) return cell_of_integer((int64_t)score);
    cell made = {{CELL_DOUBLE}, 1 + sizeof score};
    memcpy(made.head + 1, &score, sizeof score);
    return made;
}

cell cell_outside(slice text, uint8_t fingerprint, meter *meter) {
    outside_text *copy = memory_allocate(meter, sizeof *copy + text.length);
    copy->length = (uint32_t)text.length;
    slice_copy(copy->bytes, text);
    cell made = {{CELL_OUTSIDE, fingerprint}, OUTSIDE_CELL_BYTES};
    memcpy(made.head + 2, &copy, sizeof(outside_text *));
    return made;
}

static outside_text *outside_of(const char *at) {
    outside_text *text;
    memcpy(&text, at + 2, sizeof(outside_text *));
    return text;
}

/* Timestamps and positions have four bytes or more, and take two loads that may overlap. */
static inline int64_t read_integer(const char *at) {
    size_t size = (size_t)(uint8_t)*at - CELL_INTEGER + 1;
    if (size >= sizeof(uint32_t)) {
        uint32_t low, high;
        memcpy(&low, at + 1, sizeof low);
        memcpy(&high, at + 1 + size - sizeof high, sizeof high);
        return (int64_t)((uint64_t)(int32_t)le32toh(high) << 8 * (size - sizeof high) | le32toh(low));
    }
    const char *byte = at + size;
    int64_t value = (uint8_t)*byte - (*byte & 0x80 ? 256 : 0);
    while (--byte > at) value = value * 256 + (uint8_t)*byte;
    return value;
}

int64_t cell_integer(const char *at) { return read_integer(at); }

double cell_score(const char *at) {
    if (cell_is_integer(at)) return (double)read_integer(at);
    double score;
    memcpy(&score, at + 1, sizeof score);
    return score;
}

slice cell_text(const char *at, char digits[static INTEGER_TEXT_BYTES]) {
    uint8_t first = (uint8_t)*at;
    if (first < CELL_INTEGER) return (slice){at + 1, first};
    if (first == CELL_LONG) return (slice){at + 3, (size_t)(cell_end(at) - at - 3)};
    if (first == CELL_OUTSIDE) return (slice){outside_of(at)->bytes, outside_of(at)->length};
    return format_integer(digits, cell_integer(at));
}

void cell_release(const char *at, meter *meter) {
    at += cell_prefix_bytes(at);
    if ((uint8_t)*at == CELL_OUTSIDE) memory_free(meter, outside_of(at), sizeof(outside_text) + outside_of(at)->length);
}

const void *cell_outside_block(const char *at) {
    at += cell_prefix_bytes(at);
    return (uint8_t)*at == CELL_OUTSIDE ? outside_of(at) : NULL;
}

void cell_duplicate(char *at, meter *meter) {
    at += cell_prefix_bytes(at);
    if ((uint8_t)*at != CELL_OUTSIDE) return;
    cell copy = cell_outside((slice){outside_of(at)->bytes, outside_of(at)->length}, (uint8_t)at[1], meter);
    memcpy(at, copy.head, OUTSIDE_CELL_BYTES);
}

size_t cell_outside_bytes(const char *at) {
    const outside_text *text = cell_outside_block(at);
    return text ? memory_footprint(sizeof *text + text->length) : 0;
}

void cell_relocate(char *at) {
    at += cell_prefix_bytes(at);
    outside_text *moved = memory_relocate(outside_of(at), sizeof(outside_text) + outside_of(at)->length);
    memcpy(at + 2, &moved, sizeof(outside_text *));
}
