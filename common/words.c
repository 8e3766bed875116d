/* Splits a line into words, and quotes a word, in the syntax of redis.conf. */
#include "common/words.h"

#include <ctype.h>

static bool is_space(char byte) { return isspace((unsigned char)byte); }

static bool is_hex(char byte) { return isxdigit((unsigned char)byte); }

static int hex_value(char digit) { return digit <= '9' ? digit - '0' : ascii_lower(digit) - 'a' + 10; }

/* `rest` starts just past a backslash. */
static char take_escape(slice *rest) {
    char letter = rest->data[0];
    if (letter == 'x' && rest->length >= 3 && is_hex(rest->data[1]) && is_hex(rest->data[2])) {
        char byte = (char)(hex_value(rest->data[1]) << 4 | hex_value(rest->data[2]));
        *rest = slice_after(*rest, 3);
        return byte;
    }
    *rest = slice_after(*rest, 1);
    switch (letter) {
    case 'n': return '\n';
    case 'r': return '\r';
    case 't': return '\t';
    case 'b': return '\b';
    case 'a': return '\a';
    default: return letter;
    }
}

/* Returns the end of the word in `text`, or NULL. */
static char *take_word(slice *rest, char *text) {
    char quote = 0;
    while (rest->length && (quote || !is_space(rest->data[0]))) {
        char byte = rest->data[0];
        *rest = slice_after(*rest, 1);
        if (!quote && (byte == '"' || byte == '\''))
            quote = byte;
        else if (quote && byte == quote)
            return rest->length && !is_space(rest->data[0]) ? NULL : text;
        else if (byte == '\\' && rest->length && (quote == '"' || (quote && rest->data[0] == quote)))
            *text++ = take_escape(rest);
        else
            *text++ = byte;
    }
    return quote ? NULL : text;
}

bool words_split(slice line, char *text, buffer *words) {
    for (;;) {
        while (line.length && is_space(line.data[0])) line = slice_after(line, 1);
        if (!line.length) return true;
        char *end = take_word(&line, text);
        if (!end) return false;
        *BUFFER_PUSH(words, slice) = (slice){text, (size_t)(end - text)};
        text = end;
    }
}

void words_quote(buffer *text, slice word) {
    buffer_append_byte(text, '"');
    for (size_t i = 0; i < word.length; i++) {
        unsigned char byte = (unsigned char)word.data[i];
        buffer_print(text, byte < ' ' || byte >= 0x7f ? "\\x%02x" : byte == '"' || byte == '\\' ? "\\%c" : "%c", byte);
    }
    buffer_append_byte(text, '"');
}
