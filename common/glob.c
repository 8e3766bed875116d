/* Matches glob patterns without recursion. */
#include "common/glob.h"

/* `*at` is just past the opening bracket, and ends up past the closing one. An unclosed class ends with the pattern. */
static bool class_matches(slice pattern, size_t *at, unsigned char byte) {
    const unsigned char *bytes = (const unsigned char *)pattern.data;
    size_t i = *at;
    bool negated = i < pattern.length && bytes[i] == '^', found = false;
    for (i += negated; i < pattern.length && bytes[i] != ']'; i++) {
        if (bytes[i] == '\\' && i + 1 < pattern.length) {
            found |= bytes[++i] == byte;
        } else if (i + 2 < pattern.length && bytes[i + 1] == '-') {
            found |= byte >= MIN(bytes[i], bytes[i + 2]) && byte <= MAX(bytes[i], bytes[i + 2]);
            i += 2;
        } else {
            found |= bytes[i] == byte;
        }
    }
    *at = MIN(i + 1, pattern.length);
    return found != negated;
}

/* Tests one byte against the element at `*at`, taking a star for a plain byte, and moves past that element. */
static bool element_matches(slice pattern, size_t *at, char byte) {
    char element = pattern.data[(*at)++];
    if (element == '?') return true;
    if (element == '[') return class_matches(pattern, at, (unsigned char)byte);
    if (element == '\\' && *at < pattern.length) element = pattern.data[(*at)++];
    return element == byte;
}

static bool is_plain(char element) { return element != '*' && element != '?' && element != '[' && element != '\\'; }

slice glob_prefix(slice pattern) {
    size_t length = 0;
    while (length < pattern.length && is_plain(pattern.data[length])) length++;
    return slice_first(pattern, length);
}

/* Only the latest star is ever retried: any text that an earlier star could still match, the latest can match too. */
bool glob_matches(slice pattern, slice text) {
    size_t at = 0, after_star = 0, star_end = 0;
    for (size_t i = 0; i < text.length;) {
        if (at < pattern.length && pattern.data[at] == '*') {
            after_star = ++at;
            star_end = i;
            if (at == pattern.length) return true;
        } else if (at == after_star && at && is_plain(pattern.data[at]) && pattern.data[at] != text.data[i]) {
            while (++i < text.length && text.data[i] != pattern.data[at]) continue;
            star_end = i;
        } else if (at < pattern.length && element_matches(pattern, &at, text.data[i])) {
            i++;
        } else if (after_star) {
            at = after_star;
            i = ++star_end;
        } else {
            return false;
        }
    }
    while (at < pattern.length && pattern.data[at] == '*') at++;
    return at == pattern.length;
}

prepared_glob glob_prepare(slice pattern) {
    slice prefix = glob_prefix(pattern), rest = slice_after(pattern, prefix.length);
    size_t middle_end = 0;
    for (size_t at = 0; at < rest.length;) {
        bool is_in_middle = !is_plain(rest.data[at]);
        element_matches(rest, &at, 0);
        if (is_in_middle) middle_end = at;
    }
    return (prepared_glob){prefix, slice_first(rest, middle_end), slice_after(rest, middle_end)};
}
