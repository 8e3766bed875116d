/* Comparing strings, their digests, and the commands that delete a key if a comparison holds. */
#include "server/commands/comparisons.h"

#include <xxhash.h>

#include "common/number.h"
#include "common/vectors.h"
#include "server/commands/data.h"

enum { DIGEST_DIGITS = 2 * sizeof(XXH64_canonical_t) };

/* Clients compute digests too, so the hash and its spelling are part of the protocol. Ends the text with a NUL. */
static const char *format_digest(char text[static DIGEST_DIGITS + 1], slice string) {
    XXH64_canonical_t hash;
    XXH64_canonicalFromHash(&hash, vectors()->xxh3(string));
    format_hex(text, (slice){(const char *)hash.digest, sizeof hash.digest});
    text[DIGEST_DIGITS] = '\0';
    return text;
}

bool comparison_kind_named(slice word, comparison_kind *kind) {
    static const char *const names[] = {[IFEQ] = "ifeq", [IFNE] = "ifne", [IFDEQ] = "ifdeq", [IFDNE] = "ifdne"};
    for (*kind = IFEQ; !slice_is(word, names[*kind]); ++*kind)
        if (*kind == IFDNE) return false;
    return true;
}

bool comparison_is_among(const slice *args, size_t first, size_t count) {
    comparison_kind kind;
    for (size_t at = first; at < count; at++)
        if (comparison_kind_named(args[at], &kind)) return true;
    return false;
}

static bool is_by_digest(const comparison *comparison) {
    return comparison->kind == IFDEQ || comparison->kind == IFDNE;
}

static bool operand_matches(const comparison *comparison, slice string) {
    char text[DIGEST_DIGITS + 1];
    return is_by_digest(comparison) ? slice_is(comparison->operand, format_digest(text, string))
                                    : slice_equals(comparison->operand, string);
}

bool comparison_holds(const comparison *comparison, const key_ref *key) {
    bool wants_match = comparison->kind == IFEQ || comparison->kind == IFDEQ;
    return wants_match == (key->entry && operand_matches(comparison, key_ref_string(key)));
}

bool call_can_compare(call *call, const comparison *comparison, key_ref *key) {
    if (!key->plain && !call_has_type(call, key, TYPE_STRING)) return false;
    if (!is_by_digest(comparison) || comparison->operand.length == DIGEST_DIGITS) return true;
    reply_error(call->reply, "ERR must be exactly %d hexadecimal characters", DIGEST_DIGITS);
    return false;
}

static void digest(call *call) {
    key_ref key;
    char text[DIGEST_DIGITS + 1];
    if (!call_find(call, call->args[1], TYPE_STRING, &key)) return;
    if (key.entry)
        reply_text(call->reply, format_digest(text, key_ref_string(&key)));
    else
        reply_null(call->reply);
}

/* Without a comparison, a key of any type is deleted. */
static void delete_if(call *call, key_ref *key, const comparison *comparison) {
    if (key->entry && comparison && !call_can_compare(call, comparison, key)) return;
    bool deletes = key->entry && (!comparison || comparison_holds(comparison, key));
    if (deletes) store_delete(key, DELETED_BY_COMMAND);
    reply_integer(call->reply, deletes);
}

static void delifeq(call *call) {
    key_ref key = call_find_any(call, call->args[1]);
    delete_if(call, &key, &(comparison){IFEQ, call->args[2]});
}

static void delex(call *call) {
    if (call->count != 2 && call->count != 4) {
        call_arity_error(call);
        return;
    }
    bool has_condition = call->count == 4;
    key_ref key = has_condition ? call_read_any(call, call->args[1]) : call_find_any(call, call->args[1]);
    comparison_kind kind;
    if (!has_condition || !key.entry)
        delete_if(call, &key, NULL);
    else if (entry_type(key.entry) != TYPE_STRING)
        reply_error(call->reply, "ERR Key should be of string type if conditions are specified");
    else if (!comparison_kind_named(call->args[2], &kind))
        reply_error(call->reply, "ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
    else
        delete_if(call, &key, &(comparison){kind, call->args[3]});
}

static unsigned delex_key_flags(const slice *args, size_t count) {
    return comparison_is_among(args, 2, count) ? KEY_REMOVED_FROM : KEY_DELETED;
}

static const command rows[] = {
    {"digest", digest, .arity = 2, .keys = KEY_AT(1), .flags = READS, .categories = ACL_FAST,
     .summary = "Get the XXH3 hash of a string, for IFDEQ and IFDNE."},
    {"delex", delex, .arity = -2, .keys = KEY_AT(1), .key_use = {KEY_REMOVED_FROM, .narrow = delex_key_flags},
     .flags = WRITES, .categories = ACL_FAST, .summary = "Delete a key, optionally on a condition on its string."},
    {"delifeq", delifeq, .arity = 3, .keys = KEY_AT(1), .key_use = {KEY_DELETED}, .flags = WRITES | FAST,
     .summary = "Delete a key if it holds a given string."},
    {0},
};

const command_family comparison_commands = {GROUP_STRING, rows};
