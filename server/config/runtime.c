/* CONFIG GET and CONFIG SET: reading and changing options while the node runs. */
#include <limits.h>
#include <unistd.h>

#include "common/glob.h"
#include "server/config/registry.h"
#include "server/config/value.h"

typedef struct listener {
    bool (*apply)(void *context, buffer *problem);
    void *context;
    void (*follow)(void *context); /* instead of `apply` */
} listener;

typedef struct change {
    setting *setting;
    buffer old_value;
} change;

void config_on_change(config *config, bool (*apply)(void *context, buffer *problem), void *context) {
    *BUFFER_PUSH(&config->listeners, listener) = (listener){apply, context};
}

void config_on_commit(config *config, void (*follow)(void *context), void *context) {
    *BUFFER_PUSH(&config->listeners, listener) = (listener){NULL, context, follow};
}

void config_reset(config *config, const char *name) {
    const setting *found = config_find(config, slice_of(name));
    value_restore(found->row, found->value, slice_of(found->row->initial));
}

/* Every listener is told, even after one has failed: going back to the old values must reach them all. */
static bool tell_listeners(const config *config, buffer *reason) {
    bool applied = true;
    buffer later_reasons = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&config->listeners, listener); i++) {
        const listener *each = &BUFFER_ITEMS(&config->listeners, listener)[i];
        if (each->apply) applied &= each->apply(each->context, applied ? reason : &later_reasons);
    }
    buffer_free(&later_reasons);
    return applied;
}

static void print_set_error(slice name, const char *reason, buffer *problem) {
    buffer_print(problem, "CONFIG SET failed (possibly related to argument '%.*s') - %s", SLICE_QUOTE(name), reason);
}

static const char *refusal_to(const setting *setting, const buffer *changes) {
    if (setting->row->flags & OPTION_AT_START_ONLY) return "can't set immutable config";
    for (size_t i = 0; i < BUFFER_COUNT(changes, change); i++)
        if (BUFFER_ITEMS(changes, change)[i].setting == setting) return "duplicate parameter";
    return NULL;
}

/* Checks the names, and saves the present values in `changes`. */
static bool plan(const config *config, const slice *pairs, size_t count, buffer *changes, buffer *problem) {
    for (size_t i = 0; i < count; i++) {
        slice name = pairs[2 * i];
        setting *setting = config_find(config, name);
        if (!setting) {
            buffer_print(problem, "Unknown option or number of arguments for CONFIG SET - '%.*s'", SLICE_QUOTE(name));
            config_suggest(config, name, problem);
            return false;
        }
        const char *refusal = refusal_to(setting, changes);
        if (refusal) {
            print_set_error(name, refusal, problem);
            return false;
        }
        change *planned = BUFFER_PUSH(changes, change);
        *planned = (change){setting};
        value_format(setting->row, setting->value, &planned->old_value);
    }
    return true;
}

static void restore_old_values(const change *changes, size_t count) {
    for (const change *each = changes; each < changes + count; each++)
        value_restore(each->setting->row, each->setting->value, buffer_slice(&each->old_value));
}

static bool apply_changes(const config *config, const slice *pairs, size_t count, const change *changes,
                          buffer *problem) {
    buffer reason = {0};
    size_t done = 0;
    for (; done < count; done++) {
        setting *setting = changes[done].setting;
        if (!value_parse(setting->row, setting->value, pairs[2 * done + 1], &reason)) break;
        if (!setting_is_supported(setting, &reason)) break;
    }
    bool is_valid = done == count, is_applied = is_valid && tell_listeners(config, &reason);
    if (!is_applied) {
        print_set_error(pairs[is_valid ? 0 : 2 * done], buffer_text(&reason), problem);
        restore_old_values(changes, count);
        if (is_valid) tell_listeners(config, &reason);
    }
    buffer_free(&reason);
    return is_applied;
}

bool config_set(config *config, const slice *pairs, size_t count, buffer *problem) {
    buffer *changes = &config->changes;
    bool is_set = plan(config, pairs, count, changes, problem) &&
                  apply_changes(config, pairs, count, BUFFER_ITEMS(changes, change), problem);
    for (size_t i = 0; i < BUFFER_COUNT(changes, change); i++) buffer_free(&BUFFER_ITEMS(changes, change)[i].old_value);
    buffer_free(changes);
    for (size_t i = 0; is_set && i < BUFFER_COUNT(&config->listeners, listener); i++) {
        const listener *each = &BUFFER_ITEMS(&config->listeners, listener)[i];
        if (each->follow) each->follow(each->context);
    }
    return is_set;
}

bool config_is_setting(const config *config, const option *table) {
    for (size_t i = 0; i < BUFFER_COUNT(&config->changes, change); i++)
        for (const option *row = table; row->name; row++)
            if (BUFFER_ITEMS(&config->changes, change)[i].setting->row == row) return true;
    return false;
}

/* `folded` holds the patterns in lower case, end to end. A name that is asked for outright is answered as it was typed.
 */
static bool is_asked_for(const char *spelling, const slice *patterns, size_t count, slice folded, slice *name) {
    for (const slice *pattern = patterns; pattern < patterns + count; pattern++) {
        if (glob_matches(slice_first(folded, pattern->length), slice_of(spelling))) {
            *name = slice_is(*pattern, spelling) ? *pattern : slice_of(spelling);
            return true;
        }
        folded = slice_after(folded, pattern->length);
    }
    return false;
}

static void print_for_client(const setting *setting, buffer *text) {
    char path[PATH_MAX];
    if (setting->row->kind == OPTION_SHARE) /* clients read it as a number */
        buffer_print(text, "%" PRId64, ((const memory_share *)setting->value)->bytes);
    else if (setting->row->flags & OPTION_IS_ENTERED && getcwd(path, sizeof path))
        buffer_append(text, slice_of(path));
    else
        value_format(setting->row, setting->value, text);
}

void config_get(const config *config, const slice *patterns, size_t count, config_visitor *visit, void *context) {
    buffer folded = {0}, value = {0};
    for (size_t i = 0; i < count; i++) buffer_append(&folded, patterns[i]);
    for (size_t i = 0; i < folded.length; i++) folded.data[i] = ascii_lower(folded.data[i]);

    list_each (each, &config->settings, setting, node) {
        if (each->treatment != HONOURED && !each->row->initial) continue;
        for (size_t i = 0; i < setting_spelling_count(each); i++) {
            slice name;
            if (!is_asked_for(setting_spelling(each, i), patterns, count, buffer_slice(&folded), &name)) continue;
            buffer_clear(&value);
            print_for_client(each, &value);
            visit(context, name, buffer_slice(&value));
        }
    }
    buffer_free(&folded);
    buffer_free(&value);
}
