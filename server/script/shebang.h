/* A script's optional first line, as in "#!lua flags=no-writes,allow-oom". */
#pragma once

#include "proto/reply.h"

enum {
    SCRIPT_HAS_SHEBANG = 1 << 0, /* then it is judged by its flags before it starts */
    SCRIPT_NO_WRITES = 1 << 1,
    SCRIPT_ALLOWS_OOM = 1 << 2,
    SCRIPT_FLAG_BITS = 3,
};

/* If the line is wrong, replies with the error and returns false. */
bool shebang_parse(slice text, unsigned *flags, reply *reply);

/* The Lua of a script. It starts with the end of the shebang's line, so that lines keep their numbers. */
slice shebang_skip(slice text);
