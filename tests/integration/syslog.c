/* Preloaded, it prints to standard error what would go to syslog. */
#include <stdarg.h>
#include <stdio.h>

void openlog(const char *name, int options, int facility) {
    (void)options;
    fprintf(stderr, "openlog %s %d\n", name, facility);
}

static void print(int priority, const char *format, va_list arguments) {
    fprintf(stderr, "syslog %d ", priority);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void syslog(int priority, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print(priority, format, arguments);
    va_end(arguments);
}

/* What a build with _FORTIFY_SOURCE calls instead. */
void fortified_syslog(int priority, int flag, const char *format, ...) __asm__("__syslog_chk");
void fortified_syslog(int priority, int flag, const char *format, ...) {
    (void)flag;
    va_list arguments;
    va_start(arguments, format);
    print(priority, format, arguments);
    va_end(arguments);
}
