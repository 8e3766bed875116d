#include "server/forward/reply_scanner.h"

/* No reply has a count or a length beyond this, and sums of such numbers do not overflow. */
#define NUMBER_LIMIT (UINT64_C(1) << 48)

static bool is_bulk(char type) { return type == '$' || type == '='; }

static bool is_aggregate(char type) { return type == '*' || type == '%' || type == '~'; }

static bool read_digits(reply_scanner *scanner, slice text) {
    for (const char *at = text.data; at < text.data + text.length; at++) {
        if (*at >= '0' && *at <= '9')
            scanner->number = 10 * scanner->number + (uint64_t)(*at - '0');
        else if (*at == '-')
            scanner->is_null = true;
        else if (*at != '\r')
            return false;
        if (scanner->number > NUMBER_LIMIT) return false;
    }
    return true;
}

static void end_line(reply_scanner *scanner) {
    reply_scanner next = {scanner->values_left - 1};
    if (is_bulk(scanner->type) && !scanner->is_null) next = (reply_scanner){scanner->values_left, scanner->number + 2};
    if (is_aggregate(scanner->type) && !scanner->is_null)
        next.values_left += scanner->type == '%' ? 2 * scanner->number : scanner->number;
    *scanner = next;
}

static bool scan_line(reply_scanner *scanner, slice *input) {
    if (!scanner->type) {
        scanner->type = input->data[0];
        if (!scanner->type || !strchr("+-:$*_#,(=%~", scanner->type)) return false;
        *input = slice_after(*input, 1);
    }
    const char *end = memchr(input->data, '\n', input->length);
    slice line = end ? slice_first(*input, (size_t)(end - input->data)) : *input;
    if ((is_bulk(scanner->type) || is_aggregate(scanner->type)) && !read_digits(scanner, line)) return false;
    *input = slice_after(*input, line.length + (end != NULL));
    if (end) end_line(scanner);
    return scanner->values_left <= NUMBER_LIMIT;
}

scan_status reply_scan(reply_scanner *scanner, slice *input) {
    while (input->length) {
        scanner->values_left = MAX(scanner->values_left, 1);
        if (scanner->bytes_left) {
            size_t count = MIN(scanner->bytes_left, input->length);
            *input = slice_after(*input, count);
            scanner->bytes_left -= count;
            scanner->values_left -= !scanner->bytes_left;
        } else if (!scan_line(scanner, input)) {
            return REPLY_MALFORMED;
        }
        if (!scanner->values_left) return REPLY_COMPLETE;
    }
    return REPLY_INCOMPLETE;
}
