/* The daemon's start and its event loop.
 *
 * libuv's callbacks only take in bytes. The node's turn runs between calls of uv_run, which is not re-entrant, so a
 * long script can call uv_run itself to receive SCRIPT KILL. */
#include "server/daemon/loop.h"

#include <openssl/rand.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/invariant.h"
#include "server/daemon/freer.h"
#include "server/daemon/http.h"
#include "server/daemon/io_threads.h"
#include "server/daemon/long_job.h"
#include "server/daemon/machine.h"
#include "server/daemon/service.h"
#include "server/daemon/tls.h"
#include "server/node/node.h"

/* For listeners, links, the log and libuv itself. */
enum { RESERVED_DESCRIPTORS = 128, DESCRIPTORS_PER_THREAD = 4 };

enum { MEASURING_PERIOD_MS = 1000 };

typedef struct loop {
    uv_loop_t uv;
    uv_timer_t timer;
    uv_signal_t signals[2];
    uv_timer_t measuring_timer;
    uv_work_t measuring;
    _Atomic size_t measured_bytes; /* the memory that the process may use, or 0 if that is not known */
    freer freer;
    listeners listeners;
    http http;
    tls *tls;
    io_threads *threads; /* NULL if the command thread is the only one */
    size_t thread_count; /* with the command thread */
    logger logger;
    service service;
    settings *settings;
    node *node;
    int64_t fitted_descriptors; /* how many the system last allowed of those that were needed */
} loop;

typedef struct job {
    uv_work_t request;
    void (*work)(void *argument), (*done)(void *argument);
    void *argument;
} job;

static void run_job(uv_work_t *request) { ((job *)request)->work(((job *)request)->argument); }

static void finish_job(uv_work_t *request, int status) {
    (void)status;
    const job *finished = (job *)request;
    finished->done(finished->argument);
    memory_free(NULL, request, sizeof(job));
}

/* Work without a `done` is freeing, which has a thread of its own (freer.h). */
static void offload(void *context, void (*work)(void *), void (*done)(void *), void *argument) {
    loop *loop = context;
    if (!done) {
        freer_add(&loop->freer, work, argument);
        return;
    }
    job *queued = memory_allocate(NULL, sizeof *queued);
    *queued = (job){.work = work, .done = done, .argument = argument};
    uv_queue_work(&loop->uv, &queued->request, run_job, finish_job);
}

static void compute(void *context, void (*work)(void *), void (*done)(void *), void *argument) {
    long_job_start(&((loop *)context)->uv, work, done, argument);
}

static transport *connect_to(void *context, const endpoint *address, bool uses_tls) {
    loop *loop = context;
    transport *stream = socket_connect(&loop->uv, address, loop->settings->process.source_address.data);
    if (loop->threads) return io_threads_connect(loop->threads, stream, uses_tls);
    return uses_tls ? tls_connect(loop->tls, stream, address->host) : stream;
}

static void flush_threads(void *context) { io_threads_flush(((loop *)context)->threads); }

/* Timers run before the poll, which would then block although the time has come. */
static void on_timer(uv_timer_t *timer) { uv_stop(timer->loop); }

/* Lets the transports deliver what has arrived, after waiting for something to, for at most `wait_ms`. */
static void take_input(loop *loop, int64_t wait_ms) {
    uv_update_time(&loop->uv);
    int64_t http_wait_ms = http_serve(&loop->http, loop->node);
    wait_ms = MIN(wait_ms, http_wait_ms);
    if (!loop->threads || io_threads_prepare_poll(loop->threads, &wait_ms)) {
        uv_timer_start(&loop->timer, on_timer, (uint64_t)wait_ms, 0);
        uv_run(&loop->uv, UV_RUN_ONCE);
    }
    if (loop->threads) io_threads_receive(loop->threads);
    loop->node->account.tls.bytes = tls_count_memory(loop->tls);
}

static void poll_once(void *context) { take_input(context, 0); }

static void note_http_connection(void *context) { http_note_connection(&((loop *)context)->http); }

static void accept_client(void *context, transport *stream, bool is_tls) {
    loop *loop = context;
    if (loop->threads)
        node_accept(loop->node, io_threads_accept(loop->threads, stream, is_tls));
    else
        node_accept(loop->node, is_tls ? tls_accept(loop->tls, stream) : stream);
}

/* If the system allows fewer descriptors than `maxclients` needs, that option comes down. */
static void fit_descriptors(loop *loop) {
    int64_t *max_clients = &loop->settings->clients.max_clients;
    int64_t reserved = RESERVED_DESCRIPTORS + (loop->settings->process.http_port ? HTTP_CONNECTION_LIMIT : 0);
    if (loop->settings->process.https_port)
        reserved += (int64_t)DESCRIPTORS_PER_HTTPS_CONNECTION * HTTP_CONNECTION_LIMIT;
    reserved += DESCRIPTORS_PER_THREAD * (int64_t)(loop->thread_count - 1);
    if (*max_clients + reserved == loop->fitted_descriptors) return;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    loop->fitted_descriptors = (int64_t)MIN(limit.rlim_cur, (rlim_t)(*max_clients + reserved));
    if (loop->fitted_descriptors == *max_clients + reserved) return;
    *max_clients = MAX(1, (int64_t)limit.rlim_cur - reserved);
    log_write(&loop->logger, LOG_WARNING, "maxclients is lowered to %" PRId64 ", to fit the limit on open files",
              *max_clients);
}

/* Certificates are read only when a TLS option is named, so files that are being replaced fail no other change. */
static bool reconfigure(void *context, buffer *problem) {
    loop *loop = context;
    loop->logger.level = loop->settings->process.log_level;
    fit_descriptors(loop);
    bool loads_tls = !loop->node || config_is_setting(loop->settings->config, tls_option_table);
    if (loop->threads) io_threads_pause(loop->threads);
    bool is_done = listeners_update(&loop->listeners, problem) && (!loads_tls || tls_load(loop->tls, problem));
    if (loop->threads) io_threads_reconfigure(loop->threads);
    return is_done;
}

static bool enter_directory_and_open_log(loop *loop, buffer *problem) {
    const process_options *options = &loop->settings->process;
    if (chdir(buffer_slice(&options->directory).data) != 0) {
        buffer_print(problem, "cannot enter dir %s: %s", buffer_slice(&options->directory).data, strerror(errno));
        return false;
    }
    loop->logger.file = options->log_path.length ? fopen(options->log_path.data, "ae") : stdout;
    if (!loop->logger.file) {
        buffer_print(problem, "cannot open logfile %s: %s", options->log_path.data, strerror(errno));
        return false;
    }
    /* Pipes and terminals are not rotated, and opening one again could block. */
    struct stat file;
    if (stat(options->log_path.data, &file) == 0 && S_ISREG(file.st_mode)) loop->logger.path = options->log_path.data;
    return true;
}

static void measure_memory(uv_work_t *request) { ((loop *)request->data)->measured_bytes = machine_memory_bytes(); }

static void on_measuring_due(uv_timer_t *timer);

static void on_measured(uv_work_t *request, int status) {
    (void)status;
    loop *loop = request->data;
    uv_timer_start(&loop->measuring_timer, on_measuring_due, MEASURING_PERIOD_MS, 0);
}

static void on_measuring_due(uv_timer_t *timer) {
    loop *loop = timer->data;
    uv_queue_work(&loop->uv, &loop->measuring, measure_memory, on_measured);
}

/* A container's limit can change, and nothing announces that. */
static void watch_memory(loop *loop) {
    uv_timer_init(&loop->uv, &loop->measuring_timer);
    loop->measuring_timer.data = loop->measuring.data = loop;
    on_measuring_due(&loop->measuring_timer); /* starts the pool now: mapping its stacks could later wait for pages.h */
}

static node *create_node(loop *loop) {
    node_host host = {
        .clock = system_clock,
        .machine_bytes = machine_memory_bytes(),
        .resident_bytes = machine_resident_bytes,
        .logger = &loop->logger,
        .directory = ".",
        .context = loop,
        .connect = connect_to,
        .offload = offload,
        .compute = compute,
        .poll = poll_once,
        .flush = loop->thread_count > 1 ? flush_threads : NULL,
        .reconfigure = reconfigure,
    };
    host.clock.boot_id = machine_boot_id();
    INVARIANT(RAND_bytes(host.secret.bytes, sizeof host.secret.bytes) == 1);
    INVARIANT(RAND_bytes(host.data_secret.bytes, sizeof host.data_secret.bytes) == 1);
    INVARIANT(RAND_bytes((unsigned char *)&host.seed, sizeof host.seed) == 1);
    return node_create(loop->settings, host);
}

static bool start_threads(loop *loop, buffer *problem) {
    loop->node->clients->threads.count = (int64_t)loop->thread_count;
    if (loop->thread_count == 1) return true;
    loop->threads = io_threads_start(&loop->uv, loop->thread_count - 1, loop->node, loop->tls, problem);
    return loop->threads != NULL;
}

static void on_signal(uv_signal_t *handle, int number) {
    loop *loop = handle->data;
    log_write(&loop->logger, LOG_NOTICE, "Received %s", number == SIGTERM ? "SIGTERM" : "SIGINT");
    shutdown_begin(&loop->node->shutdown, (stop_order){STOP_SAVING_BY_RULES});
}

static void watch_signals(loop *loop) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(loop->signals); i++) {
        uv_signal_init(&loop->uv, &loop->signals[i]);
        loop->signals[i].data = loop;
        uv_signal_start(&loop->signals[i], on_signal, i ? SIGINT : SIGTERM);
    }
}

static void check_allocator(const loop *loop) {
    size_t size = memory_undercounted_class();
    if (size)
        log_write(&loop->logger, LOG_WARNING,
                  "This build of jemalloc rounds blocks of %zu bytes up, which used_memory and maxmemory do not count",
                  size);
}

static void log_ready(const loop *loop) {
    const settings *settings = loop->settings;
    if (settings->process.port || !settings->tls.port)
        log_write(&loop->logger, LOG_NOTICE, "Ready to accept connections on port %" PRId64, settings->process.port);
    if (settings->tls.port)
        log_write(&loop->logger, LOG_NOTICE, "Ready to accept connections on port %" PRId64 ", with TLS",
                  settings->tls.port);
}

static void announce_ready(loop *loop) {
    log_ready(loop);
    service_ready(&loop->service);
}

/* Returns false if the node's data could not be loaded. */
static bool drive(loop *loop, buffer *problem) {
    uv_timer_init(&loop->uv, &loop->timer);
    for (bool is_ready = false;;) {
        if (!is_ready && loop->node->failover.has_started) {
            is_ready = true;
            announce_ready(loop);
        }
        size_t measured_bytes = loop->measured_bytes;
        if (measured_bytes) node_set_machine_bytes(loop->node, measured_bytes);
        int64_t wait_ms = node_turn(loop->node);
        if (loop->node->shutdown.is_stopping) service_stopping(&loop->service);
        if (loop->node->shutdown.is_complete) break;
        take_input(loop, wait_ms);
    }
    const char *failure = startup_problem(&loop->node->startup);
    if (failure) buffer_print(problem, "%s", failure);
    return !failure;
}

/* The node is never destroyed: the end of the process frees gigabytes sooner than a walk over them could. */
bool loop_run(settings *settings, buffer *problem) {
    static loop loop; /* libuv's threads and signal handler use it until the process ends */
    loop.settings = settings;
    loop.service = (service){&settings->process, &loop.logger};
    if (!service_begin(&loop.service, problem)) return false;
    int64_t asked_threads = settings->process.io_threads;
    loop.thread_count = asked_threads ? (size_t)asked_threads : io_threads_for_cores(machine_cores());
    memory_start_returning();
    freer_start(&loop.freer);
    INVARIANT(uv_loop_init(&loop.uv) == 0);
    loop.tls = tls_create(&loop.uv, &settings->tls, &loop.logger);
    loop.listeners = (listeners){&loop.uv,      &settings->process,   &settings->tls, &loop.logger,
                                 accept_client, note_http_connection, &loop};
    http_init(&loop.http, &loop.listeners, loop.tls);
    bool has_started = enter_directory_and_open_log(&loop, problem) && reconfigure(&loop, problem);
    if (has_started) {
        log_write(&loop.logger, LOG_NOTICE, "Lapse %s is starting", LAPSE_VERSION);
        check_allocator(&loop);
        config_log_ignored(settings->config, &loop.logger);
        loop.node = create_node(&loop);
        tls_set_limit(loop.tls, &loop.node->allowance.tls_limit_bytes);
        has_started = start_threads(&loop, problem) && access_load(loop.node->clients, problem);
    }
    if (has_started) {
        watch_signals(&loop);
        watch_memory(&loop);
        has_started = drive(&loop, problem);
    }
    if (loop.threads) io_threads_pause(loop.threads);
    if (has_started) {
        log_write(&loop.logger, LOG_NOTICE, "Stopped");
    } else if (loop.logger.path) {
        log_write(&loop.logger, LOG_WARNING, "Cannot start: %s", buffer_text(problem));
    }
    listeners_close(&loop.listeners);
    service_end(&loop.service);
    /* On a normal exit libuv joins its threads, and one may be in a lookup for as long as the resolver takes. */
    if (has_started && loop.uv.active_reqs.count) quick_exit(EXIT_SUCCESS);
    return has_started;
}
