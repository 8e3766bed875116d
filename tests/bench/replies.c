#include "replies.h"

#include <stdlib.h>
#include <string.h>

void replies_expect(replies *replies, uint64_t count, bool allow_null, bool allow_error) {
    replies->due += count;
    replies->allow_null = allow_null;
    replies->allow_error = allow_error;
}

static bool take_line(replies *replies) {
    char kind = replies->line[0];
    bool is_element = replies->elements_due > 0;
    if (is_element) {
        replies->elements_due--;
    } else if (kind != '>') {
        if (replies->due == 0) return false;
        replies->due--;
    }
    if (kind == '+' || kind == ':' || kind == ',' || kind == '#' || kind == '(') return true;
    if (kind == '-') return replies->allow_error;
    if (!strchr("_$=*~>%", kind)) return false;
    if (kind == '_' || replies->line[1] == '-') return is_element || replies->allow_null;

    uint64_t size = strtoull(replies->line + 1, NULL, 10);
    if (kind == '$' || kind == '=')
        replies->bytes_to_skip = size + 2;
    else
        replies->elements_due += kind == '%' ? 2 * size : size;
    return true;
}

const char *replies_take(replies *replies, const char *bytes, size_t length) {
    for (const char *next = bytes, *end = bytes + length; next < end;) {
        if (replies->bytes_to_skip) {
            size_t count = end - next;
            if (count > replies->bytes_to_skip) count = replies->bytes_to_skip;
            replies->bytes_to_skip -= count;
            next += count;
        } else if (*next == '\n') {
            replies->line[replies->line_length] = '\0';
            replies->line_length = 0;
            if (!take_line(replies)) return replies->line;
            next++;
        } else {
            if (replies->line_length < sizeof replies->line - 1) replies->line[replies->line_length++] = *next;
            next++;
        }
    }
    return NULL;
}

bool replies_are_complete(const replies *replies) {
    return !replies->due && !replies->elements_due && !replies->bytes_to_skip;
}

size_t replies_size_bytes(void) { return sizeof(replies); }
