/* Parses RESP and inline requests, and resumes one that arrives in pieces. */
#include "proto/request.h"
#include "proto/reply.h"

#include <stdio.h>

#include "common/words.h"

enum { LONGEST_LENGTH_DIGITS = 18 };

static request_status refuse(request_parser *parser, const char *problem) {
    snprintf(parser->problem, sizeof parser->problem, "%s", problem);
    return REQUEST_MALFORMED;
}

/* Reads the digits and the line end that follow a type byte, and moves `*at` past them. */
static inline request_status take_length(slice input, size_t *at, size_t *length) {
    size_t first = *at, i = first, value = 0;
    for (; i < input.length && input.data[i] >= '0' && input.data[i] <= '9'; i++) {
        if (i - first == LONGEST_LENGTH_DIGITS) return REQUEST_MALFORMED;
        value = value * 10 + (size_t)(input.data[i] - '0');
    }
    if (i == input.length) return REQUEST_INCOMPLETE;
    if (i == first || input.data[i] != '\r') return REQUEST_MALFORMED;
    if (i + 1 == input.length) return REQUEST_INCOMPLETE;
    if (input.data[i + 1] != '\n') return REQUEST_MALFORMED;
    *at = i + 2;
    *length = value;
    return REQUEST_COMPLETE;
}

/* Reads the line that gives an argument's length, and moves `*at` past it. */
static inline request_status take_header(request_parser *parser, slice input, size_t *at, size_t *length) {
    if (*at == input.length) return REQUEST_INCOMPLETE;
    char type = input.data[(*at)++];
    if (type != '$') {
        snprintf(parser->problem, sizeof parser->problem, "expected '$', got '%c'", type ? type : ' ');
        return REQUEST_MALFORMED;
    }
    request_status status = take_length(input, at, length);
    if (status == REQUEST_INCOMPLETE || (status == REQUEST_COMPLETE && *length <= parser->limits.argument_bytes))
        return status;
    return refuse(parser, "invalid bulk length");
}

static const segment *find_detached(const request_parser *parser, size_t at) {
    size_t count = parser->detached ? segments_count_up_to(parser->detached, at) : 0;
    const segment *last = count ? segments_at(parser->detached, count - 1) : NULL;
    return last && last->position == at ? last : NULL;
}

/* If a whole line of this type with one or two digits starts at `at`, returns its end; else NULL. */
static inline const char *take_short_length(const char *at, const char *end, char type, size_t *length) {
    if (end - at < (ptrdiff_t)sizeof "$10\r\n" - 1 || *at != type) return NULL;
    size_t first = (uint8_t)at[1] - (size_t)'0', second = (uint8_t)at[2] - (size_t)'0';
    if (first > 9) return NULL;
    *length = first;
    at += 2;
    if (second <= 9) {
        *length = first * 10 + second;
        at++;
    }
    return memcmp(at, "\r\n", 2) == 0 ? at + 2 : NULL;
}

/* The usual case, in a loop that keeps its state in registers: takes up to `*missing` arguments while they are short,
 * whole and well formed, and the parser has room for them. Returns where it stopped. */
static inline const char *take_short_arguments(request_parser *parser, const char *at, const char *end,
                                               size_t *missing) {
    buffer *arguments = &parser->arguments;
    size_t most = MIN(*missing, (arguments->capacity - arguments->length) / sizeof(slice)), count = 0;
    if (!most) return at;
    size_t limit_bytes = parser->limits.argument_bytes;
    for (slice *added = (void *)(arguments->data + arguments->length); count < most; count++) {
        size_t length;
        const char *bytes = take_short_length(at, end, '$', &length);
        if (!bytes || length > limit_bytes || (size_t)(end - bytes) < length + 2 ||
            memcmp(bytes + length, "\r\n", 2) != 0)
            break;
        added[count] = (slice){bytes, length};
        at = bytes + length + 2;
    }
    arguments->length += count * sizeof(slice);
    *missing -= count;
    return at;
}

/* Goes through the arguments that are missing, and adds each to the parser's. */
static request_status take_arguments(request_parser *parser, slice input, request_progress *progress) {
    size_t at = progress->checked_bytes;
    for (; progress->missing_arguments; progress->missing_arguments--, progress->checked_bytes = at) {
        const char *next =
            take_short_arguments(parser, input.data + at, input.data + input.length, &progress->missing_arguments);
        progress->checked_bytes = at = (size_t)(next - input.data);
        if (!progress->missing_arguments) break;
        size_t length = 0;
        request_status status = take_header(parser, input, &at, &length);
        if (status != REQUEST_COMPLETE) return status;
        slice argument = {input.data + at, length};
        const segment *detached = length >= DETACHED_ARGUMENT_BYTES ? find_detached(parser, at) : NULL;
        if (detached) {
            argument = detached->bytes;
            length = 0;
        }
        if (input.length - at < length + 2) {
            progress->needed_bytes = at + length + 2;
            progress->argument_bytes = length;
            return REQUEST_INCOMPLETE;
        }
        if (memcmp(input.data + at + length, "\r\n", 2) != 0)
            return refuse(parser, "expected CRLF after a bulk string");
        *BUFFER_PUSH(&parser->arguments, slice) = argument;
        at += length + 2;
    }
    parser->length = at;
    return REQUEST_COMPLETE;
}

request_status request_skip(request_parser *parser, slice *input, request_remainder *remainder) {
    for (;;) {
        size_t at = 0, length = MIN(input->length, remainder->bytes);
        *input = slice_after(*input, length);
        remainder->bytes -= length;
        if (remainder->bytes) return REQUEST_INCOMPLETE;
        if (!remainder->arguments) return REQUEST_COMPLETE;
        request_status status = take_header(parser, *input, &at, &length);
        if (status != REQUEST_COMPLETE) return status;
        *remainder = (request_remainder){at + length + 2, remainder->arguments - 1};
    }
}

static request_status parse_array(request_parser *parser, slice input, request_progress *progress) {
    /* An array of negative length is an empty request. */
    bool negative = input.length > 1 && input.data[1] == '-';
    size_t at = negative ? 2 : 1, count = 0;
    request_status status = take_length(input, &at, &count);
    if (status == REQUEST_INCOMPLETE) return status;
    if (status == REQUEST_MALFORMED || count > parser->limits.arguments)
        return refuse(parser, "invalid multibulk length");
    *progress = (request_progress){.checked_bytes = at, .missing_arguments = negative ? 0 : count};
    return take_arguments(parser, input, progress);
}

static request_status parse_inline(request_parser *parser, slice input, request_progress *progress) {
    slice unchecked = slice_after(slice_first(input, INLINE_LIMIT_BYTES), progress->checked_bytes);
    const char *end = memchr(unchecked.data, '\n', unchecked.length);
    if (!end) {
        progress->checked_bytes += unchecked.length;
        return input.length >= INLINE_LIMIT_BYTES ? refuse(parser, "too big inline request") : REQUEST_INCOMPLETE;
    }
    slice line = {input.data, (size_t)(end - input.data)};
    parser->length = line.length + 1;
    if (words_split(line, buffer_reserve(&parser->words, line.length), &parser->arguments)) return REQUEST_COMPLETE;
    return refuse(parser, "unbalanced quotes in request");
}

/* Only a complete request leaves its arguments, and only another leaves its progress. */
static request_status settle(request_parser *parser, request_status status, request_progress *progress,
                             size_t earlier_arguments) {
    if (status == REQUEST_COMPLETE)
        *progress = (request_progress){0};
    else
        parser->arguments.length = earlier_arguments;
    return status;
}

/* Not inlined, so that request_parse need not save registers for it. */
static __attribute__((noinline)) request_status parse_any(request_parser *parser, slice input,
                                                          request_progress *progress) {
    if (!input.length || input.length < progress->needed_bytes) return REQUEST_INCOMPLETE;
    size_t earlier_arguments = parser->arguments.length;
    request_status status = REQUEST_COMPLETE;
    if (progress->missing_arguments) {
        status = take_arguments(parser, input, progress);
        parser->arguments.length = earlier_arguments;
    }
    if (status == REQUEST_COMPLETE)
        status =
            request_is_inline(input) ? parse_inline(parser, input, progress) : parse_array(parser, input, progress);
    return settle(parser, status, progress, earlier_arguments);
}

request_status request_parse(request_parser *parser, slice input, request_progress *progress) {
    if (!input.length || progress->checked_bytes) return parse_any(parser, input, progress);
    size_t missing, earlier_arguments = parser->arguments.length;
    const char *end = input.data + input.length, *at = take_short_length(input.data, end, '*', &missing);
    if (!at || missing > parser->limits.arguments) return parse_any(parser, input, progress);
    at = take_short_arguments(parser, at, end, &missing);
    if (!missing) {
        parser->length = (size_t)(at - input.data);
        return REQUEST_COMPLETE;
    }
    *progress = (request_progress){.checked_bytes = (size_t)(at - input.data), .missing_arguments = missing};
    return settle(parser, take_arguments(parser, input, progress), progress, earlier_arguments);
}

void request_write(buffer *output, const slice *words, size_t count) {
    size_t room = REPLY_HEADER_BYTES;
    for (size_t i = 0; i < count; i++) room += REPLY_HEADER_BYTES + words[i].length + 2;
    char *end = reply_put_header(buffer_reserve(output, room), '*', count);
    for (size_t i = 0; i < count; i++) end = reply_put_bulk(end, words[i]);
    output->length = (size_t)(end - output->data);
}
