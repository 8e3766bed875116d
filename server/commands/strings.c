/* Getting and setting whole strings. */
#include "common/number.h"
#include "server/commands/comparisons.h"
#include "server/commands/data.h"
#include "server/commands/shared/arguments.h"
#include "server/commands/shared/many_keys.h"
#include "server/commands/ttls.h"

/* The options of SET, MSETEX and GETEX. */
enum {
    IF_ABSENT = 1 << 0,
    IF_PRESENT = 1 << 1,
    RETURN_OLD = 1 << 2,
    KEEP_TTL = 1 << 3,
    DROP_TTL = 1 << 4,
    TTL_EX = 1 << 5,
    TTL_PX = 1 << 6,
    TTL_EXAT = 1 << 7,
    TTL_PXAT = 1 << 8,
    IF_COMPARED = 1 << 9, /* IFEQ and its kin */

    CONDITION = IF_ABSENT | IF_PRESENT,
    NEW_TTL = TTL_EX | TTL_PX | TTL_EXAT | TTL_PXAT,
    TTL_CHOICE = KEEP_TTL | DROP_TTL | NEW_TTL,
    MSETEX_OPTIONS = CONDITION | NEW_TTL | KEEP_TTL,
    SET_OPTIONS = MSETEX_OPTIONS | IF_COMPARED | RETURN_OLD,
};

static const struct option_word {
    const char *word;
    unsigned option;
    unsigned group; /* options that exclude one another; any of them may be repeated */
    time_form form;
} option_words[] = {
    {"ex", TTL_EX, TTL_CHOICE, IN_SECONDS},
    {"px", TTL_PX, TTL_CHOICE, IN_MILLISECONDS},
    {"nx", IF_ABSENT, CONDITION},
    {"xx", IF_PRESENT, CONDITION},
    {"get", RETURN_OLD},
    {"exat", TTL_EXAT, TTL_CHOICE, AT_UNIX_SECONDS},
    {"pxat", TTL_PXAT, TTL_CHOICE, AT_UNIX_MILLISECONDS},
    {"keepttl", KEEP_TTL, TTL_CHOICE},
    {"persist", DROP_TTL, TTL_CHOICE},
};

typedef struct string_options {
    unsigned given;
    time_form form; /* the TTL's unit; only with NEW_TTL, like the next field */
    slice time;
    comparison comparison; /* only with IF_COMPARED */
} string_options;

static const struct option_word *find_option_word(slice word) {
    for (size_t i = 0; i < COUNT_OF(option_words); i++)
        if (slice_is(word, option_words[i].word)) return &option_words[i];
    return NULL;
}

/* As in Redis, NX or XX may follow a comparison but not precede it, and only the same comparison may be repeated. */
static bool parse_comparison(const call *call, size_t at, string_options *options) {
    comparison_kind kind;
    if (at + 1 == call->count || !comparison_kind_named(call->args[at], &kind) || options->given & CONDITION ||
        (options->given & IF_COMPARED && kind != options->comparison.kind))
        return false;
    options->given |= IF_COMPARED;
    options->comparison = (comparison){kind, call->args[at + 1]};
    return true;
}

static bool parse_options(const call *call, size_t first, unsigned allowed, string_options *options) {
    for (size_t at = first; at < call->count; at++) {
        const struct option_word *word = find_option_word(call->args[at]);
        if (!word && allowed & IF_COMPARED && parse_comparison(call, at++, options)) continue;
        if (!word || !(word->option & allowed) || (options->given & word->group & ~word->option) ||
            ((word->option & NEW_TTL) && at + 1 == call->count))
            return false;
        options->given |= word->option;
        if (word->option & NEW_TTL) {
            options->form = word->form;
            options->time = call->args[++at];
        }
    }
    return true;
}

static bool read_options(call *call, size_t first, unsigned allowed, string_options *options) {
    if (parse_options(call, first, allowed, options)) return true;
    call_syntax_error(call);
    return false;
}

/* It is NEVER without a new TTL. */
static bool read_deadline(call *call, const string_options *options, int64_t *deadline_ms) {
    *deadline_ms = NEVER;
    return !(options->given & NEW_TTL) || call_positive_deadline(call, options->time, options->form, deadline_ms);
}

/* Whether NX or XX forbids writing the key, which is NULL if it is absent. */
static bool presence_forbids(const string_options *options, const entry *key) {
    return options->given & (key ? IF_ABSENT : IF_PRESENT);
}

static void reply_string_or_null(call *call, const key_ref *key) {
    if (key->entry)
        call_reply_string(call, key->entry, key_ref_string(key));
    else
        reply_null(call->reply);
}

static void get(call *call) {
    key_ref key;
    if (call_find(call, call->args[1], TYPE_STRING, &key)) reply_string_or_null(call, &key);
}

static void getdel(call *call) {
    key_ref key;
    if (!call_find_to_read(call, call->args[1], TYPE_STRING, &key)) return;
    reply_string_or_null(call, &key);
    if (key.entry) store_delete(&key, DELETED_BY_COMMAND);
}

static void getex(call *call) {
    string_options options = {0};
    key_ref key;
    if (!read_options(call, 2, NEW_TTL | DROP_TTL, &options)) return;
    if (!call_find_to_read(call, call->args[1], TYPE_STRING, &key)) return;

    int64_t deadline_ms = NEVER;
    if (key.entry && !read_deadline(call, &options, &deadline_ms)) return;
    if (deadline_ms != NEVER && !call_admits_deadline(call, &key, deadline_ms)) return;
    reply_string_or_null(call, &key);
    if (deadline_ms != NEVER)
        key_ref_expire_at(&key, deadline_ms);
    else if ((options.given & DROP_TTL) && key_ref_deadline_ms(&key) != NEVER)
        store_set_deadline(&key, NEVER);
}

static void mget(call *call) {
    size_t mark = reply_mark(call->reply);
    reply_array(call->reply, call->count - 1);
    for (size_t at = 1; at < call->count; at++) {
        call_prefetch_keys(call, 1, at, call->count, 1);
        key_ref key = call_find_any(call, call->args[at]);
        if (key.entry && entry_type(key.entry) != TYPE_STRING) key.entry = NULL;
        if (call_has_type(call, &key, TYPE_STRING)) reply_string_or_null(call, &key);
        if (key.plain) store_release_plain_copies(call->store, 0);
        if (!call_reply_fits(call, mark)) return;
    }
}

/* A deadline in the past is set like any other, and the key then expires. */
static void put_with(call *call, key_ref *key, slice value, const string_options *options, int64_t deadline_ms) {
    call_label(call, options->given & NEW_TTL ? EVENT_SET_EXPIRING : EVENT_SET);
    store_put_string(key, value, options->given & KEEP_TTL ? key_ref_deadline_ms(key) : deadline_ms);
}

static void set_with(call *call, slice value, const string_options *options) {
    int64_t deadline_ms;
    if (!read_deadline(call, options, &deadline_ms)) return;

    key_ref key;
    if (!(options->given & RETURN_OLD))
        key = call_find_any(call, call->args[1]);
    else if (!call_find_to_read(call, call->args[1], TYPE_STRING, &key))
        return;

    bool is_refused = presence_forbids(options, key.entry);
    if (options->given & IF_COMPARED && !is_refused) {
        if (key.entry && !call_can_compare(call, &options->comparison, &key)) return;
        is_refused = !comparison_holds(&options->comparison, &key);
    }
    if (options->given & RETURN_OLD)
        reply_string_or_null(call, &key);
    else if (is_refused)
        reply_null(call->reply);
    else
        reply_ok(call->reply);
    if (!is_refused) put_with(call, &key, value, options, deadline_ms);
}

static void set(call *call) {
    string_options options = {0};
    if (read_options(call, 3, SET_OPTIONS, &options)) set_with(call, call->args[2], &options);
}

static bool set_condition_fails(const call *call) {
    string_options options = {0};
    if (!parse_options(call, 3, SET_OPTIONS, &options)) return true;
    if (!(options.given & (CONDITION | IF_COMPARED))) return false;
    const entry *key = call_inspect(call, call->args[1]);
    if (presence_forbids(&options, key)) return true;
    if (!(options.given & IF_COMPARED)) return false;
    key_ref found = {call->store, .entry = (entry *)key};
    bool fails = (key && entry_type(key) != TYPE_STRING) ||
                 (key && entry_is_compressed(key) && store_decompress(&found)) ||
                 !comparison_holds(&options.comparison, &found);
    store_release_plain_copies(call->store, 0);
    return fails;
}

static void setex(call *call) { set_with(call, call->args[3], &(string_options){TTL_EX, IN_SECONDS, call->args[2]}); }

static void psetex(call *call) {
    set_with(call, call->args[3], &(string_options){TTL_PX, IN_MILLISECONDS, call->args[2]});
}

static void getset(call *call) { set_with(call, call->args[2], &(string_options){RETURN_OLD}); }

static void setnx(call *call) {
    key_ref key = call_find_any(call, call->args[1]);
    reply_integer(call->reply, !key.entry);
    if (!key.entry) store_put_string(&key, call->args[2], NEVER);
}

static bool has_pairs(call *call) {
    if (call->count % 2 == 1) return true;
    call_arity_error(call);
    return false;
}

/* The keys and values from `first` to before `end`. Returns false, having written none, if NX or XX forbids one. */
static bool put_pairs(call *call, size_t first, size_t end, const string_options *options, int64_t deadline_ms) {
    for (size_t at = first; options->given & CONDITION && at < end; at += 2) {
        call_prefetch_keys(call, first, at, end, 2);
        if (presence_forbids(options, call_find_any(call, call->args[at]).entry)) return false;
    }
    for (size_t at = first; at < end; at += 2) {
        call_prefetch_keys(call, first, at, end, 2);
        key_ref key = call_find_any(call, call->args[at]);
        put_with(call, &key, call->args[at + 1], options, deadline_ms);
    }
    return true;
}

static void mset(call *call) {
    if (!has_pairs(call)) return;
    put_pairs(call, 1, call->count, &(string_options){0}, NEVER);
    reply_ok(call->reply);
}

static void msetnx(call *call) {
    if (has_pairs(call))
        reply_integer(call->reply, put_pairs(call, 1, call->count, &(string_options){IF_ABSENT}, NEVER));
}

/* Finds where the pairs end, and reads the options behind them. Returns what is wrong, or NULL. */
static const char *parse_msetex(const call *call, size_t *end, string_options *options) {
    int64_t count;
    if (!parse_integer(call->args[1], &count) || count < 1 || count > INT32_MAX) return "invalid numkeys value";
    *end = 2 + 2 * (size_t)count;
    if (*end > call->count) return "wrong number of key-value pairs";
    return parse_options(call, *end, MSETEX_OPTIONS, options) ? NULL : "syntax error";
}

static void msetex(call *call) {
    size_t end;
    string_options options = {0};
    int64_t deadline_ms;
    const char *problem = parse_msetex(call, &end, &options);
    if (problem)
        reply_error(call->reply, "ERR %s", problem);
    else if (read_deadline(call, &options, &deadline_ms))
        reply_integer(call->reply, put_pairs(call, 2, end, &options, deadline_ms));
}

static bool msetex_condition_fails(const call *call) {
    size_t end;
    string_options options = {0};
    if (parse_msetex(call, &end, &options)) return true;
    for (size_t at = 2; options.given & CONDITION && at < end; at += 2)
        if (presence_forbids(&options, call_inspect(call, call->args[at]))) return true;
    return false;
}

/* Only with GET does SET reveal the old value. As in Redis, comparing it takes no right to read. */
static unsigned set_key_flags(const slice *args, size_t count) {
    for (size_t at = 3; at < count; at++)
        if (slice_is(args[at], "get")) return KEY_READ_AND_UPDATED;
    return comparison_is_among(args, 3, count) ? KEY_UPDATED : KEY_REPLACED;
}

static const command rows[] = {
    {"get", get, .arity = 2, .keys = KEY_AT(1), .flags = READS | FAST, .summary = "Get a string."},
    {"getdel", getdel, .arity = 2, .keys = KEY_AT(1), .key_use = {KEY_POPPED}, .flags = WRITES | FAST,
     .summary = "Get a string and delete it."},
    {"getex", getex, .arity = -2, .keys = KEY_AT(1), .flags = WRITES | FAST,
     .summary = "Get a string and set or remove its TTL."},
    {"mget", mget, .arity = -2, .keys = KEYS_FROM(1), .flags = READS, .categories = ACL_FAST,
     .summary = "Get several strings."},
    {"set", set, .arity = -3, .keys = KEY_AT(1), .key_use = {.narrow = set_key_flags}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_SET, .condition_fails = set_condition_fails, .not_categories = ACL_FAST,
     .summary = "Set a string, optionally with a TTL or on a condition."},
    {"setex", setex, .arity = 4, .keys = KEY_AT(1), .key_use = {KEY_REPLACED}, .flags = WRITES | GROWS | FAST,
     .not_categories = ACL_FAST, .summary = "Set a string with a TTL in seconds."},
    {"psetex", psetex, .arity = 4, .keys = KEY_AT(1), .key_use = {KEY_REPLACED}, .flags = WRITES | GROWS | FAST,
     .not_categories = ACL_FAST, .summary = "Set a string with a TTL in milliseconds."},
    {"getset", getset, .arity = 3, .keys = KEY_AT(1), .flags = WRITES | GROWS | FAST, .event = EVENT_SET,
     .summary = "Set a string and get the old one."},
    {"setnx", setnx, .arity = 3, .keys = KEY_AT(1), .key_use = {KEY_CREATED}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_SET, .summary = "Set a string unless the key exists."},
    {"mset", mset, .arity = -3, .keys = KEYS_IN_PAIRS_FROM(1), .key_use = {KEY_REPLACED}, .flags = WRITES | GROWS,
     .summary = "Set several strings."},
    {"msetnx", msetnx, .arity = -3, .keys = KEYS_IN_PAIRS_FROM(1), .key_use = {KEY_CREATED}, .flags = WRITES | GROWS,
     .summary = "Set several strings unless one of the keys exists."},
    {"msetex", msetex, .arity = -4, .keys = KEYS_IN_PAIRS_COUNTED_AT(1), .key_use = {KEY_REPLACED},
     .flags = WRITES | GROWS, .condition_fails = msetex_condition_fails,
     .summary = "Set several strings, optionally with a TTL or on a condition."},
    {0},
};

const command_family string_commands = {GROUP_STRING, rows};
