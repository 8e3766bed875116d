/* Prints the registry for people: the log line about ignored directives, --help and the reference page. */

#include "server/config/registry.h"
#include "server/config/value.h"

void config_log_ignored(const config *config, const logger *logger) {
    buffer names = {0};
    list_each (each, &config->settings, setting, node) {
        if (each->treatment == IGNORED && each->origin.length)
            buffer_print(&names, "%s%s", names.length ? ", " : "", each->row->name);
    }
    if (names.length)
        log_write(logger, LOG_NOTICE, "These directives have no effect in Lapse: %s", buffer_text(&names));
    buffer_free(&names);
}

static void print_accepted(const option *row, const char *separator, buffer *text) {
    switch (row->kind) {
    case OPTION_BOOLEAN: buffer_print(text, "yes%sno", separator); break;
    case OPTION_INTEGER:
        if (row->most)
            buffer_print(text, "%" PRId64 "..%" PRId64, row->least, row->most);
        else
            buffer_print(text, "NUMBER");
        break;
    case OPTION_BYTES: buffer_print(text, "SIZE"); break;
    case OPTION_SHARE: buffer_print(text, "SIZE%sPERCENT%%", separator); break;
    case OPTION_CHOICE:
        for (int i = 0; row->choices[i]; i++) buffer_print(text, "%s%s", i ? separator : "", row->choices[i]);
        break;
    case OPTION_TEXT:
    case OPTION_CUSTOM: buffer_print(text, row->flags & OPTION_MANY_WORDS ? "VALUE..." : "VALUE"); break;
    }
}

void config_print_help(const config *config, buffer *text) {
    list_each (each, &config->settings, setting, node) {
        if (each->treatment != HONOURED) continue;
        buffer_print(text, "  --%s ", each->row->name);
        print_accepted(each->row, "|", text);
        buffer_print(text, " (default: %s)\n      %s\n", value_shown(each->row->initial), each->row->help);
    }
}

static void print_names(const setting *setting, buffer *text) {
    for (size_t i = 0; i < setting_spelling_count(setting); i++)
        buffer_print(text, "%s`%s`", i ? ", " : "", setting_spelling(setting, i));
}

static void print_honoured(const config *config, buffer *text) {
    buffer_print(text, "| Option | Takes | Default | Meaning |\n|---|---|---|---|\n");
    list_each (each, &config->settings, setting, node) {
        if (each->treatment != HONOURED) continue;
        const option *row = each->row;
        buffer_print(text, "| ");
        print_names(each, text);
        buffer_print(text, " | ");
        print_accepted(row, ", ", text);
        buffer_print(text, " | `%s` | %s%s |\n", value_shown(row->initial), row->help,
                     row->flags & OPTION_AT_START_ONLY ? " At start only." : "");
    }
}

static void print_refused(const config *config, buffer *text) {
    buffer_print(text, "\n## Refused directives\n\n| Directive | Accepted only as | Reason |\n|---|---|---|\n");
    list_each (each, &config->settings, setting, node) {
        if (each->treatment != REFUSED) continue;
        buffer_print(text, "| ");
        print_names(each, text);
        if (each->row->initial)
            buffer_print(text, " | `%s` | %s |\n", value_shown(each->row->initial), each->row->help);
        else
            buffer_print(text, " | | %s |\n", each->row->help);
    }
}

static void print_ignored(const config *config, buffer *text) {
    buffer_print(text, "\n## Directives without effect\n\n");
    const char *separator = "";
    list_each (each, &config->settings, setting, node) {
        if (each->treatment != IGNORED) continue;
        buffer_print(text, "%s`%s`", separator, each->row->name);
        separator = ",\n";
    }
    buffer_print(text, ".\n");
}

void config_print_reference(const config *config, buffer *text) {
    print_honoured(config, text);
    print_refused(config, text);
    print_ignored(config, text);
}
