/* Splits a line into words, as configuration files and inline commands write them: white space separates, "double
 * quotes" take \n \r \t \b \a and \xHH escapes, and 'single quotes' take only \'. */
#pragma once

#include "common/containers/buffer.h"

/* Appends a slice to `words` for each word. The words' bytes go to `text`, which needs room for the line's length.
 * Returns false if a quote is left open, or is closed in the middle of a word. */
bool words_split(slice line, char *text, buffer *words);

/* Appends any bytes as one word of printable ASCII, in double quotes. */
void words_quote(buffer *text, slice word);
