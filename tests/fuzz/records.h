/* Records from a fuzzer's bytes. Changing the bytes of a packed batch nearly always leaves columns that do not add up,
 * so the targets also let the input dictate records, of any kind and with any numbers, and pack those properly. */
#pragma once

#include "proto/batch.h"
#include "tests/fuzz/nodes.h"

/* A byte for the length, and then the bytes. */
static inline slice take_string(slice *input) { return take_bytes(input, take_byte(input)); }

/* Appends the records that the start of the input dictates. */
void take_records(slice *input, batch *batch);

/* For seeds: appends what dictates a few records of each kind, which fit the keys of nodes_fill and each other. */
void dictate_sample(buffer *input);
