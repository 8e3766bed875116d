/* Finds what a mistyped word was meant to be. Start with the word, and offer each valid one. */
#pragma once

#include "common/containers/buffer.h"

typedef struct suggestion {
    slice word;
    const char *nearest; /* NULL while nothing has come close */
    size_t distance;
} suggestion;

/* The candidate is in lower case, and outlives the suggestion. Of equally near ones the first is kept. */
void suggestion_consider(suggestion *suggestion, const char *candidate);

/* Appends "; did you mean 'nearest'?", or nothing. */
void suggestion_print(const suggestion *suggestion, buffer *text);
