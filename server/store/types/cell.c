#include "server/store/types/cell.h"

typedef struct outside_text {
    uint32_t length;
    char bytes[];
} outside_text;

const void *cell_copy_outside(slice text, meter *meter) {
    outside_text *copy = memory_allocate(meter, sizeof *copy + text.length);
    copy->length = (uint32_t)text.length;
    slice_copy(copy->bytes, text);
    return copy;
}

static outside_text *outside_of(const char *at) {
    outside_text *text;
    memcpy(&text, at + 2, sizeof(outside_text *));
    return text;
}

slice cell_other_text(const char *at, char digits[static INTEGER_TEXT_BYTES]) {
    uint8_t first = (uint8_t)*at;
    if (first == CELL_LONG || first == CELL_COMPRESSED) return (slice){at + 3, (size_t)(cell_end(at) - at - 3)};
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
    cell_write(at, &copy);
}

void cell_forward(const char *original, const char *copy) {
    memcpy(outside_of(original)->bytes, copy + 2, sizeof(outside_text *));
}

void cell_follow(char *at) {
    outside_text *original = outside_of(at);
    memcpy(at + 2, original->bytes, sizeof(outside_text *));
    memcpy(original->bytes, outside_of(at)->bytes, sizeof(outside_text *));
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
