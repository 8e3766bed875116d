#include "server/config/findings.h"

static const char *const labels[] = {
    [FINDING_PROBLEM] = "problem",
    [FINDING_UNKNOWN] = "unknown",
    [FINDING_DIFFERENCE] = "differs",
};

static void add_line(findings *findings, finding_kind kind, slice message) {
    if (findings->offered[kind]++ >= FINDING_LIMIT) return;
    buffer line = {0}, *lines = &findings->lines[kind];
    buffer_print(&line, "%s: ", labels[kind]);
    for (size_t i = 0; i < MIN(message.length, FINDING_LIMIT_BYTES); i++) {
        unsigned char byte = (unsigned char)message.data[i];
        buffer_print(&line, byte >= ' ' && byte <= '~' ? "%c" : "\\x%02x", byte);
    }
    buffer_append_byte(&line, '\n');
    if (!memmem(buffer_slice(lines).data, lines->length, line.data, line.length)) {
        buffer_append(lines, buffer_slice(&line));
        findings->counts[kind]++;
    }
    buffer_free(&line);
}

void findings_add(findings *findings, finding_kind kind, const char *format, ...) {
    buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(&message, format, arguments);
    va_end(arguments);
    add_line(findings, kind, buffer_slice(&message));
    buffer_free(&message);
}

bool findings_take(findings *findings, buffer *problem) {
    if (!findings) return false;
    if (problem->length) add_line(findings, FINDING_PROBLEM, buffer_slice(problem));
    buffer_clear(problem);
    return findings->offered[FINDING_PROBLEM] <= FINDING_LIMIT;
}

void findings_print(const findings *findings, buffer *text) {
    for (finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
        buffer_append(text, buffer_slice(&findings->lines[kind]));
        if (findings->offered[kind] > FINDING_LIMIT)
            buffer_print(text, "%s: the list ends at %d, and there are more\n", labels[kind], FINDING_LIMIT);
    }
}

void findings_free(findings *findings) {
    for (finding_kind kind = 0; kind < FINDING_KINDS; kind++) buffer_free(&findings->lines[kind]);
}
