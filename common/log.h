/* The log: a line per message. Control characters are escaped, so that a user's text cannot forge a line. */
#pragma once

#include <stdio.h>

#include "common/basics.h"

typedef enum log_level { LOG_DEBUG, LOG_VERBOSE, LOG_NOTICE, LOG_WARNING, LOG_NOTHING } log_level;

/* Zeroed, it writes nothing. */
typedef struct logger {
    FILE *file;
    log_level level;
    const char *path; /* if there is one, `file` follows it when the log is rotated */
} logger;

void log_write(const logger *logger, log_level level, const char *format, ...) PRINTF_LIKE(3);
