/* The functions that the linker substitutes for some of Lua's own. */
#include "server/script/patches.h"

#include <math.h>
#include <stdarg.h>
#include <xxhash.h>

#include "common/invariant.h"
#include "common/number.h"
#include "server/script/budget.h"
#include "server/script/internals.h"
#include "server/script/values.h"

/* Declares the library's function as original_NAME, and begins the one that is called in its place. */
#define PATCH(type, name, parameters)                                                                                  \
    type original_##name parameters __asm__("__real_" #name);                                                          \
    type patched_##name parameters __asm__("__wrap_" #name);                                                           \
    __attribute__((used)) type patched_##name parameters

/* Functions that the Lua library defines but does not declare. */
void luaG_runerror(lua_State *lua, const char *format, ...);
void *luaM_realloc_(lua_State *lua, void *block, size_t old_size, size_t new_size);
void luaS_resize(lua_State *lua, int bucket_count);
void *luaY_parser(lua_State *lua, void *input, void *buffer, const char *name);

int checked_vsprintf(char *text, int flag, size_t room, const char *format,
                     va_list arguments) __asm__("__vsprintf_chk");

void patches_check_layout(lua_State *lua) {
    void *context;
    INVARIANT(lua_getallocf(lua, &context) == shared_of(lua)->allocate);
    INVARIANT(context == shared_of(lua)->allocator_context);
    lua_pushliteral(lua, "while");
    const lua_string *keyword = CONTAINER_OF(lua_tostring(lua, -1), lua_string, bytes);
    INVARIANT(keyword->keyword && lua_objlen(lua, -1) == keyword->length);
    lua_pop(lua, 1);
}

/* Read-only tables. */

void patches_set_read_only(const void *table, bool is_read_only) {
    lua_object *object = (lua_object *)table;
    object->marks = is_read_only ? object->marks | MARK_READ_ONLY : object->marks & ~MARK_READ_ONLY;
}

static bool is_read_only(const lua_object *table) { return table->marks & MARK_READ_ONLY; }

static _Noreturn __attribute__((cold)) void refuse_write(lua_State *lua) {
    luaG_runerror(lua, "Attempt to modify a readonly table");
    UNREACHABLE();
}

/* Each write to a table that a script can name asks one of these two for its slot. */
PATCH(void *, luaH_set, (lua_State * lua, lua_object *table, const void *key)) {
    if (is_read_only(table)) refuse_write(lua);
    return original_luaH_set(lua, table, key);
}

PATCH(void *, luaH_setnum, (lua_State * lua, lua_object *table, int key)) {
    if (is_read_only(table)) refuse_write(lua);
    budget_step_time(budget_of(lua));
    return original_luaH_setnum(lua, table, key);
}

PATCH(int, lua_setmetatable, (lua_State * lua, int index)) {
    if (lua_istable(lua, index) && is_read_only(lua_topointer(lua, index))) refuse_write(lua);
    return original_lua_setmetatable(lua, index);
}

/* Nothing verifies bytecode, and it can write anywhere in the process. Taken for text, it is a syntax error. */
PATCH(void *, luaU_undump, (lua_State * lua, void *input, void *buffer, const char *name)) {
    return luaY_parser(lua, input, buffer, name);
}

/* The budget. */

/* The library calls back through this, and if the callback is another built-in, no instruction runs. */
PATCH(void, lua_call, (lua_State * lua, int argument_count, int result_count)) {
    budget_check_stack(budget_of(lua));
    budget_step_time(budget_of(lua));
    original_lua_call(lua, argument_count, result_count);
}

PATCH(int, lua_resume, (lua_State * coroutine, int argument_count)) {
    budget *budget = budget_of(coroutine);
    lua_State *resumer = budget->running;
    budget_switch_to(budget, coroutine);
    int status = original_lua_resume(coroutine, argument_count);
    budget_switch_to(budget, resumer);
    return status;
}

/* Strings. */

/* The hash decides the order of `pairs`, and so of what cjson writes. For strings that are short enough to be keys it
 * is therefore the one that Redis has. */
static uint32_t string_hash(const char *bytes, size_t length) {
    enum { KEY_LIMIT_BYTES = 128 };
    if (length > KEY_LIMIT_BYTES) return (uint32_t)XXH3_64bits(bytes, length);
    uint32_t hash = (uint32_t)length;
    while (length) hash ^= (hash << 5) + (hash >> 2) + (uint8_t)bytes[--length];
    return hash;
}

static lua_string **bucket_of(const lua_shared *shared, uint32_t hash) {
    return &shared->buckets[hash & (uint32_t)(shared->bucket_count - 1)];
}

static __attribute__((noinline)) lua_string *add_string(lua_State *lua, slice text, uint32_t hash) {
    lua_shared *shared = shared_of(lua);
    lua_string *added = luaM_realloc_(lua, NULL, 0, sizeof *added + text.length + 1);
    lua_string **bucket = bucket_of(shared, hash);
    *added = (lua_string){*bucket, LUA_TSTRING, shared->white & MARK_WHITES, .hash = hash, .length = text.length};
    *slice_copy(added->bytes, text) = '\0';
    *bucket = added;
    if (++shared->string_count > (uint32_t)shared->bucket_count && shared->bucket_count <= INT32_MAX / 2)
        luaS_resize(lua, 2 * shared->bucket_count);
    return added;
}

/* Returns the one object with these bytes. If the collector has found it dead but not yet freed it, it lives again. */
PATCH(lua_string *, luaS_newlstr, (lua_State * lua, const char *bytes, size_t length)) {
    lua_shared *shared = shared_of(lua);
    slice text = {bytes, length};
    uint32_t hash = string_hash(bytes, length);
    for (lua_string *known = *bucket_of(shared, hash); known; known = known->next) {
        if (known->hash != hash || !slice_equals((slice){known->bytes, known->length}, text)) continue;
        if (known->marks & ~shared->white & MARK_WHITES) known->marks ^= MARK_WHITES;
        return known;
    }
    return add_string(lua, text, hash);
}

/* Numbers. */

PATCH(int, luaO_str2d, (const char *text, lua_Number *number)) {
    return parse_double(slice_of(text), number) || original_luaO_str2d(text, number);
}

/* Lua and cjson write numbers with "%.14g", into 32 bytes. */
enum { NUMBER_PRECISION = 14, NUMBER_TEXT_BYTES = 32 };

/* Writes a number that is the nearest to a decimal of up to 14 digits, at most four of them behind the point. That
 * format gives just those digits. For any other number, and for zero with its two signs, it returns 0. */
static int format_short_number(char text[static NUMBER_TEXT_BYTES], double number) {
    enum { SCALE = 10000 };
    double size = fabs(number);
    if (!(size > 0 && size < 1e14)) return 0;
    uint64_t whole = (uint64_t)size, fraction = 0;
    if ((double)whole != size) {
        uint64_t scaled = (uint64_t)llround(size * SCALE);
        if (size >= 1e14 / SCALE || (double)scaled / SCALE != size) return 0;
        fraction = scaled % SCALE;
    }
    char *end = text;
    if (number < 0) *end++ = '-';
    end += format_unsigned(end, whole).length;
    if (fraction) *end++ = '.';
    for (; fraction; fraction = fraction * 10 % SCALE) *end++ = (char)('0' + fraction * 10 / SCALE);
    *end = '\0';
    return (int)(end - text);
}

PATCH(int, fpconv_g_fmt, (char *text, double number, int precision)) {
    int length = precision == NUMBER_PRECISION ? format_short_number(text, number) : 0;
    return length ? length : original_fpconv_g_fmt(text, number, precision);
}

/* Returns the length of the text, or 0 to leave it to the C library. */
static int format_plainly(char *text, size_t room, const char *format, va_list arguments) {
    if (room < NUMBER_TEXT_BYTES) return 0;
    if (strcmp(format, LUA_NUMBER_FMT) == 0) return format_short_number(text, va_arg(arguments, double));
    char digits[INTEGER_TEXT_BYTES];
    slice plain = strcmp(format, "%ld") == 0  ? format_integer(digits, va_arg(arguments, long))
                  : strcmp(format, "%s") == 0 ? slice_of(va_arg(arguments, const char *))
                                              : SLICE("");
    if (plain.length >= room) return 0;
    *slice_copy(text, plain) = '\0';
    return (int)plain.length;
}

/* Debian's Lua calls this for sprintf: in tostring, in string.format, and to join a number to a string. */
PATCH(int, __sprintf_chk, (char *text, int flag, size_t room, const char *format, ...)) {
    va_list arguments;
    va_start(arguments, format);
    int length = format_plainly(text, room, format, arguments);
    va_end(arguments);
    if (length) return length;
    va_start(arguments, format);
    length = checked_vsprintf(text, flag, room, format, arguments);
    va_end(arguments);
    return length;
}
