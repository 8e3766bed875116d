/* Helpers for the `growth_bytes` of commands that lengthen strings. They have no side effects. */
#pragma once

#include "server/dispatch/call.h"

/* The key's string. It is empty if the key is absent, expired or of another type. */
slice string_held_at(const call *call, slice key);

/* The memory needed for the key's string to reach this length. */
size_t string_growth_bytes(const call *call, slice key, size_t length);
