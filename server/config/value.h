/* An option's value, from and to the text that users write. */
#pragma once

#include "common/option.h"

enum { VALUE_LIMIT_BYTES = 64 * KIB };

/* A number of bytes with an optional unit, as in 100mb. */
bool parse_size(slice text, int64_t *bytes);

/* If the text is wrong, leaves the value alone and appends why to `problem`, without quoting the text. */
bool value_parse(const option *row, void *value, slice text, buffer *problem);

/* For text that cannot be wrong: a default, or what value_format wrote. */
void value_restore(const option *row, void *value, slice text);

void value_format(const option *row, const void *value, buffer *text);

/* A default as a file would have it. */
static inline const char *value_shown(const char *text) { return text && *text ? text : "\"\""; }

/* Whether an option's only argument has to be split and unquoted again, as in --save '""'. */
static inline bool value_has_quoted_words(const option *row, slice text) {
    return row->flags & OPTION_MANY_WORDS && text.length &&
           (memchr(text.data, '"', text.length) || memchr(text.data, '\'', text.length));
}
