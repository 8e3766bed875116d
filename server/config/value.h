/* An option's value, from and to the text that users write. */
#pragma once

#include "common/option.h"

enum { VALUE_LIMIT_BYTES = 64 * KIB };

/* If the text is wrong, leaves the value alone and appends why to `problem`, without quoting the text. */
bool value_parse(const option *row, void *value, slice text, buffer *problem);

/* For text that cannot be wrong: a default, or what value_format wrote. */
void value_restore(const option *row, void *value, slice text);

void value_format(const option *row, const void *value, buffer *text);

/* A default as a file would have it. */
static inline const char *value_shown(const char *text) { return text && *text ? text : "\"\""; }
