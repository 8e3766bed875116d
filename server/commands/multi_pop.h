/* The arguments of LMPOP, ZMPOP and their blocking forms: `numkeys key... end [COUNT count]`. */
#pragma once

#include "server/dispatch/call.h"

typedef struct multi_pop {
    const slice *keys;
    size_t key_count;
    bool is_from_last; /* the second of the two ends */
    size_t count;
} multi_pop;

/* `at` is the position of `numkeys`. The ends are named in lower case. Returns false after replying with an error. */
bool call_multi_pop(call *call, size_t at, const char *first_end, const char *last_end, multi_pop *pop);
