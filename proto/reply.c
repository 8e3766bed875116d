/* Encodes replies in RESP2 and RESP3. */
#include "proto/reply.h"

static inline void append_count(reply *reply, char type, size_t count) {
    reply_advance_to(reply, reply_put_header(buffer_reserve(&reply->bytes, REPLY_HEADER_BYTES), type, count));
}

/* The text has no line break. */
static inline void append_line(reply *reply, char type, slice text) {
    char *end = buffer_extend(&reply->bytes, 1 + text.length + 2);
    *end++ = type;
    slice_copy(slice_copy(end, text), SLICE("\r\n"));
}

static void blank_line_breaks(char *text, size_t length) {
    enum { SHORT_BYTES = 8 };
    if (length > SHORT_BYTES && !memchr(text, '\r', length) && !memchr(text, '\n', length)) return;
    for (size_t i = 0; i < length; i++)
        if (text[i] == '\r' || text[i] == '\n') text[i] = ' ';
}

void reply_status(reply *reply, slice text) {
    append_line(reply, '+', text);
    blank_line_breaks(reply->bytes.data + reply->bytes.length - 2 - text.length, text.length);
}

void reply_error(reply *reply, const char *format, ...) {
    size_t start = reply_mark(reply);
    buffer_append_byte(&reply->bytes, '-');
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(&reply->bytes, format, arguments);
    va_end(arguments);
    blank_line_breaks(reply->bytes.data + start, reply->bytes.length - start);
    buffer_append(&reply->bytes, SLICE("\r\n"));
}

void reply_integer(reply *reply, int64_t value) {
    char text[INTEGER_TEXT_BYTES];
    if (value >= 0)
        append_count(reply, ':', (uint64_t)value);
    else
        append_line(reply, ':', format_integer(text, value));
}

void reply_double_text(reply *reply, slice text) {
    if (reply->protocol == 3)
        append_line(reply, ',', text);
    else
        reply_bulk(reply, text);
}

/* The number is written in place, as if its length had one digit. */
void reply_double(reply *reply, double value) {
    char *start = reply_reserve(reply, REPLY_HEADER_BYTES + DOUBLE_TEXT_BYTES + 2);
    if (!start) return;
    char *text = start + (reply->protocol == 3 ? sizeof "," : sizeof "$1\r\n") - 1;
    size_t length = format_double(text, value).length;
    if (reply->protocol == 3) {
        *start = ',';
    } else {
        if (length >= 10) text = memmove(text + 1, text, DOUBLE_TEXT_BYTES);
        reply_put_header(start, '$', length);
    }
    reply_advance_to(reply, slice_copy(text + length, SLICE("\r\n")));
}

void reply_boolean(reply *reply, bool value) {
    if (reply->protocol == 3)
        append_line(reply, '#', value ? SLICE("t") : SLICE("f"));
    else
        reply_integer(reply, value);
}

void reply_bulk(reply *reply, slice bytes) {
    char *end = reply_reserve(reply, REPLY_HEADER_BYTES + bytes.length + 2);
    if (end) reply_advance_to(reply, reply_put_bulk(end, bytes));
}

void reply_shared_bulk(reply *reply, blob *blob, slice bytes) {
    append_count(reply, '$', bytes.length);
    segments_append(&reply->shared, (segment){blob, bytes, reply_mark(reply)});
    buffer_append(&reply->bytes, SLICE("\r\n"));
}

void reply_bulk_integer(reply *reply, int64_t value) {
    char *end = reply_reserve(reply, REPLY_HEADER_BYTES + INTEGER_TEXT_BYTES + 2);
    if (!end) return;
    end = reply_put_header(end, '$', (value < 0) + count_digits(value < 0 ? 0 - (uint64_t)value : (uint64_t)value));
    reply_advance_to(reply, slice_copy(end + format_integer(end, value).length, SLICE("\r\n")));
}

void reply_verbatim(reply *reply, slice text) {
    slice format = reply->protocol == 3 ? SLICE("txt:") : SLICE("");
    append_count(reply, reply->protocol == 3 ? '=' : '$', format.length + text.length);
    buffer_append(&reply->bytes, format);
    buffer_append(&reply->bytes, text);
    buffer_append(&reply->bytes, SLICE("\r\n"));
}

void reply_null(reply *reply) {
    if (reply->protocol == 3)
        buffer_append(&reply->bytes, SLICE("_\r\n"));
    else
        buffer_append(&reply->bytes, SLICE("$-1\r\n"));
}

void reply_null_array(reply *reply) {
    if (reply->protocol == 3)
        buffer_append(&reply->bytes, SLICE("_\r\n"));
    else
        buffer_append(&reply->bytes, SLICE("*-1\r\n"));
}

void reply_array(reply *reply, size_t count) { append_count(reply, '*', count); }

void reply_map(reply *reply, size_t count) {
    if (reply->protocol == 3)
        append_count(reply, '%', count);
    else
        reply_array(reply, 2 * count);
}

void reply_set(reply *reply, size_t count) { append_count(reply, reply->protocol == 3 ? '~' : '*', count); }

void reply_push(reply *reply, size_t count) { append_count(reply, reply->protocol == 3 ? '>' : '*', count); }

void reply_header_at(reply *reply, size_t mark, void (*header)(struct reply *, size_t), size_t count) {
    size_t end = reply_mark(reply);
    header(reply, count);
    char copy[REPLY_HEADER_BYTES];
    slice written = slice_after(buffer_slice(&reply->bytes), end);
    slice_copy(copy, written);
    reply->bytes.length = end;
    buffer_insert(&reply->bytes, mark, (slice){copy, written.length});
    for (size_t i = segments_count_up_to(&reply->shared, mark); i < segments_count(&reply->shared); i++)
        segments_at(&reply->shared, i)->position += written.length;
}

void reply_recount(reply *reply, size_t mark, size_t guess, size_t count) {
    if (count == guess) return;
    size_t old_end = mark + 1 + count_digits(guess), new_end = mark + 1 + count_digits(count);
    size_t rest_bytes = reply->bytes.length - old_end;
    buffer_reserve(&reply->bytes, INTEGER_TEXT_BYTES);
    if (new_end != old_end) memmove(reply->bytes.data + new_end, reply->bytes.data + old_end, rest_bytes);
    format_unsigned(reply->bytes.data + mark + 1, count);
    reply->bytes.length = new_end + rest_bytes;
}
