/* One row per option. The file parser, the flags, CONFIG, --help and the reference page all come from it.
 *
 * A module keeps its options in a struct of its own, and a table of rows, ending in an empty one, that point into it.
 */
#pragma once

#include "common/containers/buffer.h"

typedef enum option_kind {
    OPTION_BOOLEAN, /* bool: yes or no */
    OPTION_INTEGER, /* int64_t, from `least` to `most` */
    OPTION_BYTES,   /* int64_t, from `least` to `most`; takes a unit, as in 100mb */
    OPTION_SHARE,   /* memory_share: the same, or a percentage */
    OPTION_CHOICE,  /* an enum: the index into `choices` */
    OPTION_TEXT,    /* buffer, owned by the registry, with a NUL after its bytes */
    OPTION_CUSTOM,  /* a plain value, of at most CUSTOM_VALUE_BYTES, that `parse` and `format` know */
} option_kind;

/* An amount of memory, which may have been given as a percentage of all that there is. */
typedef struct memory_share {
    int64_t bytes;
    int64_t percent; /* or 0 */
    int64_t whole_bytes;
} memory_share;

static inline void memory_share_measure(memory_share *share, int64_t whole_bytes) {
    share->whole_bytes = whole_bytes;
    if (share->percent) share->bytes = whole_bytes * share->percent / 100;
}

enum { CUSTOM_VALUE_BYTES = 1024 };

enum {
    OPTION_AT_START_ONLY = 1 << 0, /* CONFIG SET refuses it */
    OPTION_SECRET = 1 << 1,        /* its value appears in no log or error */
    OPTION_MANY_WORDS = 1 << 2,    /* several words in a file or in flags, one argument in CONFIG SET */
    /* The value is a list of subjects, each a name and some numbers. A line changes only the subjects that it names. */
    OPTION_LINE_PER_SUBJECT = 1 << 3,
    OPTION_LINES_ADD_UP = 1 << 4, /* each line or flag adds its words to those before, and an empty one clears them */
    OPTION_IS_ENTERED = 1 << 5,   /* it names the working directory, which CONFIG GET gives as an absolute path */
    OPTION_IS_CLAMPED = 1 << 6,   /* a number out of range, unless negative, is taken as `least` or `most` */
    OPTION_TAKES_ZERO_PERCENT = 1 << 7, /* a share that reads 0% as 0 */
};

typedef struct option {
    const char *name;
    option_kind kind;
    size_t offset;              /* of the value in the module's struct */
    const char *initial;        /* the default, as a user would write it */
    int64_t least, most;        /* a `most` of 0 is no bound */
    const char *const *choices; /* ends in NULL */
    const char *aliases;        /* other spellings, separated by spaces */
    const char *unset;          /* the words for its empty value, as "no one"; a rewrite prefers to drop the line */
    unsigned flags;

    /* Returns NULL, or what is wrong with the text, and then leaves the value alone. Many words come joined by spaces.
     */
    const char *(*parse)(void *value, slice text);
    void (*format)(const void *value, buffer *text);

    const char *help;
} option;
