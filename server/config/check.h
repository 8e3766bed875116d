/* Judges a configuration without starting on it: Lapse's own files, or the values that another server reports. */
#pragma once

#include "server/config/config.h"
#include "server/config/findings.h"

/* As config_load, but it goes on behind a line that is wrong. */
void config_check(config *config, int count, char **arguments, findings *findings);

/* Notes each directive that was loaded and has no effect, unless it only repeats Redis's default. */
void config_note_ignored(const config *config, findings *findings);

/* The file and line, or the flag, that set the directive last. NULL if none did, or if there is no such directive. */
const char *config_origin(const config *config, slice name);

typedef enum directive_verdict {
    DIRECTIVE_WORKS,
    DIRECTIVE_HAS_NO_EFFECT, /* it is ignored, and its value is not Redis's default */
    DIRECTIVE_IS_UNKNOWN,
    DIRECTIVE_FAILS,
} directive_verdict;

/* What would become of the directive in a file. It changes nothing. `detail` gets its usual name, and if it fails a
 * colon and the reason, which never quotes the value. */
directive_verdict config_judge(const config *config, slice name, slice value, buffer *detail);
