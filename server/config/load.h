/* Reads the configuration files again for CONFIG REWRITE, to learn what they say now and on which lines. */
#pragma once

#include "server/config/registry.h"

/* A line that holds a directive. */
typedef struct mention {
    const setting *setting; /* NULL for `include` and `user` */
    slice line;             /* in the main file, without its indentation and ending; empty for an included file's */
    const user_line *user;  /* what a `user` directive says */
} mention;

/* Loads the main file into `blank`, from config_create_blank, as a start in the same directory without flags would.
 * Appends the file's bytes to `text`, and each directive, in the order of reading, to `mentions`. */
bool config_reread(config *blank, buffer *text, buffer *mentions, buffer *problem);

/* Takes the first line, and its LF, CRLF or CR, off `rest`. Returns it without that ending. */
slice config_take_line(slice *rest);
