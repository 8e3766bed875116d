#include "server/commands/shared/scan.h"

#include <errno.h>
#include <stdlib.h>

#include "common/number.h"

enum { DEFAULT_COUNT = 10, BUCKETS_PER_ITEM = 10, CURSOR_TEXT_BYTES = 64 };

/* Like Redis, this refuses a negative integer, and otherwise takes whatever strtoull does. */
static bool parse_cursor(slice text, uint64_t *cursor) {
    int64_t integer;
    if (parse_integer(text, &integer)) {
        *cursor = (uint64_t)integer;
        return integer >= 0;
    }
    char copy[CURSOR_TEXT_BYTES], *end;
    if (!text.length || text.length >= sizeof copy) return false;
    *slice_copy(copy, text) = '\0';
    errno = 0;
    *cursor = strtoull(copy, &end, 10);
    return end == copy + text.length && !errno;
}

bool scan_begin(scan *scan, call *call, size_t position) {
    *scan =
        (struct scan){call, .pattern.middle = SLICE("*"), .items_left = DEFAULT_COUNT, .mark = reply_mark(call->reply)};
    if (parse_cursor(call->args[position], &scan->cursor)) return true;
    reply_error(call->reply, "ERR invalid cursor");
    return false;
}

static bool refuse_option(call *call, slice word) {
    if (slice_is(word, "novalues"))
        reply_error(call->reply, "ERR NOVALUES option can only be used in HSCAN");
    else
        call_syntax_error(call);
    return false;
}

bool scan_read_options(scan *scan, size_t position, const char *names_only_option) {
    call *call = scan->call;
    for (size_t at = position; at < call->count; at++) {
        slice word = call->args[at];
        bool has_value = at + 1 < call->count;
        if (has_value && slice_is(word, "count")) {
            if (!call_integer(call, call->args[++at], &scan->items_left)) return false;
            if (scan->items_left < 1) return refuse_option(call, word);
        } else if (has_value && slice_is(word, "match")) {
            scan->pattern = glob_prepare(call->args[++at]);
        } else if (has_value && position == 2 && slice_is(word, "type")) {
            scan->type = &call->args[++at];
        } else if (names_only_option && slice_is(word, names_only_option)) {
            scan->is_names_only = true;
        } else {
            return refuse_option(call, word);
        }
    }
    scan->buckets_left = MIN(scan->items_left, INT64_MAX / BUCKETS_PER_ITEM) * BUCKETS_PER_ITEM;
    return true;
}

void scan_end(scan *scan) {
    char cursor[INTEGER_TEXT_BYTES], head[3 * REPLY_HEADER_BYTES + sizeof cursor];
    char *end = reply_put_bulk(reply_put_header(head, '*', 2), format_unsigned(cursor, scan->cursor));
    end = reply_put_header(end, '*', scan->selected);
    buffer_insert(&scan->call->reply->bytes, scan->mark, (slice){head, (size_t)(end - head)});
}
