/* An eventfd in a libuv loop. */
#include "server/daemon/wakeup.h"

#include <sys/eventfd.h>

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    eventfd_read(CONTAINER_OF(poll, wakeup, poll)->descriptor, &(eventfd_t){0});
}

int wakeup_init(wakeup *wakeup, uv_loop_t *loop) {
    wakeup->descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (wakeup->descriptor < 0) return uv_translate_sys_error(errno);
    int status = uv_poll_init(loop, &wakeup->poll, wakeup->descriptor);
    return status ? status : uv_poll_start(&wakeup->poll, UV_READABLE, on_readable);
}

void wakeup_send(wakeup *wakeup) {
    if (wakeup->is_armed && atomic_exchange(&wakeup->is_armed, false)) eventfd_write(wakeup->descriptor, 1);
}
