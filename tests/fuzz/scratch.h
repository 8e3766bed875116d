/* A temporary directory for a target whose parser reads files. It is removed when the process exits. */
#pragma once

#include "common/containers/slice.h"

/* Makes it the current directory until scratch_leave, which empties it. libFuzzer's own paths may be relative. */
void scratch_enter(void);
void scratch_leave(void);

/* Between those two, its absolute path. Otherwise NULL. */
const char *scratch_path(void);

void scratch_write(const char *name, slice contents);
