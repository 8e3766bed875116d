/* How long background work may run in one turn of the loop. A fixed slice would leave it almost none of the time when
 * turns are long, so the slice grows with the turn. */
#pragma once

#include "common/basics.h"

enum { SHORTEST_SLICE_US = 500, LONGEST_SLICE_US = 10000 };

/* A quarter of what the turn has taken so far, within those two bounds. */
static inline int64_t time_slice_us(int64_t turn_us) {
    return MIN(MAX(turn_us / 4, SHORTEST_SLICE_US), LONGEST_SLICE_US);
}
