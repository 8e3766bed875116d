/* Sorts values into kinds, each of which gets a dictionary of its own. A kind is a format, told from the first bytes,
 * and a range of lengths. That takes a few nanoseconds, where trying each dictionary would take microseconds. A wrong
 * guess costs only some of the gain. */
#pragma once

#include "common/containers/slice.h"

enum { VALUE_KINDS = 12, GROUPS_PER_KIND = 64 };

/* The value must have a compressible length. */
int value_kind_of(slice value);

/* A finer division of a kind, by the key's prefix and the value's length. It tells values that do not shrink from
 * others that look the same. */
size_t value_group_of(slice key, slice value);

/* Makes a dictionary ready to compress values of this kind with, at a level that suits them. NULL if zstd refuses it.
 */
struct ZSTD_CDict_s *value_kind_prepare(int kind, slice dictionary);

/* A dictionary states its kind in zstd's own field for an ID. So the kind reaches replicas and files with the bytes.
 * Any bytes give some kind. */
void value_kind_mark_dictionary(char *dictionary, int kind);
int value_kind_of_dictionary(slice dictionary);
