/* Runs `--check-config` and `--preflight`, on a node that takes no turn, opens no port and has no files.
 *
 * Both get the arguments behind their flag, and put their report into `text`. */
#pragma once

#include "server/node/settings.h"

/* These are exit statuses. */
typedef enum check_result { CHECK_PASSED, CHECK_FOUND_PROBLEMS, CHECK_CANNOT_TELL } check_result;

check_result checks_run_on_config(settings *settings, int count, char **arguments, buffer *text);
check_result checks_run_on_server(settings *settings, int count, char **arguments, buffer *text);
