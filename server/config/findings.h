/* What `--check-config` and `--preflight` have found: a line for each thing, under its kind.
 *
 * A line may quote a file or another server, so every byte that is not printable ASCII is escaped. */
#pragma once

#include "common/containers/buffer.h"

typedef enum finding_kind {
    FINDING_PROBLEM,    /* it would not work */
    FINDING_UNKNOWN,    /* it could not be checked */
    FINDING_DIFFERENCE, /* it would work, but not as before */
    FINDING_KINDS,
} finding_kind;

/* Of each kind. */
enum { FINDING_LIMIT = 1000, FINDING_LIMIT_BYTES = 4 * KIB };

/* Zeroed, it is ready for use. */
typedef struct findings {
    buffer lines[FINDING_KINDS];
    size_t counts[FINDING_KINDS];
    size_t offered[FINDING_KINDS]; /* with the repeated ones, and those over the limit */
} findings;

/* A line that is there already is not added again. */
void findings_add(findings *findings, finding_kind kind, const char *format, ...) PRINTF_LIKE(3);

/* For code that stops at its first problem, unless it is given findings: `step(problem) || findings_take(…)`. Moves the
 * text from `problem` into the findings, and returns whether to go on. With NULL it only returns false. */
bool findings_take(findings *findings, buffer *problem);

void findings_print(const findings *findings, buffer *text);
void findings_free(findings *findings);
