/* `struct`: values to and from binary records, by a format such as ">I2 c0 d". Sizes are those of a 64-bit Linux. */
#include <ctype.h>

#include "server/script/libraries.h"
#include "server/script/reals.h"
#include "server/script/runner.h"
#include "server/script/values.h"

enum { INTEGER_LIMIT_BYTES = 32, NATURAL_ALIGNMENT = 8 };

typedef enum field_kind { SIGNED, UNSIGNED, REAL, PADDING, CHARACTERS, TERMINATED } field_kind;

typedef struct field {
    field_kind kind;
    size_t size; /* 0 if the data decides */
} field;

typedef struct format {
    lua_State *lua;
    const char *rest;
    byte_order order;
    size_t alignment;
} format;

static format check_format(lua_State *lua) { return (format){lua, luaL_checkstring(lua, 1), LOW_BYTE_FIRST, 1}; }

static size_t take_number(format *format, size_t otherwise) {
    if (!isdigit((unsigned char)*format->rest)) return otherwise;
    size_t number = 0;
    while (isdigit((unsigned char)*format->rest)) {
        number = 10 * number + (size_t)(*format->rest++ - '0');
        if (number > INT32_MAX) luaL_error(format->lua, "integral size overflow");
    }
    return number;
}

static size_t take_integer_size(format *format) {
    size_t size = take_number(format, sizeof(int32_t));
    if (size > INTEGER_LIMIT_BYTES)
        luaL_error(format->lua, "integral size %d is larger than limit of %d", (int)size, INTEGER_LIMIT_BYTES);
    if (!size) luaL_error(format->lua, "integral size must be 1 or greater");
    return size;
}

static void apply_setting(format *format, char letter) {
    lua_State *lua = format->lua;
    if (letter == '<' || letter == '>') {
        format->order = letter == '<' ? LOW_BYTE_FIRST : HIGH_BYTE_FIRST;
    } else if (letter == '!') {
        format->alignment = take_number(format, NATURAL_ALIGNMENT);
        if (__builtin_popcountll(format->alignment) != 1)
            luaL_error(lua, "alignment %d is not a power of 2", (int)format->alignment);
    } else if (letter != ' ') {
        luaL_argerror(lua, 1, lua_pushfstring(lua, "invalid format option '%c'", letter));
    }
}

static bool next_field(format *format, field *next) {
    while (*format->rest) {
        budget_step(format->lua);
        char letter = *format->rest++;
        field_kind integer = islower((unsigned char)letter) ? SIGNED : UNSIGNED;
        switch (letter) {
        case 'b':
        case 'B': *next = (field){integer, sizeof(int8_t)}; return true;
        case 'h':
        case 'H': *next = (field){integer, sizeof(int16_t)}; return true;
        case 'l':
        case 'L':
        case 'T': *next = (field){integer, sizeof(int64_t)}; return true;
        case 'i':
        case 'I': *next = (field){integer, take_integer_size(format)}; return true;
        case 'f': *next = (field){REAL, sizeof(float)}; return true;
        case 'd': *next = (field){REAL, sizeof(double)}; return true;
        case 'x': *next = (field){PADDING, 1}; return true;
        case 'c': *next = (field){CHARACTERS, take_number(format, 1)}; return true;
        case 's': *next = (field){TERMINATED, 0}; return true;
        default: apply_setting(format, letter);
        }
    }
    return false;
}

static size_t padding_before(const format *format, field field, size_t offset) {
    if (field.kind == CHARACTERS || field.kind == TERMINATED) return 0;
    size_t alignment = MIN(field.size, format->alignment);
    return (alignment - (offset & (alignment - 1))) & (alignment - 1);
}

static uint64_t integer_bits(lua_Number number) {
    return number >= 0 && number < 0x1p64 ? (uint64_t)number : (uint64_t)truncate_number(number);
}

static void pack_field(const format *format, field field, int argument, buffer *output) {
    lua_State *lua = format->lua;
    if (field.kind == SIGNED || field.kind == UNSIGNED) {
        binary_append(output, integer_bits(luaL_checknumber(lua, argument)), field.size, format->order);
    } else if (field.kind == REAL) {
        binary_append_real(output, luaL_checknumber(lua, argument), field.size, format->order);
    } else {
        slice text = check_slice(lua, argument);
        luaL_argcheck(lua, text.length >= field.size, argument, "string too short");
        buffer_append(output, field.size ? slice_first(text, field.size) : text);
        if (field.kind == TERMINATED) buffer_append_byte(output, '\0');
    }
}

static int struct_pack(lua_State *lua) {
    format format = check_format(lua);
    buffer *output = &runner_of(lua)->scratch;
    output->length = 0;
    int argument = 2;
    for (field field; next_field(&format, &field);) {
        binary_append(output, 0, padding_before(&format, field, output->length), format.order);
        if (field.kind == PADDING)
            buffer_append_byte(output, '\0');
        else
            pack_field(&format, field, argument++, output);
    }
    push_slice(lua, buffer_slice(output));
    buffer_clear(output);
    return 1;
}

enum { UNPACK_ARGUMENTS = 3 };

/* "c0" has the length that the field before it gave, which is then no result. */
static size_t pop_length(lua_State *lua) {
    if (lua_gettop(lua) == UNPACK_ARGUMENTS || !lua_isnumber(lua, -1))
        luaL_error(lua, "format 'c0' needs a previous size");
    size_t length = (size_t)truncate_number(lua_tonumber(lua, -1));
    lua_pop(lua, 1);
    return length;
}

/* Pushes the field at the start of the data, and returns its size. */
static size_t unpack_field(const format *format, field field, slice data) {
    lua_State *lua = format->lua;
    if (field.kind == CHARACTERS && !field.size) field.size = pop_length(lua);
    if (field.kind == TERMINATED) {
        field.size = strnlen(data.data, data.length) + 1;
        if (field.size > data.length) luaL_error(lua, "unfinished string in data");
    }
    luaL_argcheck(lua, field.size <= data.length, 2, "data string too short");
    luaL_checkstack(lua, 2, "too many results");

    slice bytes = slice_first(data, field.size);
    switch (field.kind) {
    case SIGNED: lua_pushnumber(lua, (lua_Number)binary_signed(bytes, format->order)); break;
    case UNSIGNED: lua_pushnumber(lua, (lua_Number)binary_unsigned(bytes, format->order)); break;
    case REAL: lua_pushnumber(lua, binary_to_real(bytes, format->order)); break;
    case CHARACTERS: push_slice(lua, bytes); break;
    case TERMINATED: push_slice(lua, slice_first(bytes, bytes.length - 1)); break;
    case PADDING: break;
    }
    return field.size;
}

/* Returns the values, and then the position after them. */
static int struct_unpack(lua_State *lua) {
    format format = check_format(lua);
    slice data = check_slice(lua, 2);
    int64_t position = truncate_number(luaL_optnumber(lua, 3, 1));
    luaL_argcheck(lua, position >= 1, 3, "offset must be 1 or greater");
    lua_settop(lua, UNPACK_ARGUMENTS);

    size_t offset = (size_t)position - 1;
    for (field field; next_field(&format, &field);) {
        offset += padding_before(&format, field, offset);
        luaL_argcheck(lua, offset <= data.length, 2, "data string too short");
        offset += unpack_field(&format, field, slice_after(data, offset));
    }
    lua_pushnumber(lua, (lua_Number)offset + 1);
    return lua_gettop(lua) - UNPACK_ARGUMENTS;
}

static int struct_size(lua_State *lua) {
    format format = check_format(lua);
    size_t size = 0;
    for (field field; next_field(&format, &field);) {
        luaL_argcheck(lua, field.kind != TERMINATED, 1, "option 's' has no fixed size");
        luaL_argcheck(lua, field.size, 1, "option 'c0' has no fixed size");
        size += padding_before(&format, field, size) + field.size;
    }
    lua_pushnumber(lua, (lua_Number)size);
    return 1;
}

int open_struct_library(lua_State *lua) {
    static const luaL_Reg functions[] = {{"pack", struct_pack}, {"unpack", struct_unpack}, {"size", struct_size}, {0}};
    luaL_register(lua, "struct", functions);
    return 0;
}
