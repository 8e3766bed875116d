/* The decimal digits of a double, by Florian Loitsch's Grisu2.
 *
 * They always read back as the same double, and for all but about one in a thousand they are the fewest that do.
 * An exact method, or the C library, would differ from Redis on the rest, and clients compare scores as text. */
#pragma once

#include "common/containers/slice.h"

/* `digits` times ten to the `exponent`. */
typedef struct decimal {
    uint64_t digits;
    int exponent;
} decimal;

/* For a finite value above zero. */
decimal decimal_of(double value);
