/* Daemonizes the process, writes the pidfile, and notifies systemd or upstart. */
#include "server/daemon/service.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef LAPSE_SYSTEMD
#include <systemd/sd-daemon.h>

static const bool speaks_to_systemd = true;

static void tell_systemd(const service *service, const char *state) {
    int status = sd_notify(false, state);
    if (status < 0) log_write(service->logger, LOG_WARNING, "Cannot notify systemd: %s", strerror(-status));
}
#else
static const bool speaks_to_systemd = false;

static void tell_systemd(const service *service, const char *state) { (void)service, (void)state; }
#endif

/* Where init scripts look for a daemon that names no pidfile. */
static const char usual_pid_path[] = "/var/run/redis.pid";

static supervisor find_supervisor(supervisor wanted) {
    if ((wanted == SUPERVISOR_UPSTART || wanted == SUPERVISOR_AUTO) && getenv("UPSTART_JOB")) return SUPERVISOR_UPSTART;
    if ((wanted == SUPERVISOR_SYSTEMD || wanted == SUPERVISOR_AUTO) && getenv("NOTIFY_SOCKET"))
        return SUPERVISOR_SYSTEMD;
    return SUPERVISOR_NONE;
}

/* Opens /dev/null for any standard stream that is closed. Otherwise a socket could take its number, and then get the
 * log or be replaced. */
static void fill_standard_streams(void) {
    int null;
    do null = open("/dev/null", O_RDWR);
    while (null >= 0 && null <= STDERR_FILENO);
    if (null >= 0) close(null);
}

/* A child that cannot start says why itself: it keeps the standard streams until it is ready. */
static _Noreturn void await_child(pid_t child, int pipe) {
    char byte;
    int status = 0;
    if (read(pipe, &byte, 1) == 1) _exit(EXIT_SUCCESS);
    waitpid(child, &status, 0);
    if (WIFSIGNALED(status))
        fprintf(stderr, "lapsed: the daemon died as it started: %s\n", strsignal(WTERMSIG(status)));
    _exit(EXIT_FAILURE);
}

static bool fork_daemon(service *service, buffer *problem) {
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) {
        buffer_print(problem, "cannot daemonize: %s", strerror(errno));
        return false;
    }
    close(ends[child ? 1 : 0]);
    if (child) await_child(child, ends[0]);
    service->parent = ends[1];
    setsid();
    return true;
}

bool service_begin(service *service, buffer *problem) {
    fill_standard_streams();
    const process_options *options = service->options;
    if (options->uses_syslog) log_open_syslog(service->logger, options->syslog_name.data, options->syslog_facility);
    service->supervisor = find_supervisor(options->supervisor);
    if (service->supervisor == SUPERVISOR_SYSTEMD && !speaks_to_systemd) {
        buffer_print(problem, "systemd waits for a notice, but this lapsed was built without libsystemd");
        return false;
    }
    /* A supervisor watches the process that it started. */
    return !options->daemonizes || service->supervisor != SUPERVISOR_NONE || fork_daemon(service, problem);
}

/* As in Redis, a pidfile that cannot be written is only a warning: stock configurations name a directory that only
 * their own service creates. */
static void write_pid(service *service, const char *path) {
    FILE *file = fopen(path, "we");
    if (file) fprintf(file, "%d\n", getpid());
    if (file && fclose(file) == 0)
        service->pid_path = path;
    else
        log_write(service->logger, LOG_WARNING, "Cannot write pidfile %s: %s", path, strerror(errno));
}

/* The log becomes standard error, so that the message of a crash reaches it too. */
static void release_parent(service *service) {
    int null = open("/dev/null", O_RDWR);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    close(null);
    dup2(fileno(service->logger->file), STDERR_FILENO);
    if (service->logger->file != stdout) fclose(service->logger->file);
    service->logger->file = stderr;

    if (write(service->parent, "", 1) != 1)
        log_write(service->logger, LOG_VERBOSE, "The process that started the daemon did not wait for it");
    close(service->parent);
}

void service_ready(service *service) {
    const process_options *options = service->options;
    if (options->pid_path.length || service->parent)
        write_pid(service, options->pid_path.length ? options->pid_path.data : usual_pid_path);

    if (service->supervisor == SUPERVISOR_SYSTEMD)
        tell_systemd(service, "READY=1\nSTATUS=Ready to accept connections");
    else if (service->supervisor == SUPERVISOR_UPSTART)
        raise(SIGSTOP);
    else if (options->supervisor != SUPERVISOR_NONE && options->supervisor != SUPERVISOR_AUTO)
        log_write(service->logger, LOG_WARNING,
                  "'supervised' has no effect: that supervisor did not start this process");
    if (service->parent) release_parent(service);
}

void service_stopping(service *service) {
    if (service->supervisor == SUPERVISOR_SYSTEMD) tell_systemd(service, "STOPPING=1\nSTATUS=Stopping");
    service->supervisor = SUPERVISOR_NONE;
}

void service_end(service *service) {
    if (service->pid_path) unlink(service->pid_path);
}
