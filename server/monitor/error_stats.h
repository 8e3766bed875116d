/* Error replies, counted by their code. */
#pragma once

#include "common/containers/buffer.h"

/* Scripts make up codes. Those past the limit count only in the total. */
enum { ERROR_CODE_LIMIT = 128, ERROR_CODE_BYTES = 32 };

typedef struct error_stats {
    uint64_t total;
    size_t code_count;
    struct error_code {
        char name[ERROR_CODE_BYTES];
        uint64_t count;
    } codes[ERROR_CODE_LIMIT];
} error_stats;

/* Takes the reply as it is on the wire. */
void error_stats_add(error_stats *stats, slice error);

/* As lines of INFO. */
void error_stats_print(const error_stats *stats, buffer *text);
