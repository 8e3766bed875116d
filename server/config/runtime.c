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

static void print_for_client(const setting *setting, buffer *text) {
    char path[PATH_MAX];
    if (setting->row->kind == OPTION_SHARE) /* clients read it as a number */
        buffer_print(text, "%" PRId64, ((const memory_share *)setting->value)->bytes);
    else if (setting->row->flags & OPTION_IS_ENTERED && getcwd(path, sizeof path))
        buffer_append(text, slice_of(path));
    else
        value_format(setting->row, setting->value, text);
}

typedef struct listing {
    config_visitor *visit;
    void *context;
    buffer value;
} listing;

static void show(listing *listing, const setting *setting, slice name) {
    if (setting->treatment != HONOURED && !setting->row->initial) return;
    listing->value.length = 0;
    print_for_client(setting, &listing->value);
    listing->visit(listing->context, name, buffer_slice(&listing->value));
}

static void show_named(listing *listing, const config *config, const slice *names, size_t count) {
    buffer shown = {0};
    for (const slice *name = names; name < names + count; name++) {
        const spelling *found = config_find_spelling(config, *name);
        for (size_t i = 0; found && i < BUFFER_COUNT(&shown, const spelling *); i++)
            if (BUFFER_ITEMS(&shown, const spelling *)[i] == found) found = NULL;
        if (!found) continue;
        if (name + 1 < names + count) *BUFFER_PUSH(&shown, const spelling *) = found;
        show(listing, found->setting, *name);
    }
    buffer_free(&shown);
}

/* `folded` holds the patterns in lower case, end to end. A name that is asked for outright is answered as it was typed.
 */
static void show_if_matching(listing *listing, const spelling *spelling, const slice *patterns, size_t count,
                             slice folded) {
    slice name = spelling_text(spelling);
    for (const slice *pattern = patterns; pattern < patterns + count; pattern++) {
        slice lower = slice_first(folded, pattern->length);
        if (glob_matches(lower, name)) {
            show(listing, spelling->setting, slice_equals(lower, name) ? *pattern : name);
            return;
        }
        folded = slice_after(folded, pattern->length);
    }
}

static void show_matching(listing *listing, const config *config, const slice *patterns, size_t count) {
    buffer folded = {0};
    for (size_t i = 0; i < count; i++) slice_to_lower(buffer_extend(&folded, patterns[i].length), patterns[i]);
    list_each (each, &config->settings, setting, node)
        for (size_t i = 0; i < setting_spelling_count(each); i++)
            show_if_matching(listing, &BUFFER_ITEMS(&each->spellings, spelling)[i], patterns, count,
                             buffer_slice(&folded));
    buffer_free(&folded);
}

void config_get(const config *config, const slice *patterns, size_t count, config_visitor *visit, void *context) {
    listing listing = {visit, context};
    size_t plain = 0;
    while (plain < count && glob_prefix(patterns[plain]).length == patterns[plain].length) plain++;
    (plain == count ? show_named : show_matching)(&listing, config, patterns, count);
    buffer_free(&listing.value);
}
