#include "server/daemon/checks.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/invariant.h"
#include "server/check/config_check.h"
#include "server/check/preflight.h"
#include "server/daemon/machine.h"
#include "server/daemon/socket.h"
#include "server/daemon/tls.h"
#include "server/node/node.h"

enum { READ_BYTES = 64 * KIB };

static void poll_nothing(void *context) { (void)context; }

static node *create_idle_node(settings *settings) {
    static const logger silent = {0};
    return node_create(settings, (node_host){.clock = system_clock,
                                             .machine_bytes = machine_memory_bytes(),
                                             .logger = &silent,
                                             .offload = offload_at_once,
                                             .poll = poll_nothing});
}

static check_result conclude(findings *findings, const char *if_passed, buffer *text) {
    size_t problems = findings->counts[FINDING_PROBLEM], unknowns = findings->counts[FINDING_UNKNOWN];
    findings_print(findings, text);
    findings_free(findings);
    if (problems)
        buffer_print(text, "Found %zu problem%s.\n", problems, problems == 1 ? "" : "s");
    else
        buffer_print(text, "%s\n", unknowns ? "Cannot tell: not everything could be checked." : if_passed);
    return problems ? CHECK_FOUND_PROBLEMS : unknowns ? CHECK_CANNOT_TELL : CHECK_PASSED;
}

check_result checks_run_on_config(settings *settings, int count, char **arguments, buffer *text) {
    if (!count) {
        buffer_print(text, "--check-config takes what a start would: a file, or flags, or both\n");
        return CHECK_CANNOT_TELL;
    }
    findings findings = {0};
    node *idle = create_idle_node(settings);
    config_check_run(settings, idle->clients, count, arguments, &findings);
    node_destroy(idle);
    return conclude(&findings, "Found no problem.", text);
}

/* The connection to the server that a preflight asks. */
typedef struct remote {
    uv_loop_t uv;
    uv_timer_t timer;
    tls *tls;
    logger logger;
    size_t tls_limit_bytes;
    transport *transport;
    uint64_t timeout_ms;
    buffer *input; /* during an exchange */
    char ended[128];
} remote;

static char *reserve(void *owner, size_t *capacity) {
    *capacity = READ_BYTES;
    return buffer_reserve(((remote *)owner)->input, READ_BYTES);
}

static void received(void *owner, size_t count) { ((remote *)owner)->input->length += count; }

static void writable(void *owner) { (void)owner; }

static void ended(void *owner, const char *reason) {
    remote *remote = owner;
    if (!*remote->ended) snprintf(remote->ended, sizeof remote->ended, "%s", reason);
}

static void on_timeout(uv_timer_t *timer) {
    ended(timer->data, "no answer came within repl-timeout");
    uv_stop(timer->loop);
}

static void exchange(void *context, buffer *output, buffer *input, buffer *problem) {
    remote *remote = context;
    size_t earlier_bytes = input->length;
    remote->input = input;
    uv_update_time(&remote->uv);
    uv_timer_start(&remote->timer, on_timeout, remote->timeout_ms, 0);
    while (input->length == earlier_bytes && !*remote->ended) {
        size_t written = transport_write(remote->transport, buffer_slice(output));
        if (written) buffer_remove_first(output, written);
        uv_run(&remote->uv, UV_RUN_ONCE);
    }
    if (input->length == earlier_bytes) buffer_print(problem, "%s", remote->ended);
}

static bool connect_to(remote *remote, settings *settings, const endpoint *address, buffer *problem) {
    static const transport_handler handler = {reserve, received, writable, ended};
    bool uses_tls = settings->tls.secures_replication;
    signal(SIGPIPE, SIG_IGN);
    INVARIANT(uv_loop_init(&remote->uv) == 0);
    uv_timer_init(&remote->uv, &remote->timer);
    remote->timer.data = remote;
    remote->timeout_ms = 1000 * (uint64_t)settings->replication.timeout_seconds;
    if (uses_tls) {
        settings->tls.port = 0; /* only the files for connecting are needed, which may be relative to `dir` */
        if (chdir(buffer_text(&settings->process.directory)) != 0) {
            buffer_print(problem, "cannot enter dir %s: %s", settings->process.directory.data, strerror(errno));
            return false;
        }
        remote->tls = tls_create(&remote->uv, &settings->tls, &remote->logger);
        remote->tls_limit_bytes = SIZE_MAX;
        tls_set_limit(remote->tls, &remote->tls_limit_bytes);
        if (!tls_load(remote->tls, problem)) return false;
    }
    remote->transport = socket_connect(&remote->uv, address, buffer_text(&settings->process.source_address));
    if (uses_tls) remote->transport = tls_connect(remote->tls, remote->transport, address->host);
    transport_attach(remote->transport, &handler, remote);
    return true;
}

static bool read_arguments(settings *settings, int count, char **arguments, endpoint *address, buffer *problem) {
    const char *fault = count < 2 ? "it takes a host and a port" : NULL;
    if (!fault) fault = endpoint_parse(address, slice_of(arguments[0]), slice_of(arguments[1]));
    if (fault) buffer_print(problem, "--preflight: %s", fault);
    if (fault || !config_load(settings->config, count - 2, arguments + 2, problem)) return false;
    const char *password = getenv("REDISCLI_AUTH");
    if (password && !settings->replication.password.length)
        buffer_print(&settings->replication.password, "%s", password);
    return true;
}

check_result checks_run_on_server(settings *settings, int count, char **arguments, buffer *text) {
    static remote remote; /* libuv's threads and OpenSSL use it until the process ends */
    endpoint address;
    if (!read_arguments(settings, count, arguments, &address, text) || !connect_to(&remote, settings, &address, text)) {
        buffer_append_byte(text, '\n');
        return CHECK_CANNOT_TELL;
    }
    findings findings = {0};
    conversation server = {exchange, &remote};
    node *idle = create_idle_node(settings);
    preflight_run(&server, settings, idle->dispatcher, &findings, text);
    node_destroy(idle);
    transport_close(remote.transport);
    uv_run(&remote.uv, UV_RUN_NOWAIT);
    conversation_free(&server);
    return conclude(&findings, "Found no problem: go on.", text);
}
