/* For the `growth_bytes` of commands that make strings longer. Neither counts as a use of the key. */
#pragma once

#include "server/dispatch/call.h"

/* Empty if the key is absent, dead or of another type. */
slice string_held_at(const call *call, slice key);

/* The room needed for the key's string to reach this length. */
size_t string_growth_bytes(const call *call, slice key, size_t length);
