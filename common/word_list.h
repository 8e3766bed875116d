/* Matching a word against several at once. */
#pragma once

#include <strings.h>

#include "common/containers/slice.h"

/* Whether `word`, in any letter case, is in `list`, whose words are separated by single spaces. */
static inline bool word_list_has(const char *list, slice word) {
    for (size_t length; *list; list += length + (list[length] == ' ')) {
        length = strcspn(list, " ");
        if (length == word.length && strncasecmp(list, word.data, length) == 0) return true;
    }
    return false;
}
