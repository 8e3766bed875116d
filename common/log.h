/* The log: a line per message. Control characters are escaped, so that a user's text cannot forge a line. */
#pragma once

#include <stdio.h>

#include "common/basics.h"

typedef enum log_level { LOG_DEBUG, LOG_VERBOSE, LOG_NOTICE, LOG_WARNING, LOG_NOTHING } log_level;

/* A zeroed logger writes nothing. */
typedef struct logger {
    FILE *file;
    log_level level;
    const char *path; /* if there is one, `file` follows it when the log is rotated */
    bool uses_syslog;
} logger;

/* Ends in NULL. */
extern const char *const syslog_facility_names[];

/* From now on each message also goes to syslog. The facility is an index into those names. `name` is borrowed. */
void log_open_syslog(logger *logger, const char *name, int facility);

void log_write(const logger *logger, log_level level, const char *format, ...) PRINTF_LIKE(3);
