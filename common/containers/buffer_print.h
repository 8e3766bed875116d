/* Appends numbers to a buffer in decimal, for loops in which even buffer_print costs too much. */
#pragma once

#include "common/containers/buffer.h"

void buffer_append_unsigned(buffer *buffer, uint64_t value);
void buffer_append_integer(buffer *buffer, int64_t value);
