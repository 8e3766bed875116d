/* Builds a selector from ACL rules, and prints it as rules. */
#include <ctype.h>
#include <stdlib.h>

#include "common/number.h"
#include "common/word_list.h"
#include "server/acl/selector.h"
#include "server/dispatch/categories.h"
#include "server/dispatch/unsupported.h"

static const char syntax_error[] = "Syntax error", unknown_name[] = "Unknown command or category name in ACL";

/* Categories that only servers after Redis 7.4 have. */
static const char later_categories[] = "array bloom cms cuckoo json search tdigest timeseries topk";

static grant *grants_in(const buffer *list) { return BUFFER_ITEMS(list, grant); }

static void clear(buffer *list) {
    for (size_t i = 0; i < BUFFER_COUNT(list, grant); i++) buffer_free(&grants_in(list)[i].text);
    buffer_free(list);
}

static grant *add(buffer *list, grant model, slice text) {
    grant *added = BUFFER_PUSH(list, grant);
    *added = model;
    added->text = (buffer){0};
    buffer_append(&added->text, text);
    buffer_shrink(&added->text);
    return added;
}

static buffer copy_of(const buffer *list) {
    buffer copy = {0};
    for (size_t i = 0; i < BUFFER_COUNT(list, grant); i++)
        add(&copy, grants_in(list)[i], buffer_slice(&grants_in(list)[i].text));
    return copy;
}

selector selector_copy(const selector *original) {
    selector copy = *original;
    copy.keys = copy_of(&original->keys);
    copy.channels = copy_of(&original->channels);
    copy.commands = copy_of(&original->commands);
    copy.databases = (buffer){0};
    buffer_append(&copy.databases, buffer_slice(&original->databases));
    return copy;
}

void selector_free(selector *selector) {
    clear(&selector->keys);
    clear(&selector->channels);
    clear(&selector->commands);
    buffer_free(&selector->databases);
}

size_t selector_grant_count(const selector *selector) {
    return (selector->keys.length + selector->channels.length + selector->commands.length) / sizeof(grant) +
           selector->limits_databases;
}

bool is_one_rule_word(slice text) {
    for (size_t i = 0; i < text.length; i++)
        if (!text.data[i] || isspace((unsigned char)text.data[i])) return false;
    return true;
}

static const char *start_over(buffer *list, bool *has_all, bool with_all) {
    clear(list);
    *has_all = with_all;
    return NULL;
}

static const char *add_pattern(buffer *list, slice pattern, unsigned rights) {
    if (pattern.length > GRANT_LIMIT_BYTES) return "A pattern may have at most 4 KB";
    for (size_t i = 0; i < BUFFER_COUNT(list, grant); i++) {
        if (!slice_equals(buffer_slice(&grants_in(list)[i].text), pattern)) continue;
        grants_in(list)[i].rights |= rights;
        return NULL;
    }
    add(list, (grant){.rights = rights}, pattern);
    return NULL;
}

/* "~pattern", "%R~pattern", "%W~pattern" or "%RW~pattern". */
static const char *add_key_pattern(selector *selector, slice rule) {
    if (selector->has_all_keys)
        return "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not have any "
               "effect. Try 'resetkeys' to start with an empty list of patterns";
    const char *tilde = memchr(rule.data, '~', rule.length);
    if (!tilde) return syntax_error;
    slice sign = {rule.data, (size_t)(tilde - rule.data)};
    if (sign.length && !word_list_has("%r %w %rw %wr", sign)) return syntax_error;
    unsigned rights = slice_is(sign, "%r") ? MAY_READ : slice_is(sign, "%w") ? MAY_WRITE : MAY_READ | MAY_WRITE;
    slice pattern = slice_after(rule, sign.length + 1);
    return add_pattern(&selector->keys, pattern, rights);
}

static const char *add_channel_pattern(selector *selector, slice pattern) {
    if (!selector->has_all_channels) return add_pattern(&selector->channels, pattern, 0);
    return "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not have any "
           "effect. Try 'resetchannels' to start with an empty list of channels";
}

static const char *reset_databases(selector *selector, bool limits) {
    buffer_free(&selector->databases);
    selector->limits_databases = limits;
    return NULL;
}

/* Numbers with commas between them. They replace those that the selector had. */
static const char *set_databases(selector *selector, slice numbers) {
    if (numbers.length > GRANT_LIMIT_BYTES) return "A list of databases may have at most 4 KB";
    buffer *list = &selector->databases;
    reset_databases(selector, true);
    for (const char *comma = numbers.data; comma;) {
        comma = memchr(numbers.data, ',', numbers.length);
        slice number = comma ? slice_first(numbers, (size_t)(comma - numbers.data)) : numbers;
        numbers = slice_after(numbers, number.length + (comma != NULL));
        int64_t *database = BUFFER_PUSH(list, int64_t);
        if (!parse_integer(number, database)) return syntax_error;
        if (*database < 0 || *database > INT32_MAX) return "The provided database ID is out of range";
    }
    qsort(list->data, BUFFER_COUNT(list, int64_t), sizeof(int64_t), compare_databases);
    return NULL;
}

/* Finds the command that a rule such as "get", "config|get" or "select|1" names. Commands that Lapse lacks are accepted
 * and have no effect, and so are those of modules, which have a dot in their names. */
static const char *resolve_command(dispatcher *dispatcher, slice name, grant *rule) {
    const char *bar = memchr(name.data, '|', name.length);
    slice words[2] = {bar ? (slice){name.data, (size_t)(bar - name.data)} : name};
    if (bar) words[1] = slice_after(name, words[0].length + 1);
    size_t count = bar ? 2 : 1;
    /* Lapse's replicas send REPLICATE where Redis's send PSYNC, so a rule for PSYNC applies to it. */
    if (slice_is(name, "psync")) words[0] = SLICE("replicate");

    const known_command *known = dispatcher_find_original(dispatcher, words, count);
    if (known && (!bar || known->parent)) {
        rule->command = known;
        return NULL;
    }
    if (bar && memchr(words[1].data, '|', words[1].length))
        return known && known->subcommands ? "Allowing first-arg of a subcommand is not supported" : unknown_name;
    bool is_later = is_newer_redis_command(name) || is_newer_redis_command(words[0]);
    if (is_later || unsupported_error(words, count) || memchr(words[0].data, '.', words[0].length)) return NULL;
    if (!known || known->subcommands || !rule->allows) return unknown_name;
    rule->command = known;
    rule->argument_at = words[0].length + 1;
    return words[1].length ? NULL : syntax_error;
}

/* Removes the earlier rules for this name and its subcommands, which a new rule overrides. */
static void drop_overridden(buffer *rules, slice name) {
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(rules, grant); i++) {
        grant *each = &grants_in(rules)[i];
        slice text = buffer_slice(&each->text);
        if (slice_equals(slice_first(text, name.length), name) &&
            (text.length == name.length || text.data[name.length] == '|'))
            buffer_free(&each->text);
        else
            grants_in(rules)[kept++] = *each;
    }
    rules->length = kept * sizeof(grant);
}

static const char *add_command_rule(selector *selector, dispatcher *dispatcher, bool allows, slice typed) {
    if (!typed.length || typed.length > GRANT_LIMIT_BYTES) return unknown_name;
    char folded[GRANT_LIMIT_BYTES];
    for (size_t i = 0; i < typed.length; i++) folded[i] = ascii_lower(typed.data[i]);
    slice name = {folded, typed.length};
    grant rule = {.allows = allows};
    if (folded[0] == '@') {
        rule.category = category_named(slice_after(name, 1));
        if (!rule.category && !word_list_has(later_categories, slice_after(name, 1))) return unknown_name;
    } else {
        const char *problem = resolve_command(dispatcher, name, &rule);
        if (problem) return problem;
    }
    drop_overridden(&selector->commands, name);
    add(&selector->commands, rule, name);
    return NULL;
}

const char *selector_apply(selector *selector, dispatcher *dispatcher, slice rule) {
    if (!rule.length || !is_one_rule_word(rule)) return syntax_error;
    if (word_list_has("allkeys ~* resetkeys", rule))
        return start_over(&selector->keys, &selector->has_all_keys, !slice_is(rule, "resetkeys"));
    if (word_list_has("allchannels &* resetchannels", rule))
        return start_over(&selector->channels, &selector->has_all_channels, !slice_is(rule, "resetchannels"));
    if (word_list_has("allcommands +@all nocommands -@all", rule))
        return start_over(&selector->commands, &selector->has_all_commands, word_list_has("allcommands +@all", rule));
    if (word_list_has("alldbs resetdbs", rule)) return reset_databases(selector, slice_is(rule, "resetdbs"));
    if (slice_is(slice_first(rule, strlen("db=")), "db="))
        return set_databases(selector, slice_after(rule, strlen("db=")));
    switch (rule.data[0]) {
    case '~':
    case '%': return add_key_pattern(selector, rule);
    case '&': return add_channel_pattern(selector, slice_after(rule, 1));
    case '+':
    case '-': return add_command_rule(selector, dispatcher, rule.data[0] == '+', slice_after(rule, 1));
    default: return syntax_error;
    }
}

static void print_grant(buffer *text, const char *sign, const grant *grant) {
    buffer_print(text, " %s", sign);
    buffer_append(text, buffer_slice(&grant->text));
}

/* "~*" would be read back as `allkeys`, after which a further pattern is an error. */
void selector_print_keys(const selector *selector, buffer *text) {
    static const char *const signs[] = {[MAY_READ] = "%R~", [MAY_WRITE] = "%W~", [MAY_READ | MAY_WRITE] = "~"};
    if (selector->has_all_keys) buffer_print(text, " ~*");
    for (size_t i = 0; i < BUFFER_COUNT(&selector->keys, grant); i++) {
        const grant *each = &grants_in(&selector->keys)[i];
        bool is_all = each->rights == (MAY_READ | MAY_WRITE) && slice_equals(buffer_slice(&each->text), SLICE("*"));
        print_grant(text, is_all ? "%RW~" : signs[each->rights], each);
    }
}

void selector_print_channels(const selector *selector, buffer *text) {
    if (selector->has_all_channels) buffer_print(text, " &*");
    for (size_t i = 0; i < BUFFER_COUNT(&selector->channels, grant); i++)
        print_grant(text, "&", &grants_in(&selector->channels)[i]);
}

void selector_print_databases(const selector *selector, buffer *text) {
    const int64_t *databases = BUFFER_ITEMS(&selector->databases, int64_t);
    for (size_t i = 0; i < BUFFER_COUNT(&selector->databases, int64_t); i++)
        if (!i || databases[i] != databases[i - 1]) buffer_print(text, "%s%" PRId64, i ? "," : " db=", databases[i]);
}

void selector_print_commands(const selector *selector, buffer *text) {
    buffer_print(text, selector->has_all_commands ? " +@all" : " -@all");
    for (size_t i = 0; i < BUFFER_COUNT(&selector->commands, grant); i++) {
        const grant *each = &grants_in(&selector->commands)[i];
        print_grant(text, each->allows ? "+" : "-", each);
    }
}

void selector_print(const selector *selector, buffer *text) {
    selector_print_keys(selector, text);
    if (!selector->has_all_channels) buffer_print(text, " resetchannels");
    selector_print_channels(selector, text);
    if (selector->limits_databases && !selector->databases.length) buffer_print(text, " resetdbs");
    selector_print_databases(selector, text);
    selector_print_commands(selector, text);
}
