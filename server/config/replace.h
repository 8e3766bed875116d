/* Replaces a file so that a reader, or a start after a crash, finds all of the old one or all of the new. */
#pragma once

#include "common/containers/buffer.h"

/* Follows symbolic links, and keeps the mode and the owner. A file that was not there is for its owner alone.
 * If it fails, `problem` says why, and the old file stays. Only if the last step fails, the sync of the directory, is
 * the new one in place, but it may not outlast a power cut. */
bool replace_file(const char *path, slice contents, buffer *problem);

/* The same, but the new file is always for this process's user alone. */
bool replace_private_file(const char *path, slice contents, buffer *problem);

/* As replace_file, with the bytes that `next` returns until it returns none. If their `data` is then NULL, it
 * fails, and leaves it to the caller to say why. */
bool replace_file_in_parts(const char *path, slice (*next)(void *context), void *context, buffer *problem);
