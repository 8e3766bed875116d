/* The arguments of LMPOP, ZMPOP and their blocking forms: `numkeys key... end [COUNT count]`. */
#pragma once

#include "server/dispatch/call.h"

typedef struct multi_pop {
    const slice *keys;
    size_t key_count;
    bool is_from_last; /* the request named `last_end` */
    size_t count;
} multi_pop;

/* `at` is the position of `numkeys`. `first_end` and `last_end` are the words for the ends, in lower case, such as
 * "left" and "right". Returns false after replying with an error. */
bool call_multi_pop(call *call, size_t at, const char *first_end, const char *last_end, multi_pop *pop);
