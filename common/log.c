/* Formats log lines, and writes them to the log file and to syslog. */
#include "common/log.h"

#include <fcntl.h>
#include <syslog.h> /* from here on, LOG_DEBUG and the like are its priorities, and not log levels */
#include <time.h>
#include <unistd.h>

#include "common/containers/buffer.h"

const char *const syslog_facility_names[] = {"user",   "local0", "local1", "local2", "local3",
                                             "local4", "local5", "local6", "local7", NULL};

void log_open_syslog(logger *logger, const char *name, int facility) {
    static const int facilities[] = {LOG_USER,   LOG_LOCAL0, LOG_LOCAL1, LOG_LOCAL2, LOG_LOCAL3,
                                     LOG_LOCAL4, LOG_LOCAL5, LOG_LOCAL6, LOG_LOCAL7};
    openlog(name, LOG_PID, facilities[facility]);
    logger->uses_syslog = true;
}

static void write_to_syslog(log_level level, const char *message) {
    static const int priorities[] = {LOG_DEBUG, LOG_INFO, LOG_NOTICE, LOG_WARNING};
    syslog(priorities[level], "%s", message);
}

static void print_prefix(buffer *line, log_level level) {
    static const char *const names[] = {"debug", "verbose", "notice", "warning"};
    struct timespec now;
    struct tm fields;
    char date[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &fields));
    buffer_print(line, "%s.%03ldZ [%d] %s: ", date, now.tv_nsec / 1000000, getpid(), names[level]);
}

/* Reopens the log's path before each line, because Debian's logrotate rule renames the file and sends no signal. If the
 * path cannot be opened, the line goes to the old file. */
static void follow_path(const logger *logger) {
    int current = open(logger->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (current < 0) return;
    dup2(current, fileno(logger->file));
    close(current);
}

void log_write(const logger *logger, log_level level, const char *format, ...) {
    if (!logger->file || level < logger->level) return;
    buffer message = {0}, line = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(&message, format, arguments);
    va_end(arguments);

    print_prefix(&line, level);
    size_t prefix_length = line.length;
    for (size_t i = 0; i < message.length; i++) {
        unsigned char byte = (unsigned char)message.data[i];
        if (byte < ' ' || byte == 0x7f)
            buffer_print(&line, "\\x%02x", byte);
        else
            buffer_append_byte(&line, (char)byte);
    }
    if (logger->uses_syslog) write_to_syslog(level, buffer_text(&line) + prefix_length);
    buffer_append_byte(&line, '\n');
    if (logger->path) follow_path(logger);
    fwrite(line.data, 1, line.length, logger->file);
    fflush(logger->file);
    buffer_free(&message);
    buffer_free(&line);
}
