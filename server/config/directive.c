/* Applies one directive to the registry, and words the error if it is wrong. */
#include "server/config/directive.h"

#include <ctype.h>

#include "common/words.h"
#include "server/config/value.h"

bool fail_at(buffer *problem, const char *origin, const char *format, ...) {
    buffer_print(problem, "%s: ", origin);
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(problem, format, arguments);
    va_end(arguments);
    return false;
}

static void print_quoted(buffer *text, slice word) {
    buffer_append_byte(text, '\'');
    for (size_t i = 0; i < MIN(word.length, SLICE_QUOTE_BYTES); i++) {
        unsigned char byte = (unsigned char)word.data[i];
        buffer_print(text, isprint(byte) ? "%c" : "\\x%02x", byte);
    }
    buffer_append_byte(text, '\'');
}

static bool fail_as_unknown(const config *config, const directive *directive, buffer *problem) {
    slice name = directive->name;
    size_t length = 0;
    while (length < name.length &&
           (isalnum((unsigned char)name.data[length]) || name.data[length] == '-' || name.data[length] == '_'))
        length++;

    /* In `requirepass=secret` the name holds the value, so the quote ends at the first byte that no name has. */
    fail_at(problem, directive->origin, "unknown directive ");
    print_quoted(problem, slice_first(name, length + 1));
    if (length < name.length && config_find(config, slice_first(name, length)))
        buffer_print(problem, "; put only a space between '%.*s' and its value", (int)length, name.data);
    else
        config_suggest(config, slice_first(name, length), problem);
    return false;
}

bool directive_check_count(const directive *directive, bool takes_many, buffer *problem) {
    slice name = directive->name;
    if (directive->count == 0) return fail_at(problem, directive->origin, "'%.*s' needs a value", SLICE_QUOTE(name));
    for (size_t i = 1; i < directive->count; i++)
        if (slice_starts_with(directive->values[i], SLICE("#")))
            return fail_at(problem, directive->origin, "a comment after '%.*s' needs a line of its own",
                           SLICE_QUOTE(name));
    if (directive->count == 1 || takes_many) return true;
    return fail_at(problem, directive->origin, "'%.*s' takes one value, but has %zu", SLICE_QUOTE(name),
                   directive->count);
}

static bool assign(setting *setting, const directive *directive, buffer *problem) {
    const option *row = setting->row;
    buffer text = {0}, reason = {0};
    if (row->flags & OPTION_LINES_ADD_UP && setting->origin.length && directive->values[0].length) {
        value_format(row, setting->value, &text);
        buffer_append_byte(&text, ' ');
    }
    for (size_t i = 0; i < directive->count; i++) {
        if (i) buffer_append_byte(&text, ' ');
        buffer_append(&text, directive->values[i]);
    }
    bool is_set = value_parse(row, setting->value, buffer_slice(&text), &reason);
    if (is_set) {
        buffer_clear(&setting->origin);
        buffer_print(&setting->origin, "%s", directive->origin);
    } else {
        fail_at(problem, directive->origin, "cannot set '%s'", row->name);
        if (!(row->flags & (OPTION_SECRET | OPTION_MANY_WORDS))) {
            buffer_print(problem, " to ");
            print_quoted(problem, buffer_slice(&text));
        }
        buffer_print(problem, ": %s", buffer_text(&reason));
    }
    buffer_free(&text);
    buffer_free(&reason);
    return is_set;
}

static bool split_and_assign(setting *setting, directive directive, buffer *problem) {
    buffer text = {0}, words = {0};
    slice argument = directive.values[0];
    if (words_split(argument, buffer_reserve(&text, argument.length), &words)) {
        directive.values = BUFFER_ITEMS(&words, slice);
        directive.count = BUFFER_COUNT(&words, slice);
    }
    bool is_set = assign(setting, &directive, problem);
    buffer_free(&text);
    buffer_free(&words);
    return is_set;
}

bool directive_apply(config *config, const directive *directive, buffer *problem) {
    setting *setting = config_find(config, directive->name);
    if (!setting) return fail_as_unknown(config, directive, problem);
    if (!directive_check_count(directive, setting->row->flags & OPTION_MANY_WORDS, problem)) return false;
    if (directive->count == 1 && value_has_quoted_words(setting->row, directive->values[0]))
        return split_and_assign(setting, *directive, problem);
    return assign(setting, directive, problem);
}
