#include "server/check/config_check.h"

#include <errno.h>
#include <grp.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/word_list.h"

/* The line of the first of two directives that was set. */
static const char *origin_of(const settings *settings, const char *name, const char *other) {
    const char *origin = config_origin(settings->config, slice_of(name));
    if (!origin) origin = config_origin(settings->config, slice_of(other));
    return origin ? origin : config_file_path(settings->config);
}

static bool enter_directory(settings *settings, findings *findings) {
    const char *path = buffer_text(&settings->process.directory), *origin = origin_of(settings, "dir", "");
    if (chdir(path) != 0) {
        findings_add(findings, FINDING_PROBLEM, "%s: cannot enter dir %s: %s", origin, path, strerror(errno));
        return false;
    }
    if (access(".", W_OK) != 0)
        findings_add(findings, FINDING_DIFFERENCE, "%s: nothing can be saved in dir %s: %s", origin, path,
                     strerror(errno));
    return true;
}

static bool can_append_to(const char *path) {
    struct stat file;
    if (stat(path, &file) == 0) {
        errno = EISDIR;
        return !S_ISDIR(file.st_mode) && access(path, W_OK) == 0;
    }
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    return errno == ENOENT && access(dirname(copy), W_OK | X_OK) == 0;
}

/* A relative path means nothing if `dir` could not be entered. */
static bool is_reachable(const buffer *path, bool is_in_directory) {
    return is_in_directory || !path->length || path->data[0] == '/';
}

static void check_created_file(const settings *settings, const char *name, const buffer *path, bool is_in_directory,
                               findings *findings) {
    if (path->length && is_reachable(path, is_in_directory) && !can_append_to(path->data))
        findings_add(findings, FINDING_PROBLEM, "%s: cannot open %s %s: %s", origin_of(settings, name, ""), name,
                     path->data, strerror(errno));
}

static bool shares_address_with_http(const process_options *options) {
    for (slice rest = buffer_slice(&options->http_bind); rest.length;) {
        slice address = slice_take_until(&rest, SLICE(" "));
        if (word_list_has(options->bind.data, address)) return true;
    }
    return word_list_has(options->bind.data, SLICE("*")) && options->http_bind.length;
}

static void check_listeners(const settings *settings, findings *findings) {
    const process_options *options = &settings->process;
    const struct {
        const char *name;
        int64_t number;
    } ports[] = {{"port", options->port},
                 {"tls-port", settings->tls.port},
                 {"http-port", options->http_port},
                 {"https-port", options->https_port}};
    for (size_t i = 1; i < (shares_address_with_http(options) ? COUNT_OF(ports) : 2); i++)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (ports[i].number && ports[i].number == ports[earlier].number)
                findings_add(findings, FINDING_PROBLEM, "%s: '%s' and '%s' are both %" PRId64,
                             origin_of(settings, ports[i].name, ""), ports[i].name, ports[earlier].name,
                             ports[i].number);
    if (options->https_port && !settings->tls.port)
        findings_add(findings, FINDING_PROBLEM, "%s: " HTTPS_PORT_PROBLEM, origin_of(settings, "https-port", ""));
    if (!options->socket_path.length && (!options->bind.length || (!options->port && !settings->tls.port)))
        findings_add(findings, FINDING_PROBLEM,
                     "%s: there is nothing to listen on: set bind and port or tls-port, or unixsocket",
                     origin_of(settings, options->bind.length ? "port" : "bind", ""));
    if (options->socket_path.length && options->socket_group.length && !getgrnam(options->socket_group.data))
        findings_add(findings, FINDING_PROBLEM, "%s: there is no group '%s'",
                     origin_of(settings, "unixsocketgroup", ""), options->socket_group.data);
}

/* A problem with TLS names its directive, which leads to the line. */
static void check_tls(const settings *settings, findings *findings) {
    tls_contexts contexts = {0};
    buffer problem = {0};
    if (!tls_contexts_load(&contexts, &settings->tls, &problem)) {
        const char *origin = NULL;
        for (slice rest = buffer_slice(&problem); rest.length && !origin;) {
            slice word = slice_take_until(&rest, SLICE(" "));
            if (slice_starts_with(word, SLICE("tls-"))) origin = config_origin(settings->config, word);
        }
        findings_add(findings, FINDING_PROBLEM, "%s: %s",
                     origin ? origin : origin_of(settings, "tls-port", "tls-replication"), buffer_text(&problem));
    }
    tls_contexts_load(&contexts, &(tls_options){0}, &problem); /* which frees them */
    buffer_free(&problem);
}

void config_check_run(settings *settings, clients *clients, int count, char **arguments, findings *findings) {
    buffer problem = {0};
    config_check(settings->config, count, arguments, findings);
    config_note_ignored(settings->config, findings);
    dispatcher_rename(clients->host.dispatcher, config_renamings(settings->config), &problem, findings);
    check_listeners(settings, findings);
    if (!file_options_check(&settings->files, &problem))
        findings_add(findings, FINDING_PROBLEM, "%s: %s", origin_of(settings, "appendfilename", "dbfilename"),
                     buffer_text(&problem));
    buffer_free(&problem);

    bool is_in_directory = enter_directory(settings, findings);
    check_created_file(settings, "logfile", &settings->process.log_path, is_in_directory, findings);
    check_created_file(settings, "unixsocket", &settings->process.socket_path, is_in_directory, findings);
    if (is_reachable(&settings->clients.user_file, is_in_directory)) access_check(clients, findings);
    if (is_reachable(&settings->tls.server.certificate_path, is_in_directory)) check_tls(settings, findings);
}
