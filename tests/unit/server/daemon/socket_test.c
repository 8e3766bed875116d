#include "server/daemon/socket.h"

#include <unistd.h>

#include "tests/unit/runner.h"

typedef struct owner {
    char room[16];
    const char *end_reason;
} owner;

static char *reserve(void *context, size_t *capacity) {
    owner *owner = context;
    *capacity = sizeof owner->room;
    return owner->room;
}

static void received(void *context, size_t count) { (void)context, (void)count; }

static void writable(void *context) { (void)context; }

static void ended(void *context, const char *reason) { ((owner *)context)->end_reason = reason; }

static const transport_handler handler = {reserve, received, writable, ended};

START_TEST(a_later_owner_hears_of_a_reset_too) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert(listener >= 0 && bind(listener, (struct sockaddr *)&address, sizeof address) == 0);
    ck_assert(listen(listener, 1) == 0);
    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    uv_loop_t loop;
    uv_loop_init(&loop);
    owner first = {0}, second = {0};
    transport *stream = socket_connect(&loop, &(endpoint){"127.0.0.1", ntohs(address.sin_port)}, "");
    transport_attach(stream, &handler, &first);
    while (stream->congested) uv_run(&loop, UV_RUN_ONCE);

    close(listener); /* which resets what it has not accepted */
    while (!first.end_reason) uv_run(&loop, UV_RUN_ONCE);
    ck_assert_str_eq(first.end_reason, uv_strerror(UV_ECONNRESET));
    transport_attach(stream, &handler, &second);
    uv_run(&loop, UV_RUN_NOWAIT);
    ck_assert_ptr_nonnull(second.end_reason);

    second.end_reason = NULL;
    ck_assert_uint_eq(transport_write(stream, SLICE("lost")), 4);
    uv_run(&loop, UV_RUN_NOWAIT);
    ck_assert_ptr_nonnull(second.end_reason);

    transport_close(stream);
    uv_run(&loop, UV_RUN_DEFAULT);
    ck_assert_int_eq(uv_loop_close(&loop), 0);
}
END_TEST

SUITE("common/stream", a_later_owner_hears_of_a_reset_too)
