/* Spreads connections over the I/O threads, parks the threads as the load changes, and polls for those that are parked.
 */
#include "server/daemon/io_threads.h"

#include "common/net/tls_memory.h"
#include "server/daemon/threaded_transport.h"

enum {
    FEWEST_CORES = 4,
    MOST_AUTOMATIC_THREADS = 8,

    /* The rings of one direction share this much, or a part of the allowance if that is less. */
    ALL_RINGS_BYTES = 4 * MIB,
    ALLOWANCE_PART = 128,
    SMALLEST_RING_BYTES = 32 * KIB,
    LARGEST_RING_BYTES = MIB,

    /* The threads start at about 10,000 requests a second, and are parked at a quarter of that. */
    STARTING_LOAD_PER_MS = 20,
    STARTING_PERIOD_MS = 10,
    PARKING_LOAD_PER_MS = 5,
    PARKING_PERIOD_MS = 100,
};

typedef struct worker {
    io_thread thread;
    cache_gap gap;
    uv_poll_t poll; /* of the thread's loop, on the command thread's, while the thread is parked */
    bool is_readable;
} worker;

struct io_threads {
    uv_loop_t *loop;
    node *node;
    const tls *tls;
    threaded_transports transports;
    uint64_t measured_ms; /* when the load was last looked at */
    uint64_t polled_ms;
    size_t tls_limit_bytes;
    size_t count;
    cache_gap before_wakeup;
    wakeup wakeup;
    worker workers[];
};

/* A core is left for the kernel's network work, and for the threads that free memory and write files. */
size_t io_threads_for_cores(size_t cores) { return cores < FEWEST_CORES ? 1 : MIN(cores - 1, MOST_AUTOMATIC_THREADS); }

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    CONTAINER_OF(poll, worker, poll)->is_readable = true;
}

static bool are_active(const io_threads *threads) { return threads->transports.stats->are_active; }

static void set_active(io_threads *threads, bool is_active) {
    for (worker *each = threads->workers; each < threads->workers + threads->count; each++) {
        io_thread_set_parked(&each->thread, !is_active);
        if (is_active)
            uv_poll_stop(&each->poll);
        else
            uv_poll_start(&each->poll, UV_READABLE, on_readable);
    }
    threads->transports.stats->are_active = is_active;
}

static void follow_load(io_threads *threads) {
    uint64_t passed_ms = uv_now(threads->loop) - threads->measured_ms;
    if (passed_ms < (are_active(threads) ? PARKING_PERIOD_MS : STARTING_PERIOD_MS)) return;
    uint64_t needed_load = passed_ms * (are_active(threads) ? PARKING_LOAD_PER_MS : STARTING_LOAD_PER_MS);
    bool is_active = threads->transports.load >= needed_load || threads->node->settings->process.keeps_threads_active;
    if (is_active != are_active(threads)) set_active(threads, is_active);
    threads->measured_ms += passed_ms;
    threads->transports.load = 0;
}

void io_threads_pause(io_threads *threads) {
    for (size_t i = 0; i < threads->count; i++) io_thread_set_parked(&threads->workers[i].thread, true);
}

void io_threads_reconfigure(io_threads *threads) {
    io_threads_pause(threads);
    const settings *settings = threads->node->settings;
    threads->tls_limit_bytes = threads->node->allowance.tls_limit_bytes;
    for (worker *each = threads->workers; each < threads->workers + threads->count; each++) {
        each->thread.logger = *threads->node->host.logger;
        each->thread.tls_options = settings->tls;
        tls_borrow_contexts(each->thread.tls, threads->tls);
        tls_set_limit(each->thread.tls, &threads->tls_limit_bytes);
    }
    set_active(threads, are_active(threads) || settings->process.keeps_threads_active);
}

io_threads *io_threads_start(uv_loop_t *loop, size_t count, node *node, const tls *tls, buffer *problem) {
    io_threads *started = memory_allocate_zeroed(NULL, sizeof *started + count * sizeof(worker));
    *started = (io_threads){loop, node, tls, {&node->account, &node->clients->threads}, .count = count};
    list_init(&started->transports.due);
    size_t all_bytes = MIN(ALL_RINGS_BYTES, node->account.allowance_bytes / ALLOWANCE_PART);
    size_t ring_bytes = LARGEST_RING_BYTES;
    while (ring_bytes > SMALLEST_RING_BYTES && ring_bytes * count > all_bytes) ring_bytes /= 2;

    size_t earlier_bytes = node->account.clients.bytes;
    tls_memory_share();
    int status = wakeup_init(&started->wakeup, loop);
    for (worker *each = started->workers; !status && each < started->workers + count; each++) {
        status = io_thread_start(&each->thread, ring_bytes, &node->account.clients, &started->wakeup,
                                 &started->transports.unsent_bytes);
        if (!status) status = uv_poll_init(loop, &each->poll, uv_backend_fd(&each->thread.loop));
    }
    if (status) {
        buffer_print(problem, "cannot start the I/O threads: %s. Lower io-threads", uv_strerror(status));
        return NULL;
    }
    node->clients->threads.ring_bytes = node->account.clients.bytes - earlier_bytes;
    io_threads_reconfigure(started);
    return started;
}

static io_thread *least_used(io_threads *threads) {
    io_thread *least = &threads->workers[0].thread;
    for (worker *each = threads->workers; each < threads->workers + threads->count; each++)
        if (each->thread.connection_count < least->connection_count) least = &each->thread;
    return least;
}

transport *io_threads_accept(io_threads *threads, transport *socket, bool uses_tls) {
    return threaded_accept(&threads->transports, least_used(threads), socket, uses_tls);
}

transport *io_threads_connect(io_threads *threads, transport *socket, bool uses_tls) {
    return threaded_connect(&threads->transports, least_used(threads), socket, uses_tls);
}

void io_threads_flush(io_threads *threads) {
    for (size_t i = 0; i < threads->count; i++) io_thread_flush(&threads->workers[i].thread);
}

bool io_threads_prepare_poll(io_threads *threads, int64_t *wait_ms) {
    io_threads_flush(threads);
    if (threads->tls_limit_bytes != threads->node->allowance.tls_limit_bytes) io_threads_reconfigure(threads);
    follow_load(threads);
    if (!list_is_empty(&threads->transports.due)) *wait_ms = 0;
    if (*wait_ms && are_active(threads)) wakeup_arm(&threads->wakeup);
    for (worker *each = threads->workers; each < threads->workers + threads->count; each++) {
        int64_t own_ms = each->thread.is_parked ? io_thread_wait_ms(&each->thread) : NEVER;
        *wait_ms = ring_has_messages(&each->thread.outbox) ? 0 : MIN(*wait_ms, own_ms);
    }
    if (!*wait_ms) wakeup_disarm(&threads->wakeup);
    if (!*wait_ms && are_active(threads) && threads->polled_ms == uv_now(threads->loop)) return false;
    threads->polled_ms = uv_now(threads->loop);
    return true;
}

void io_threads_receive(io_threads *threads) {
    wakeup_disarm(&threads->wakeup);
    threaded_serve_due(&threads->transports);
    for (worker *each = threads->workers; each < threads->workers + threads->count; each++) {
        io_thread *thread = &each->thread;
        if (thread->is_parked && (each->is_readable || !io_thread_wait_ms(thread))) io_thread_poll(thread);
        each->is_readable = false;
        io_thread_receive(thread, threaded_take_message);
    }
}
