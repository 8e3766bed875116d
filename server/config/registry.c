/* Registers options, and finds them by any of their spellings. */
#include "server/config/registry.h"

#include <xxhash.h>

#include "common/invariant.h"
#include "server/config/suggestion.h"
#include "server/config/unsupported.h"
#include "server/config/value.h"

/* Words that older versions of Redis, or Valkey, have in place of ours. */
static const struct synonym {
    const char *ours, *theirs;
} synonyms[] = {
    {"replica-", "slave-"}, {"replicas-", "slaves-"}, {"replicaof", "slaveof"},
    {"master", "primary"},  {"listpack", "ziplist"},
};

static inline bool is_spelled(const setting *setting, slice name) {
    const spelling *spellings = BUFFER_ITEMS(&setting->spellings, spelling);
    for (size_t i = 0; i < setting_spelling_count(setting); i++)
        if (spellings[i].length == name.length && slice_is(name, spellings[i].text)) return true;
    return false;
}

static size_t chain_of(slice lower_name) { return XXH3_64bits(lower_name.data, lower_name.length) % SPELLING_CHAINS; }

const spelling *config_find_spelling(const config *config, slice name) {
    spelling wanted;
    if (name.length >= sizeof wanted.text) return NULL;
    name = slice_to_lower(wanted.text, name);
    const spelling *each = config->chains[chain_of(name)];
    while (each && !slice_equals(name, spelling_text(each))) each = each->next;
    return each;
}

setting *config_find(const config *config, slice name) {
    const spelling *found = config_find_spelling(config, name);
    return found ? found->setting : NULL;
}

bool config_is_secret(const config *config, slice name) {
    const setting *found = config_find(config, name);
    return found && found->row->flags & OPTION_SECRET;
}

void config_suggest(const config *config, slice word, buffer *problem) {
    suggestion suggestion = {word};
    suggestion_consider(&suggestion, "include");
    suggestion_consider(&suggestion, "user");
    suggestion_consider(&suggestion, "rename-command");
    list_each (each, &config->settings, setting, node) {
        for (size_t i = 0; i < setting_spelling_count(each); i++)
            suggestion_consider(&suggestion, setting_spelling(each, i));
    }
    suggestion_print(&suggestion, problem);
}

bool setting_is_supported(const setting *setting, buffer *problem) {
    if (setting->treatment != REFUSED) return true;
    const option *row = setting->row;
    buffer text = {0};
    value_format(row, setting->value, &text);
    bool is_harmless = row->initial && slice_equals(buffer_slice(&text), slice_of(row->initial));
    buffer_free(&text);
    if (is_harmless) return true;

    buffer_print(problem, "%s", row->help);
    if (row->initial) buffer_print(problem, "; only '%s %s' is accepted", row->name, value_shown(row->initial));
    return false;
}

static void add_spelling(setting *setting, slice name) {
    spelling added = {name.length, .setting = setting};
    INVARIANT(name.length < sizeof added.text);
    slice_copy(added.text, name);
    if (!is_spelled(setting, name)) *BUFFER_PUSH(&setting->spellings, spelling) = added;
}

static void add_spellings(setting *setting) {
    const char *name = setting->row->name;
    add_spelling(setting, slice_of(name));
    for (const char *alias = setting->row->aliases; alias && *alias; alias += strspn(alias, " ")) {
        size_t length = strcspn(alias, " ");
        add_spelling(setting, (slice){alias, length});
        alias += length;
    }
    for (const struct synonym *synonym = synonyms; synonym < synonyms + COUNT_OF(synonyms); synonym++) {
        const char *word = strstr(name, synonym->ours);
        if (!word) continue;
        buffer other = {0};
        buffer_print(&other, "%.*s%s%s", (int)(word - name), name, synonym->theirs, word + strlen(synonym->ours));
        add_spelling(setting, buffer_slice(&other));
        buffer_free(&other);
    }
}

static void add_setting(config *config, setting *setting) {
    list_append(&config->settings, &setting->node);
    for (size_t i = 0; i < setting_spelling_count(setting); i++) {
        spelling *each = &BUFFER_ITEMS(&setting->spellings, spelling)[i];
        spelling **chain = &config->chains[chain_of(spelling_text(each))];
        each->next = *chain;
        *chain = each;
    }
}

static void remove_setting(config *config, setting *setting) {
    list_remove(&setting->node);
    for (size_t i = 0; i < setting_spelling_count(setting); i++) {
        const spelling *each = &BUFFER_ITEMS(&setting->spellings, spelling)[i];
        spelling **link = &config->chains[chain_of(spelling_text(each))];
        while (*link != each) link = &(*link)->next;
        *link = each->next;
    }
    if (setting->row->kind == OPTION_TEXT) buffer_free(setting->value);
    if (setting->held_bytes) memory_free(NULL, setting->value, setting->held_bytes);
    buffer_free(&setting->spellings);
    buffer_free(&setting->origin);
    memory_free(NULL, setting, sizeof *setting);
}

/* A module's option replaces an ignored or refused directive of the same name. */
static void replace_unsupported(config *config, const setting *added_setting) {
    for (size_t i = 0; i < setting_spelling_count(added_setting); i++) {
        setting *older = config_find(config, slice_of(setting_spelling(added_setting, i)));
        if (!older) continue;
        INVARIANT(added_setting->treatment == HONOURED && older->treatment != HONOURED);
        remove_setting(config, older);
    }
}

/* Without a `value`, the setting holds its own. A buffer is the largest of the built-in kinds. */
static setting *setting_create(const option *row, void *value, treatment treatment) {
    setting *created = memory_allocate(NULL, sizeof *created);
    *created = (setting){.row = row, .treatment = treatment, .value = value};
    if (!value) {
        created->held_bytes = row->kind == OPTION_CUSTOM ? CUSTOM_VALUE_BYTES : sizeof(buffer);
        created->value = memory_allocate_zeroed(NULL, created->held_bytes);
    }
    add_spellings(created);
    value_restore(row, created->value, slice_of(row->initial ? row->initial : ""));
    return created;
}

static void add_table(config *config, const option *table, void *values, treatment treatment) {
    for (const option *row = table; row->name; row++) {
        setting *added = setting_create(row, values ? (char *)values + row->offset : NULL, treatment);
        replace_unsupported(config, added);
        add_setting(config, added);
    }
}

static config *create_empty(void) {
    config *config = memory_allocate_zeroed(NULL, sizeof *config);
    list_init(&config->settings);
    user_lines_init(&config->user_lines);
    user_lines_init(&config->renamings);
    buffer_text(&config->file_path);
    return config;
}

config *config_create(void) {
    config *config = create_empty();
    add_table(config, refused_directives, NULL, REFUSED);
    add_table(config, ignored_directives, NULL, IGNORED);
    return config;
}

config *config_create_blank(const config *model) {
    config *blank = create_empty();
    list_each (each, &model->settings, setting, node)
        add_setting(blank, setting_create(each->row, NULL, each->treatment));
    buffer_print(&blank->file_path, "%s", config_file_path(model));
    buffer_append(&blank->start_directory, buffer_slice(&model->start_directory));
    return blank;
}

void config_destroy(config *config) {
    list_each (each, &config->settings, setting, node) remove_setting(config, each);
    buffer_free(&config->listeners);
    user_lines_free(&config->user_lines);
    user_lines_free(&config->renamings);
    buffer_free(&config->file_path);
    buffer_free(&config->start_directory);
    memory_free(NULL, config, sizeof *config);
}

void config_register(config *config, const option *table, void *values) { add_table(config, table, values, HONOURED); }

const char *config_file_path(const config *config) { return config->file_path.data; }
