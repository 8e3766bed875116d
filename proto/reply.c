/* Encodes replies in RESP2 and RESP3. */
#include "proto/reply.h"

#include "common/number.h"

enum { HEADER_BYTES = 1 + INTEGER_TEXT_BYTES + 2 };

static char *put_line_end(char *end) { return slice_copy(end, SLICE("\r\n")); }

static char *put_header(char *end, char type, int64_t number) {
    *end++ = type;
    return put_line_end(end + format_integer(end, number).length);
}

static void append_header(reply *reply, char type, int64_t number) {
    char *end = put_header(buffer_reserve(&reply->bytes, HEADER_BYTES), type, number);
    reply->bytes.length = (size_t)(end - reply->bytes.data);
}

static void end_line(reply *reply, size_t start) {
    for (char *byte = reply->bytes.data + start; byte < reply->bytes.data + reply->bytes.length; byte++)
        if (*byte == '\r' || *byte == '\n') *byte = ' ';
    buffer_append(&reply->bytes, SLICE("\r\n"));
}

static void append_line(reply *reply, char type, slice text) {
    size_t start = reply_mark(reply);
    buffer_append_byte(&reply->bytes, type);
    buffer_append(&reply->bytes, text);
    end_line(reply, start);
}

void reply_status(reply *reply, slice text) { append_line(reply, '+', text); }

void reply_error(reply *reply, const char *format, ...) {
    size_t start = reply_mark(reply);
    buffer_append_byte(&reply->bytes, '-');
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(&reply->bytes, format, arguments);
    va_end(arguments);
    end_line(reply, start);
}

void reply_integer(reply *reply, int64_t value) { append_header(reply, ':', value); }

void reply_double_text(reply *reply, slice text) {
    if (reply->protocol == 3)
        append_line(reply, ',', text);
    else
        reply_bulk(reply, text);
}

void reply_double(reply *reply, double value) {
    char text[DOUBLE_TEXT_BYTES];
    reply_double_text(reply, format_double(text, value));
}

void reply_boolean(reply *reply, bool value) {
    if (reply->protocol == 3)
        append_line(reply, '#', value ? SLICE("t") : SLICE("f"));
    else
        reply_integer(reply, value);
}

void reply_bulk(reply *reply, slice bytes) {
    size_t room = HEADER_BYTES + bytes.length + 2;
    if (reply->bytes.capacity - reply->bytes.length < room && reply->may_grow) {
        reply->is_refused = reply->is_refused || !reply->may_grow(reply, reply->bytes.length + room);
        if (reply->is_refused) return;
    }
    char *end = buffer_reserve(&reply->bytes, room);
    end = put_line_end(slice_copy(put_header(end, '$', (int64_t)bytes.length), bytes));
    reply->bytes.length = (size_t)(end - reply->bytes.data);
}

void reply_shared_bulk(reply *reply, blob *blob, slice bytes) {
    append_header(reply, '$', (int64_t)bytes.length);
    segments_append(&reply->shared, (segment){blob, bytes, reply_mark(reply)});
    buffer_append(&reply->bytes, SLICE("\r\n"));
}

void reply_bulk_integer(reply *reply, int64_t value) {
    char text[INTEGER_TEXT_BYTES];
    reply_bulk(reply, format_integer(text, value));
}

void reply_verbatim(reply *reply, slice text) {
    slice format = reply->protocol == 3 ? SLICE("txt:") : SLICE("");
    append_header(reply, reply->protocol == 3 ? '=' : '$', (int64_t)(format.length + text.length));
    buffer_append(&reply->bytes, format);
    buffer_append(&reply->bytes, text);
    buffer_append(&reply->bytes, SLICE("\r\n"));
}

void reply_null(reply *reply) {
    buffer_append(&reply->bytes, reply->protocol == 3 ? SLICE("_\r\n") : SLICE("$-1\r\n"));
}

void reply_null_array(reply *reply) {
    buffer_append(&reply->bytes, reply->protocol == 3 ? SLICE("_\r\n") : SLICE("*-1\r\n"));
}

void reply_array(reply *reply, size_t count) { append_header(reply, '*', (int64_t)count); }

void reply_map(reply *reply, size_t count) {
    if (reply->protocol == 3)
        append_header(reply, '%', (int64_t)count);
    else
        reply_array(reply, 2 * count);
}

void reply_set(reply *reply, size_t count) { append_header(reply, reply->protocol == 3 ? '~' : '*', (int64_t)count); }

void reply_push(reply *reply, size_t count) { append_header(reply, reply->protocol == 3 ? '>' : '*', (int64_t)count); }

void reply_header_at(reply *reply, size_t mark, void (*header)(struct reply *, size_t), size_t count) {
    size_t end = reply_mark(reply);
    header(reply, count);
    char copy[HEADER_BYTES];
    slice written = slice_after(buffer_slice(&reply->bytes), end);
    slice_copy(copy, written);
    reply->bytes.length = end;
    buffer_insert(&reply->bytes, mark, (slice){copy, written.length});
    for (size_t i = segments_count_up_to(&reply->shared, mark); i < segments_count(&reply->shared); i++)
        segments_at(&reply->shared, i)->position += written.length;
}
