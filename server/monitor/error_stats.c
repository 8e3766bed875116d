/* Counts error replies by their code, for INFO errorstats. */
#include "server/monitor/error_stats.h"

#include <ctype.h>

/* An error's code is the first of several words, limited to characters that cannot break a line of INFO. */
static struct error_code code_of(slice error) {
    slice start = slice_first(slice_after(error, 1), ERROR_CODE_BYTES);
    const char *space = memchr(start.data, ' ', start.length);
    if (!space || space == start.data) return (struct error_code){"ERR"};
    struct error_code code = {0};
    for (size_t i = 0; start.data + i < space; i++)
        code.name[i] = (char)(isalnum((unsigned char)start.data[i]) || start.data[i] == '-' ? start.data[i] : '_');
    return code;
}

void error_stats_add(error_stats *stats, slice error) {
    struct error_code code = code_of(error);
    stats->total++;
    size_t i = 0;
    while (i < stats->code_count && strcmp(stats->codes[i].name, code.name) != 0) i++;
    if (i == ERROR_CODE_LIMIT) return;
    if (i == stats->code_count) stats->codes[stats->code_count++] = code;
    stats->codes[i].count++;
}

void error_stats_print(const error_stats *stats, buffer *text) {
    for (size_t i = 0; i < stats->code_count; i++)
        buffer_print(text, "errorstat_%s:count=%" PRIu64 "\r\n", stats->codes[i].name, stats->codes[i].count);
}
