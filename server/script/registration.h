/* Runs a library's code, which registers its functions.
 *
 * As in Redis, that code sees no global but `redis`, with only `register_function`, `log` and some constants. So it can
 * read no data, and registers the same functions wherever it runs. Each library has a table of globals of its own,
 * which is given the usual contents once the code has run. */
#pragma once

#include "server/script/runner.h"

/* Fills `draft`, a library of `drafts` that has no functions yet. If it fails, it appends why to `problem`, and the
 * runner may need renewal. `*time_left_ms` bounds the run, and is reduced by it. No other client is served meanwhile.
 */
bool registration_run(runner *runner, library_set *drafts, library *draft, int64_t *time_left_ms, buffer *problem);

/* Whether a library or a function may have this name. If not, it returns the reason. */
const char *registration_check_name(slice name);
