/* `os`, which has only `clock`. Scripts use it to time themselves. It reads the node's clock, where Lua's gives the CPU
 * time of the process. */
#include "server/script/budget.h"
#include "server/script/libraries.h"
#include "server/script/values.h"

static int os_clock(lua_State *lua) {
    cluster_clock *clock = budget_of(lua)->host->clock;
    clock_tick(clock);
    lua_pushnumber(lua, (lua_Number)clock->local_us / 1e6);
    return 1;
}

int open_os_library(lua_State *lua) {
    luaL_register(lua, "os", (const luaL_Reg[]){{"clock", os_clock}, {0}});
    return 0;
}
