/* table.sort, with a radix sort for an array of numbers. Equal numbers cannot be told apart, so the result is that of
 * Lua's own quicksort, which still sorts everything else. */
#include <math.h>

#include "common/containers/key_sort.h"
#include "server/script/libraries.h"
#include "server/script/runner.h"
#include "server/script/values.h"

enum { ARRAY = 1, COMPARISON, FEWEST_NUMBERS = 16 };

/* NaN has no place in the order, and -0 equals 0 without being the same. */
static bool take_number(lua_State *lua, size_t index, lua_Number *number) {
    lua_rawgeti(lua, ARRAY, (int)index + 1);
    *number = lua_type(lua, -1) == LUA_TNUMBER ? lua_tonumber(lua, -1) : NAN;
    lua_pop(lua, 1);
    return !isnan(*number) && !(*number == 0 && signbit(*number));
}

/* Returns false, and leaves the array as it is, unless all are numbers. */
static bool sort_numbers(lua_State *lua, size_t count, buffer *scratch) {
    scratch->length = 0;
    sort_key *keys = buffer_extend(scratch, 2 * count * sizeof *keys);
    lua_Number number;
    for (size_t i = 0; i < count; i++) {
        if (!take_number(lua, i, &number)) return false;
        keys[i] = (sort_key){key_of_double(number), (size_t)number_of_score(number)};
    }
    key_sort(keys, keys + count, count);
    for (size_t i = 0; i < count; i++) {
        lua_pushnumber(lua, score_of_number((int64_t)keys[i].index));
        lua_rawseti(lua, ARRAY, (int)i + 1);
    }
    return true;
}

/* A script near its limit on memory gets the quicksort, which needs none. */
static int table_sort(lua_State *lua) {
    size_t count = lua_istable(lua, ARRAY) && lua_isnoneornil(lua, COMPARISON) ? lua_objlen(lua, ARRAY) : 0;
    buffer *scratch = &runner_of(lua)->scratch;
    bool is_sorted = count >= FEWEST_NUMBERS && budget_has_spare(budget_of(lua), 2 * count * sizeof(sort_key)) &&
                     sort_numbers(lua, count, scratch);
    buffer_clear(scratch);
    return is_sorted ? 0 : lua_tocfunction(lua, lua_upvalueindex(1))(lua);
}

int open_table_library(lua_State *lua) {
    lua_getglobal(lua, "table");
    lua_getfield(lua, -1, "sort");
    lua_pushcclosure(lua, table_sort, 1);
    lua_setfield(lua, -2, "sort");
    return 0;
}
