/* The first fields of the private structures of Lua 5.1.5, whose headers are not installed. That is the last release of
 * Lua 5.1, so they cannot change; patches_check_layout makes sure. */
#pragma once

#include <lua.h>

#include "common/basics.h"

/* In `marks`. Lua leaves the highest bit unused, starts it at 0 and never changes it. */
enum { MARK_WHITES = 0x03, MARK_READ_ONLY = 0x80 };

typedef struct lua_object {
    void *next;
    uint8_t type, marks;
} lua_object;

typedef struct lua_string {
    struct lua_string *next;
    uint8_t type, marks, keyword;
    uint32_t hash;
    size_t length;
    char bytes[];
} lua_string;

/* What all coroutines of a state share. */
typedef struct lua_shared {
    lua_string **buckets;
    uint32_t string_count;
    int bucket_count;
    lua_Alloc allocate;
    void *allocator_context;
    uint8_t white; /* the mark of a new object; one with the other white is dead */
} lua_shared;

typedef struct lua_thread {
    lua_object object;
    void *top, *base;
    lua_shared *shared;
} lua_thread;

static inline lua_shared *shared_of(lua_State *lua) { return ((lua_thread *)lua)->shared; }
