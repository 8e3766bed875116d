#include "proto/request.h"

#include "tests/unit/runner.h"

/* Parses the input as it comes in pieces, and shows each request's arguments in brackets, then any problem. What has
 * come is moved to a block of its own size each time, so that a sanitizer sees any stale or early read. */
static void expect_requests(slice input, generator *random, size_t largest_piece, slice expected) {
    request_parser parser = {.limits = {.arguments = 4, .argument_bytes = 16}};
    request_progress progress = {0};
    buffer shown = {0};
    request_status status = REQUEST_COMPLETE;
    for (size_t come = 0; status != REQUEST_MALFORMED && (status == REQUEST_COMPLETE || come < input.length);) {
        come = slice_first(input, come + 1 + random_below(random, largest_piece)).length;
        char *copy = memory_allocate(NULL, come + 1);
        slice_copy(copy + 1, slice_first(input, come));
        size_t copy_bytes = come + 1;
        status = request_parse(&parser, (slice){copy + 1, come}, &progress);
        for (size_t i = 0; i < BUFFER_COUNT(&parser.arguments, slice); i++)
            buffer_print(&shown, "[%.*s]", SLICE_QUOTE(BUFFER_ITEMS(&parser.arguments, slice)[i]));
        buffer_clear(&parser.arguments);
        memory_free(NULL, copy, copy_bytes);
        if (status != REQUEST_COMPLETE) continue;
        buffer_append_byte(&shown, ';');
        input = slice_after(input, parser.length);
        come -= parser.length;
    }
    if (status == REQUEST_MALFORMED) buffer_print(&shown, "%s", parser.problem);
    EXPECT_SLICE(buffer_slice(&shown), expected);
    buffer_free(&shown);
    buffer_free(&parser.arguments);
    buffer_free(&parser.words);
}

static const struct {
    const char *input, *expected;
} examples[] = {
    {"*3\r\n$3\r\nSET\r\n$0\r\n\r\n$4\r\na\r\nb\r\n*1\r\n$4\r\nPING\r\n", "[SET][][a\r\nb];[PING];"},
    {"get \"a b\"\r\n\r\nping\n*1\r\n$1\r\nx\r\n", "[get][a b];;[ping];[x];"},
    {"*0\r\n*-1\r\n*2\r\n$1\r\na\r\n$2\r\nb", ";;"},
    {"*5\r\n", "invalid multibulk length"},
    {"*x\r\n", "invalid multibulk length"},
    {"*18446744073709551617\r\n", "invalid multibulk length"},
    {"*1\r\n$17\r\n", "invalid bulk length"},
    {"*1\r\n$-1\r\n", "invalid bulk length"},
    {"*2\r\n$1\r\na\r\n:1\r\n", "expected '$', got ':'"},
    {"*1\r\n$1\r\nabc\r\n", "expected CRLF after a bulk string"},
    {"*2\r\n$1\r\na\r\n$1\r\nabc\r\n", "expected CRLF after a bulk string"},
    {"*2\r\n$1\r\na\r\n$17\r\n12345678901234567\r\n", "invalid bulk length"},
    {"*2\r\n$1\r\na\r\n$1\rxb\r\n", "invalid bulk length"},
    {"*1\r\n$1\r\na\r\n*2\r\n$16\r\n1234567890123456\r\n$001\r\nb\r\n", "[a];[1234567890123456][b];"},
    {"ping\nget \"a\n", "[ping];unbalanced quotes in request"},
};

START_TEST(any_split_of_the_input_gives_the_same_requests) {
    generator random = SEEDED_GENERATOR;
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        for (size_t largest_piece = 1; largest_piece < 200; largest_piece++)
            expect_requests(slice_of(examples[i].input), &random, largest_piece, slice_of(examples[i].expected));
}
END_TEST

START_TEST(an_endless_inline_request_is_refused) {
    static char line[INLINE_LIMIT_BYTES];
    memset(line, 'a', sizeof line);
    expect_requests((slice){line, sizeof line}, &SEEDED_GENERATOR, 9000, SLICE("too big inline request"));
}
END_TEST

START_TEST(skipping_ends_where_the_next_request_begins) {
    generator random = SEEDED_GENERATOR;
    const slice all = SLICE("$3\r\nSET\r\n$0\r\n\r\n$12\r\n$1\r\n*2\r\n\r\n\r\n\r\nPING\r\n");
    for (size_t largest_piece = 1; largest_piece < all.length; largest_piece++) {
        request_parser parser = {.limits = {.arguments = 4, .argument_bytes = 16}};
        request_remainder remainder = {.arguments = 3};
        slice come = slice_first(all, 0);
        while (request_skip(&parser, &come, &remainder) == REQUEST_INCOMPLETE) {
            slice rest = slice_after(all, (size_t)(come.data - all.data));
            come = slice_first(rest, come.length + 1 + random_below(&random, largest_piece));
        }
        ck_assert_str_eq(come.data, "PING\r\n");
    }
    request_parser parser = {.limits = {.arguments = 4, .argument_bytes = 16}};
    ck_assert_int_eq(request_skip(&parser, &SLICE("$17\r\n"), &(request_remainder){0, 1}), REQUEST_MALFORMED);
}
END_TEST

SEEDED_SUITE("proto/request", 1, skipping_ends_where_the_next_request_begins,
             any_split_of_the_input_gives_the_same_requests, an_endless_inline_request_is_refused)
