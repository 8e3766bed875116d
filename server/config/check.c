/* config_check is in load.c, with the loader. */
#include "server/config/check.h"

#include "server/config/registry.h"
#include "server/config/value.h"

static bool is_ignored_choice(const setting *setting) {
    if (setting->treatment != IGNORED || !setting->row->initial) return false;
    buffer text = {0};
    value_format(setting->row, setting->value, &text);
    bool is_default = slice_equals(buffer_slice(&text), slice_of(setting->row->initial));
    buffer_free(&text);
    return !is_default;
}

void config_note_ignored(const config *config, findings *findings) {
    list_each (each, &config->settings, setting, node)
        if (each->origin.length && is_ignored_choice(each))
            findings_add(findings, FINDING_DIFFERENCE, "%s: '%s' has no effect in Lapse", buffer_text(&each->origin),
                         each->row->name);
}

const char *config_origin(const config *config, slice name) {
    setting *found = config_find(config, name);
    return found && found->origin.length ? buffer_text(&found->origin) : NULL;
}

directive_verdict config_judge(const config *config, slice name, slice value, buffer *detail) {
    const setting *found = config_find(config, name);
    if (!found) {
        buffer_append(detail, slice_first(name, SLICE_QUOTE_BYTES));
        return DIRECTIVE_IS_UNKNOWN;
    }
    union {
        max_align_t alignment;
        char bytes[CUSTOM_VALUE_BYTES];
        buffer text;
    } held;
    memset(&held, 0, sizeof held);
    const setting trial = {.row = found->row, .treatment = found->treatment, .value = &held};
    directive_verdict verdict = DIRECTIVE_FAILS;
    buffer_print(detail, "%s: ", trial.row->name);
    if (value_parse(trial.row, &held, value, detail) && setting_is_supported(&trial, detail)) {
        verdict = is_ignored_choice(&trial) ? DIRECTIVE_HAS_NO_EFFECT : DIRECTIVE_WORKS;
        detail->length -= strlen(": ");
    }
    if (trial.row->kind == OPTION_TEXT) buffer_free(&held.text);
    return verdict;
}
