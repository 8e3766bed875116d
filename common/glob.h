/* The patterns of KEYS and PSUBSCRIBE: `*`, `?`, `[a-z]`, `[^abc]` and `\` to quote. Unlike fnmatch it takes any
 * bytes. A match takes at most the product of the two lengths, whatever the pattern. */
#pragma once

#include "common/containers/slice.h"

bool glob_matches(slice pattern, slice text);

/* The plain start of a pattern. Every text that matches starts with it. */
slice glob_prefix(slice pattern);

/* A pattern for many texts, cut into its plain ends and what lies between them. It points into the pattern. */
typedef struct prepared_glob {
    slice prefix, middle, suffix;
} prepared_glob;

prepared_glob glob_prepare(slice pattern);

/* Texts that share a prefix mostly differ at its end, so that byte is compared before any call is made. */
static inline bool glob_has_part(const char *text, slice part) {
    return !part.length ||
           (text[part.length - 1] == part.data[part.length - 1] && !memcmp(text, part.data, part.length));
}

/* The same as glob_matches with the whole pattern. */
static inline bool glob_selects(const prepared_glob *glob, slice text) {
    if (text.length < glob->prefix.length + glob->suffix.length) return false;
    slice middle = {text.data + glob->prefix.length, text.length - glob->prefix.length - glob->suffix.length};
    if (!glob_has_part(text.data, glob->prefix) || !glob_has_part(middle.data + middle.length, glob->suffix))
        return false;
    return slice_equals(glob->middle, SLICE("*")) || glob_matches(glob->middle, middle);
}
