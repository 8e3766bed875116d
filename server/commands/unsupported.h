/* The features of Redis that Lapse lacks. Their commands have no rows, so COMMAND and the reference leave them out. */
#pragma once

#include "common/slice.h"

/* For a request that no row matches: the error that says what is lacking, or else NULL. */
const char *unsupported_error(const slice *args, size_t count);
