#include "proto/reply.h"

#include "tests/unit/runner.h"

static void expect_written(reply *reply, const char *expected) {
    ck_assert_str_eq(buffer_text(&reply->bytes), expected);
    buffer_free(&reply->bytes);
}

static reply *write_each_type(reply *reply) {
    reply_map(reply, 1);
    reply_set(reply, 2);
    reply_push(reply, 3);
    reply_null(reply);
    reply_null_array(reply);
    reply_boolean(reply, true);
    reply_double(reply, 1.5);
    reply_verbatim(reply, SLICE("hi"));
    return reply;
}

START_TEST(each_protocol_has_its_shapes) {
    expect_written(write_each_type(&(reply){.protocol = 2}),
                   "*2\r\n*2\r\n*3\r\n$-1\r\n*-1\r\n:1\r\n$3\r\n1.5\r\n$2\r\nhi\r\n");
    expect_written(write_each_type(&(reply){.protocol = 3}),
                   "%1\r\n~2\r\n>3\r\n_\r\n_\r\n#t\r\n,1.5\r\n=6\r\ntxt:hi\r\n");
}
END_TEST

START_TEST(text_cannot_end_a_line_early) {
    reply reply = {.protocol = 2};
    reply_error(&reply, "ERR %s", "a\r\n+OK");
    reply_status(&reply, SLICE("b\nc"));
    expect_written(&reply, "-ERR a  +OK\r\n+b c\r\n");
}
END_TEST

START_TEST(a_header_can_come_after_its_elements) {
    reply reply = {.protocol = 2};
    reply_ok(&reply);
    size_t mark = reply_mark(&reply);
    reply_integer(&reply, INT64_MIN);
    reply_header_at(&reply, mark, reply_array, 1);
    expect_written(&reply, "+OK\r\n*1\r\n:-9223372036854775808\r\n");
}
END_TEST

SUITE("proto/reply", each_protocol_has_its_shapes, text_cannot_end_a_line_early, a_header_can_come_after_its_elements)
