/* Helpers for the `growth_bytes` of commands that lengthen strings. They have no side effects. */
#pragma once

#include "server/dispatch/call.h"

/* The length of the key's string. It is 0 if the key is absent, expired or of another type. */
size_t string_length_at(const call *call, slice key);

/* The memory needed for the key's string to reach this length. */
size_t string_growth_bytes(const call *call, slice key, size_t length);
