/* Finds the valid word nearest to a mistyped one, by edit distance. */
#include "server/config/suggestion.h"

enum { LONGEST_WORD_BYTES = 64 };

/* How many letters must be added, dropped, changed or swapped with a neighbour. */
static size_t edit_distance(slice word, slice candidate) {
    uint8_t edits[LONGEST_WORD_BYTES + 1][LONGEST_WORD_BYTES + 1];
    for (size_t i = 0; i <= word.length; i++) {
        for (size_t j = 0; j <= candidate.length; j++) {
            if (!i || !j) {
                edits[i][j] = (uint8_t)(i + j);
                continue;
            }
            char letter = ascii_lower(word.data[i - 1]);
            int least = MIN(edits[i - 1][j], edits[i][j - 1]) + 1;
            least = MIN(least, edits[i - 1][j - 1] + (letter != candidate.data[j - 1]));
            if (i > 1 && j > 1 && letter == candidate.data[j - 2] &&
                ascii_lower(word.data[i - 2]) == candidate.data[j - 1])
                least = MIN(least, edits[i - 2][j - 2] + 1);
            edits[i][j] = (uint8_t)least;
        }
    }
    return edits[word.length][candidate.length];
}

void suggestion_consider(suggestion *suggestion, const char *candidate) {
    size_t longer = MAX(suggestion->word.length, strlen(candidate));
    if (longer > LONGEST_WORD_BYTES) return;
    size_t distance = edit_distance(suggestion->word, slice_of(candidate));
    bool is_close = 2 * distance < longer;
    if (!is_close || (suggestion->nearest && distance >= suggestion->distance)) return;
    suggestion->nearest = candidate;
    suggestion->distance = distance;
}

void suggestion_print(const suggestion *suggestion, buffer *text) {
    if (suggestion->nearest) buffer_print(text, "; did you mean '%s'?", suggestion->nearest);
}
