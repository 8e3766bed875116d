#include <stdlib.h>

#include "server/daemon/checks.h"
#include "server/daemon/loop.h"
#include "server/daemon/machine.h"
#include "server/dispatch/version.h"
#include "server/node/file_export.h"
#include "server/node/reference.h"
#include "server/persist/file_check.h"

/* help2man makes the manual page from this, and goes by its layout. */
static const char usage[] = "Usage: lapsed [FILE] [-] [--directive value...]...\n"
                            "  or:  lapsed --check-config [FILE] [-] [--directive value...]...\n"
                            "  or:  lapsed --preflight HOST PORT [FILE] [-] [--directive value...]...\n"
                            "  or:  lapsed --check SNAPSHOT-OR-LOG\n"
                            "  or:  lapsed --export-rdb OUTPUT [FILE] [--directive value...]...\n"
                            "  or:  lapsed --help | --version | --reference commands|options|info\n"
                            "\n"
                            "Lapse is a replicated cache that Redis clients use unchanged. FILE is in the syntax of\n"
                            "redis.conf. With -, more of it is read from standard input. Flags override both:\n"
                            "\n"
                            "  $ lapsed --maxmemory 100mb --maxmemory-policy allkeys-lru\n"
                            "  $ lapsed --port 6380 --replicaof 127.0.0.1 6379\n"
                            "\n"
                            "With --check-config it lists every problem of a configuration, and starts nothing. With\n"
                            "--preflight it reads from a live Redis or Valkey, and says what would not work in Lapse.\n"
                            "\n"
                            "With --export-rdb, it converts the files of the stopped node that has this configuration\n"
                            "into an RDB file, which Redis and Valkey load.\n"
                            "\n"
                            "Options:\n";

static bool is_flag(const char *argument, const char *name, const char *short_name) {
    return strcmp(argument, name) == 0 || strcmp(argument, short_name) == 0;
}

/* What is left in `text` is the answer if it succeeds, and else the problem. */
static bool run(settings *settings, int count, char **arguments, buffer *text) {
    if (count == 1 && is_flag(arguments[0], "--help", "-h")) {
        buffer_append(text, slice_of(usage));
        config_print_help(settings->config, text);
        return true;
    }
    if (count == 1 && is_flag(arguments[0], "--version", "-v")) {
        /* Start scripts take Redis's version from the third word, or from behind "Redis server v=". */
        buffer_print(text, "Redis server v=%s compatible: lapsed %s\n", REDIS_VERSION, LAPSE_VERSION);
        return true;
    }
    if (count >= 1 && strcmp(arguments[0], "--reference") == 0) {
        if (count == 2 && reference_print(settings, arguments[1], text)) return true;
        buffer_print(text, "--reference takes one of: commands, options, info");
        return false;
    }
    if (count >= 1 && strcmp(arguments[0], "--check") == 0) {
        if (count == 2) return file_check_run(arguments[1], text);
        buffer_print(text, "--check takes one file: a snapshot or an append-only log");
        return false;
    }
    if (count >= 1 && strcmp(arguments[0], "--export-rdb") == 0) {
        if (count >= 2 && arguments[1][0] != '-')
            return config_load(settings->config, count - 2, arguments + 2, text) &&
                   file_export_run(settings, arguments[1], machine_memory_bytes(), text);
        buffer_print(text, "--export-rdb takes the RDB file to write, and then the node's configuration");
        return false;
    }
    return config_load(settings->config, count, arguments, text) && loop_run(settings, text);
}

int main(int argc, char **argv) {
    settings *settings = settings_create();
    buffer text = {0};
    int status = EXIT_SUCCESS;
    if (argc > 1 && strcmp(argv[1], "--check-config") == 0) {
        status = (int)checks_run_on_config(settings, argc - 2, argv + 2, &text);
    } else if (argc > 1 && strcmp(argv[1], "--preflight") == 0) {
        status = (int)checks_run_on_server(settings, argc - 2, argv + 2, &text);
    } else if (!run(settings, argc - 1, argv + 1, &text)) {
        status = EXIT_FAILURE;
        fprintf(stderr, "lapsed: %s\n", buffer_text(&text));
        buffer_clear(&text);
    }
    fputs(buffer_text(&text), stdout);
    buffer_free(&text);
    settings_destroy(settings);
    return status;
}
