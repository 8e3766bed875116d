/* SHA256() looks the algorithm up on each call, which takes several times as long as hashing a password. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "server/acl/user.h"

#include <openssl/crypto.h>
#include <xxhash.h>

#include "common/number.h"
#include "common/word_list.h"
#include "server/dispatch/dispatcher.h"

const char *user_name_problem(slice name) {
    if (!is_one_rule_word(name)) return "Usernames can't contain spaces or null characters";
    return name.length && name.length <= USER_NAME_LIMIT_BYTES ? NULL : "A username must have from 1 byte to 4 KB";
}

static selector *add_selector(user *user, rule_context context) {
    selector *added = BUFFER_PUSH(&user->selectors, selector);
    *added = (selector){.has_all_channels = context.grants_all_channels};
    return added;
}

static void keep_selectors(user *user, size_t count) {
    for (size_t i = count; i < user_selector_count(user); i++) selector_free(user_selector(user, i));
    user->selectors.length = count * sizeof(selector);
}

user user_make(slice name, rule_context context) {
    user made = {0};
    buffer_append(&made.name, name);
    add_selector(&made, context);
    return made;
}

user user_copy(const user *original) {
    user copy = *original;
    copy.line = copy.name = copy.passwords = copy.selectors = (buffer){0};
    buffer_append(&copy.name, buffer_slice(&original->name));
    buffer_append(&copy.passwords, buffer_slice(&original->passwords));
    for (size_t i = 0; i < user_selector_count(original); i++)
        *BUFFER_PUSH(&copy.selectors, selector) = selector_copy(user_selector(original, i));
    return copy;
}

void user_free(user *user) {
    keep_selectors(user, 0);
    buffer_free(&user->name);
    buffer_free(&user->line);
    buffer_free(&user->passwords);
    buffer_free(&user->selectors);
}

static password_digest digest_of(slice password) {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
    SHA256_CTX state;
    SHA256_Init(&state);
    SHA256_Update(&state, password.data, password.length);
    SHA256_Final(bytes, &state);
    OPENSSL_cleanse(&state, sizeof state);
    password_digest digest;
    format_hex(digest.hex, (slice){(const char *)bytes, sizeof bytes});
    return digest;
}

static password_digest *find_digest(const user *user, const password_digest *wanted) {
    password_digest *found = NULL, *digests = BUFFER_ITEMS(&user->passwords, password_digest);
    for (size_t i = 0; i < BUFFER_COUNT(&user->passwords, password_digest); i++)
        if (CRYPTO_memcmp(&digests[i], wanted, sizeof *wanted) == 0) found = &digests[i];
    return found;
}

bool user_has_password(const user *user, slice password) {
    password_digest digest = digest_of(password);
    return find_digest(user, &digest) || user->takes_any_password;
}

void user_set_password(user *user, slice password) {
    buffer_free(&user->line);
    user->passwords.length = 0;
    user->takes_any_password = !password.length;
    if (password.length) *BUFFER_PUSH(&user->passwords, password_digest) = digest_of(password);
}

static bool parse_digest(slice text, password_digest *digest) {
    if (text.length != sizeof digest->hex) return false;
    for (size_t i = 0; i < text.length; i++)
        if (!text.data[i] || !strchr("0123456789abcdef", text.data[i])) return false;
    slice_copy(digest->hex, text);
    return true;
}

/* ">password" and "#digest" add one, and "<password" and "!digest" remove one. */
static const char *change_password(user *user, char sign, slice text) {
    password_digest digest;
    if (sign == '>' || sign == '<')
        digest = digest_of(text);
    else if (!parse_digest(text, &digest))
        return "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters";
    password_digest *found = find_digest(user, &digest);
    if (sign == '>' || sign == '#') {
        if (!found) *BUFFER_PUSH(&user->passwords, password_digest) = digest;
        user->takes_any_password = false;
        return NULL;
    }
    if (!found) return "The password you are trying to remove from the user does not exist";
    user->passwords.length -= sizeof digest;
    memmove(found, found + 1, (size_t)(user->passwords.data + user->passwords.length - found->hex));
    return NULL;
}

static bool ends_selector(slice word) { return word.length && word.data[word.length - 1] == ')'; }

/* Adds a selector. None of its rules may end in ")", which would end the selector when it is read back from a file. */
static const char *apply_selector(user *user, rule_context context, slice rules) {
    selector *added = add_selector(user, context);
    for (size_t count = 0; rules.length; count++) {
        const char *space = memchr(rules.data, ' ', rules.length);
        slice rule = space ? (slice){rules.data, (size_t)(space - rules.data)} : rules;
        rules = slice_after(rules, rule.length + (space != NULL));
        if (count > USER_GRANT_LIMIT + 2) return "A selector may have at most 8192 rules";
        if (ends_selector(rule)) return "Syntax error";
        const char *problem = rule.length ? selector_apply(added, context.dispatcher, rule) : NULL;
        if (problem) return problem;
    }
    return NULL;
}

static bool is_about_password(slice rule) { return rule.length && rule.data[0] && strchr("><#!", rule.data[0]); }

static const char *apply_rule(user *user, rule_context context, slice rule) {
    if (!rule.length) return NULL;
    if (is_about_password(rule)) return change_password(user, rule.data[0], slice_after(rule, 1));
    if (rule.data[0] == '(') return apply_selector(user, context, (slice){rule.data + 1, rule.length - 2});
    if (word_list_has("on off", rule)) {
        user->is_enabled = slice_is(rule, "on");
    } else if (word_list_has("nopass resetpass", rule)) {
        user->passwords.length = 0;
        user->takes_any_password = slice_is(rule, "nopass");
    } else if (word_list_has("sanitize-payload skip-sanitize-payload", rule)) {
        user->skips_sanitizing = !slice_is(rule, "sanitize-payload");
    } else if (slice_is(rule, "clearselectors")) {
        keep_selectors(user, 1);
    } else if (slice_is(rule, "reset")) {
        struct user blank = user_make(buffer_slice(&user->name), context);
        user_free(user);
        *user = blank;
    } else {
        return selector_apply(user_selector(user, 0), context.dispatcher, rule);
    }
    return NULL;
}

static size_t grant_count(const user *user) {
    size_t count = BUFFER_COUNT(&user->passwords, password_digest) + user_selector_count(user) - 1;
    for (size_t i = 0; i < user_selector_count(user); i++) count += selector_grant_count(user_selector(user, i));
    return count;
}

/* Says which rule is wrong. Only a rule that starts with one of "+-~%&" is quoted: any other word may be a password
 * that lacks its ">", and a selector may contain one. */
static void describe_bad_rule(slice rule, size_t index, const char *reason, buffer *problem) {
    if (rule.length && is_one_rule_word(rule) && strchr("+-~%&", rule.data[0]))
        buffer_print(problem, "modifier '%.*s': %s", SLICE_QUOTE(rule), reason);
    else
        buffer_print(problem, "modifier number %zu: %s", index + 1, reason);
}

/* Takes the rule at `*next`. If it opens a selector, it takes all up to the ")", and returns false if there is none. */
static bool take_rule(const slice *rules, size_t count, size_t *next, buffer *rule) {
    rule->length = 0;
    buffer_append(rule, rules[(*next)++]);
    while (rule->length && rule->data[0] == '(' && !ends_selector(buffer_slice(rule))) {
        if (*next == count) return false;
        buffer_append_byte(rule, ' ');
        buffer_append(rule, rules[(*next)++]);
    }
    return true;
}

static void print_selectors(const user *user, buffer *text) {
    selector_print(user_selector(user, 0), text);
    for (size_t i = 1; i < user_selector_count(user); i++) {
        buffer_append_byte(text, ' ');
        size_t start = text->length;
        selector_print(user_selector(user, i), text);
        text->data[start] = '(';
        buffer_append_byte(text, ')');
    }
}

static uint64_t digest_rights(const user *user) {
    if (user_is_unrestricted(user)) return 0;
    buffer text = {0};
    print_selectors(user, &text);
    uint64_t digest = XXH3_64bits(text.data, text.length);
    buffer_free(&text);
    return MAX(digest, 1);
}

bool user_apply(user *user, rule_context context, const slice *rules, size_t count, buffer *problem) {
    struct user changed = user_copy(user);
    buffer rule = {0};
    const char *reason = NULL;
    for (size_t next = 0; next < count && !reason;) {
        size_t index = next;
        reason = !take_rule(rules, count, &next, &rule) ? "Unmatched parenthesis in acl selector"
                 : next > USER_RULE_LIMIT               ? "At most 32768 rules can be given at once"
                                                        : apply_rule(&changed, context, buffer_slice(&rule));
        if (!reason && grant_count(&changed) > USER_GRANT_LIMIT)
            reason = "A user may have at most 8192 passwords, patterns, command rules and selectors";
        if (reason) describe_bad_rule(rules[index], index, reason, problem);
    }
    buffer_free(&rule);
    user_free(reason ? &changed : user);
    if (reason) return false;
    *user = changed;
    user->rights_digest = digest_rights(user);
    return true;
}

void user_print(const user *user, buffer *text) {
    buffer_append(text, buffer_slice(&user->name));
    buffer_print(text, " %s%s %ssanitize-payload", user->is_enabled ? "on" : "off",
                 user->takes_any_password ? " nopass" : "", user->skips_sanitizing ? "skip-" : "");
    for (size_t i = 0; i < BUFFER_COUNT(&user->passwords, password_digest); i++)
        buffer_print(text, " #%.*s", (int)sizeof(password_digest),
                     BUFFER_ITEMS(&user->passwords, password_digest)[i].hex);
    print_selectors(user, text);
}

slice user_line_of(user *user) {
    if (!user->line.length) {
        buffer_append(&user->line, SLICE("user "));
        user_print(user, &user->line);
    }
    return buffer_slice(&user->line);
}

bool user_is_unrestricted(const user *user) { return selector_is_unrestricted(user_selector(user, 0)); }

bool user_allows_key(const user *user, slice key, unsigned rights) {
    for (size_t i = 0; i < user_selector_count(user); i++)
        if (selector_allows_key(user_selector(user, i), key, rights)) return true;
    return false;
}

bool user_allows_channel(const user *user, slice channel, bool is_pattern) {
    for (size_t i = 0; i < user_selector_count(user); i++)
        if (selector_allows_channel(user_selector(user, i), channel, is_pattern)) return true;
    return false;
}

denial user_check(const user *user, const acl_request *request) {
    denial furthest = {DENIED_DATABASE};
    for (size_t i = 0; i < user_selector_count(user); i++) {
        denial each = selector_check(user_selector(user, i), request);
        if (!each.reason) return each;
        if (each.reason > furthest.reason || (each.reason == furthest.reason && each.at > furthest.at)) furthest = each;
    }
    return furthest;
}
