#include "server/node/file_export.h"

#include <sys/random.h>

#include "common/invariant.h"
#include "server/config/replace.h"
#include "server/node/node.h"

typedef struct conversion {
    exporter *exporter;
    buffer part;
} conversion;

static slice next_part(void *context) {
    conversion *conversion = context;
    conversion->part.length = 0;
    while (export_read(conversion->exporter, &conversion->part) == EXPORT_RUNNING && !conversion->part.length) continue;
    return *export_damage(conversion->exporter) ? (slice){0} : buffer_slice(&conversion->part);
}

/* The node takes no turn, so it opens no connection, and expires, evicts and saves nothing. */
static bool load(node *node, buffer *problem) {
    startup *startup = &node->startup;
    while (startup->recovery.state == LOAD_RUNS) startup_step(startup);
    if (startup_problem(startup))
        buffer_print(problem, "%s", startup_problem(startup));
    else if (startup->recovery.source == FROM_NOTHING)
        buffer_print(problem, "there is no %s or %s in %s. Give the node's configuration file, or --dir",
                     startup->files.of[SNAPSHOT_FILE].name, startup->files.of[LOG_FILE].name, startup->files.path);
    return !problem->length;
}

static bool write_file(node *node, const char *path, buffer *text) {
    node->account.allowance_bytes = SIZE_MAX; /* nothing changes, so nothing piles up */
    conversion conversion = {export_open(node->store, (export_order){node->settings->persist.export_target})};
    bool is_written = replace_file_in_parts(path, next_part, &conversion, text);
    if (is_written) buffer_print(text, "Wrote %" PRIu64 " keys to %s\n", export_key_count(conversion.exporter), path);
    buffer_append(text, slice_of(export_damage(conversion.exporter)));
    export_close(conversion.exporter);
    buffer_free(&conversion.part);
    return is_written;
}

bool file_export_run(settings *settings, const char *path, size_t machine_bytes, buffer *text) {
    if (strstr(basename(path), ".lapse")) {
        buffer_print(text, "%s is named like one of Lapse's own files. Choose a name such as dump.rdb", path);
        return false;
    }
    node_host host = {.clock = system_clock,
                      .machine_bytes = machine_bytes,
                      .logger = &(logger){0},
                      .directory = buffer_text(&settings->process.directory),
                      .offload = offload_at_once,
                      .stays_stopped = true};
    INVARIANT(getentropy(host.secret.bytes, sizeof host.secret.bytes) == 0);
    host.data_secret = host.secret; /* this node has neither clients nor replicas */
    node *stopped = node_create(settings, host);
    bool has_succeeded = load(stopped, text) && write_file(stopped, path, text);
    node_destroy(stopped);
    return has_succeeded;
}
