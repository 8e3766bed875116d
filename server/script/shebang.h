/* A script's optional first line, as in "#!lua flags=no-writes,allow-oom". */
#pragma once

#include "proto/reply.h"

/* Functions have the same flags. The numbers are in their records: add at the end. */
enum {
    SCRIPT_HAS_SHEBANG = 1 << 0, /* then it is judged by its flags before it starts */
    SCRIPT_NO_WRITES = 1 << 1,
    SCRIPT_ALLOWS_OOM = 1 << 2,
    SCRIPT_ALLOWS_STALE = 1 << 3, /* the last three have no effect */
    SCRIPT_NO_CLUSTER = 1 << 4,
    SCRIPT_ALLOWS_CROSS_SLOT_KEYS = 1 << 5,
    SCRIPT_FLAG_BITS = 6,
};

/* 0 if there is none of this name. */
unsigned script_flag_named(slice name);

/* Replies with a set of their names. */
void script_flags_reply(reply *reply, unsigned flags);

/* If the line is wrong, replies with the error and returns false. */
bool shebang_parse(slice text, unsigned *flags, reply *reply);

/* The Lua of a script. It starts with the end of the shebang's line, so that lines keep their numbers. */
slice shebang_skip(slice text);
