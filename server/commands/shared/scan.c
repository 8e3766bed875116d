#include "server/commands/shared/scan.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/glob.h"

enum { DEFAULT_COUNT = 10, BUCKETS_PER_ITEM = 10, CURSOR_TEXT_BYTES = 64 };

/* Cursors are unsigned, and clients that keep them in signed integers send some back with a minus sign. */
static bool parse_cursor(slice text, uint64_t *cursor) {
    char copy[CURSOR_TEXT_BYTES], *end;
    if (text.length >= sizeof copy) return false;
    *slice_copy(copy, text) = '\0';
    errno = 0;
    *cursor = strtoull(copy, &end, 10);
    return end == copy + text.length && !errno && !isspace((unsigned char)copy[0]);
}

bool scan_begin(scan *scan, call *call, size_t position) {
    *scan = (struct scan){call, .pattern = SLICE("*"), .items_left = DEFAULT_COUNT, .mark = reply_mark(call->reply)};
    if (parse_cursor(call->args[position], &scan->cursor)) return true;
    reply_error(call->reply, "ERR invalid cursor");
    return false;
}

bool scan_read_options(scan *scan, size_t position) {
    call *call = scan->call;
    size_t at = position;
    for (; at + 1 < call->count && scan->items_left > 0; at += 2) {
        const slice *word = &call->args[at], *value = word + 1;
        if (slice_is(*word, "match"))
            scan->pattern = *value;
        else if (slice_is(*word, "type") && position == 2)
            scan->type = value;
        else if (!slice_is(*word, "count"))
            break;
        else if (!call_integer(call, *value, &scan->items_left))
            return false;
    }
    if (at < call->count || scan->items_left < 1) {
        call_syntax_error(call);
        return false;
    }
    scan->buckets_left = MIN(scan->items_left, INT64_MAX / BUCKETS_PER_ITEM) * BUCKETS_PER_ITEM;
    return true;
}

bool scan_selects(scan *scan, slice name) {
    scan->items_left--;
    return glob_matches(scan->pattern, name);
}

void scan_end(scan *scan) {
    char cursor[CURSOR_TEXT_BYTES];
    snprintf(cursor, sizeof cursor, "%" PRIu64, scan->cursor);
    reply head = {.protocol = scan->call->reply->protocol};
    reply_array(&head, 2);
    reply_text(&head, cursor);
    reply_array(&head, scan->selected);
    buffer_insert(&scan->call->reply->bytes, scan->mark, buffer_slice(&head.bytes));
    buffer_free(&head.bytes);
}
