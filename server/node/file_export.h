/* `lapsed --export-rdb`: loads a stopped node's files as a start would, and writes the data as an RDB file. */
#pragma once

#include "server/node/settings.h"

/* Appends a summary to `text` if it succeeds, and the problem if not. The file is replaced only once it is whole. */
bool file_export_run(settings *settings, const char *path, size_t machine_bytes, buffer *text);
