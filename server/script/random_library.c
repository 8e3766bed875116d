/* math.random, with the numbers that Redis gives. Scripts draw from one sequence in turn, but a seed lasts only for the
 * script that sets it. */
#include <math.h>
#include <stdlib.h>

#include "server/script/libraries.h"
#include "server/script/runner.h"
#include "server/script/values.h"

static int32_t check_int32(lua_State *lua, int argument) {
    return (int32_t)truncate_number(luaL_checknumber(lua, argument));
}

static int math_random(lua_State *lua) {
    int count = lua_gettop(lua);
    if (count > 2) return luaL_error(lua, "wrong number of arguments");
    lua_Number drawn = (lua_Number)(nrand48(runner_of(lua)->random->words) % INT32_MAX) / INT32_MAX;
    if (count) {
        lua_Number least = count == 2 ? check_int32(lua, 1) : 1, most = check_int32(lua, count);
        luaL_argcheck(lua, least <= most, count, "interval is empty");
        drawn = floor(drawn * (most - least + 1)) + least;
    }
    lua_pushnumber(lua, drawn);
    return 1;
}

static int math_randomseed(lua_State *lua) {
    runner *runner = runner_of(lua);
    uint32_t seed = (uint32_t)check_int32(lua, 1);
    runner->seeded_random = (random_state){{0x330e, (unsigned short)seed, (unsigned short)(seed >> 16)}};
    runner->random = &runner->seeded_random;
    return 0;
}

int open_random_library(lua_State *lua) {
    static const luaL_Reg functions[] = {{"random", math_random}, {"randomseed", math_randomseed}, {0}};
    luaL_register(lua, "math", functions);
    return 0;
}
