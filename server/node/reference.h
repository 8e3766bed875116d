/* The reference pages of docs/, made from the tables of commands, options and metrics. */
#pragma once

#include "server/node/settings.h"

/* The page is `commands`, `options` or `info`. Returns false for any other. */
bool reference_print(settings *settings, const char *name, buffer *text);
