/* TTLs on the fields of a hash: HEXPIRE, HTTL and their relatives, and HGETEX, HSETEX and HGETDEL. */
#include "server/commands/data.h"
#include "server/commands/shared/arguments.h"
#include "server/commands/shared/fields.h"
#include "server/commands/shared/ttl_conditions.h"
#include "server/dispatch/command_memory.h"

/* The reply for each field. */
enum { NO_SUCH_FIELD = -2, NO_DEADLINE = -1, CONDITION_FAILED = 0, CHANGED = 1, REMOVED = 2 };

#define NOT_POSITIVE_ERROR "Number of fields must be a positive integer"

typedef struct field_list {
    const slice *words; /* names, or for HSETEX names and values in turn */
    size_t count;       /* of the fields */
} field_list;

/* Reads `FIELDS count field...`, which must end the command. */
static bool read_last_fields(call *call, size_t at, const char *count_error, field_list *fields) {
    if (!slice_is(call->args[at], "fields"))
        return call_refuse(call, "Mandatory argument FIELDS is missing or not at the right position");
    if (!call_at_least(call, call->args[at + 1], 1, count_error, &fields->count)) return false;
    fields->words = &call->args[at + 2];
    return fields->count == call->count - at - 2 ||
           call_refuse(call, "The `numfields` parameter must match the number of arguments");
}

static bool read_field_deadline(call *call, slice text, time_form form, int64_t *deadline_ms) {
    int64_t number;
    if (parse_integer(text, &number) && number < 0) return call_refuse(call, "invalid expire time, must be >= 0");
    if (!call_deadline(call, text, form, deadline_ms)) return false;
    if (*deadline_ms > FIELD_DEADLINE_LIMIT_MS)
        reply_error(call->reply, "ERR invalid expire time in '%s' command", call_name(call));
    return *deadline_ms <= FIELD_DEADLINE_LIMIT_MS;
}

/* The event of a command that gives fields this deadline. */
static event event_for(const call *call, int64_t deadline_ms) {
    return deadline_ms == NEVER                           ? EVENT_HPERSIST
           : deadline_ms <= store_dead_by_ms(call->store) ? EVENT_HDEL
                                                          : EVENT_HEXPIRE;
}

/* Gives a live field a deadline or none, or removes it if the deadline has passed. Returns the reply for it. */
static int change_deadline(key_ref *key, slice name, int64_t old_ms, int64_t new_ms) {
    if (new_ms <= store_dead_by_ms(key->store)) {
        store_remove_member(key, name);
        return REMOVED;
    }
    if (old_ms == NEVER && new_ms == NEVER) return NO_DEADLINE;
    store_set_field_deadline(key, name, old_ms, new_ms);
    return CHANGED;
}

static void change_deadlines(call *call, key_ref *key, field_list fields, ttl_conditions asked, int64_t deadline_ms) {
    call_label(call, event_for(call, deadline_ms));
    reply_array(call->reply, fields.count);
    for (const slice *name = fields.words; name < fields.words + fields.count; name++) {
        member field;
        if (!find_field(key, *name, &field))
            reply_integer(call->reply, NO_SUCH_FIELD);
        else if (!ttl_conditions_hold(asked, field.deadline_ms, deadline_ms))
            reply_integer(call->reply, CONDITION_FAILED);
        else
            reply_integer(call->reply, change_deadline(key, *name, field.deadline_ms, deadline_ms));
    }
}

/* Redis takes one condition, and Valkey several that agree. */
static void set_deadlines(call *call, time_form form) {
    key_ref key;
    int64_t deadline_ms;
    if (!find_hash(call, &key) || !read_field_deadline(call, call->args[2], form, &deadline_ms)) return;
    ttl_conditions asked = {0};
    size_t at = 3;
    while (at + 2 < call->count && ttl_conditions_add(&asked, call->args[at])) at++;
    if (ttl_conditions_conflict(asked)) at = 3;
    field_list fields;
    if (read_last_fields(call, at, "Parameter `numFields` should be greater than 0", &fields))
        change_deadlines(call, &key, fields, asked, deadline_ms);
}

static void hexpire(call *call) { set_deadlines(call, IN_SECONDS); }
static void hpexpire(call *call) { set_deadlines(call, IN_MILLISECONDS); }
static void hexpireat(call *call) { set_deadlines(call, AT_UNIX_SECONDS); }
static void hpexpireat(call *call) { set_deadlines(call, AT_UNIX_MILLISECONDS); }

/* For `key FIELDS count field...`. */
static bool find_hash_and_fields(call *call, key_ref *key, field_list *fields) {
    return find_hash(call, key) && read_last_fields(call, 2, NOT_POSITIVE_ERROR, fields);
}

static void hpersist(call *call) {
    key_ref key;
    field_list fields;
    if (find_hash_and_fields(call, &key, &fields)) change_deadlines(call, &key, fields, (ttl_conditions){0}, NEVER);
}

/* Seconds are rounded up, unlike those of TTL. */
static void get_deadlines(call *call, time_form form) {
    key_ref key;
    field_list fields;
    if (!find_hash_and_fields(call, &key, &fields)) return;
    int64_t unit_ms = time_form_unit_ms(form);
    reply_array(call->reply, fields.count);
    for (size_t i = 0; i < fields.count; i++) {
        member field;
        if (!find_field(&key, fields.words[i], &field))
            reply_integer(call->reply, NO_SUCH_FIELD);
        else if (field.deadline_ms == NEVER)
            reply_integer(call->reply, NO_DEADLINE);
        else
            reply_integer(call->reply,
                          (time_form_ms(form, call->store->now, field.deadline_ms) + unit_ms - 1) / unit_ms);
    }
}

static void httl(call *call) { get_deadlines(call, IN_SECONDS); }
static void hpttl(call *call) { get_deadlines(call, IN_MILLISECONDS); }
static void hexpiretime(call *call) { get_deadlines(call, AT_UNIX_SECONDS); }
static void hpexpiretime(call *call) { get_deadlines(call, AT_UNIX_MILLISECONDS); }

/* Replies with the fields' values, and with `changes` then gives each the deadline. */
static void get_fields(call *call, key_ref *key, field_list fields, bool changes, int64_t deadline_ms) {
    size_t mark = reply_mark(call->reply);
    reply_array(call->reply, fields.count);
    call_label(call, event_for(call, deadline_ms));
    for (const slice *name = fields.words; name < fields.words + fields.count && call_reply_fits(call, mark); name++) {
        member field;
        if (reply_field(call, key, *name, &field) && changes)
            change_deadline(key, *name, field.deadline_ms, deadline_ms);
    }
}

static void hgetdel(call *call) {
    key_ref key;
    field_list fields;
    if (find_hash_and_fields(call, &key, &fields)) get_fields(call, &key, fields, true, ALREADY_PAST);
}

typedef enum presence { EITHER, IF_ABSENT, IF_PRESENT } presence;

/* Of HGETEX and HSETEX, which take them in any order. */
typedef struct options {
    bool is_set; /* the command is HSETEX */
    field_list fields;
    bool has_ttl_option; /* EX, PX, EXAT, PXAT, PERSIST or KEEPTTL */
    int64_t deadline_ms; /* NEVER with the last two */
    presence of_fields, of_key;
} options;

/* Each of these three reads the option at `*at`, and leaves that at the option's last word. */

static bool read_fields(call *call, size_t *at, options *options) {
    field_list *fields = &options->fields;
    size_t width = options->is_set ? 2 : 1;
    if (fields->words) return call_refuse(call, "FIELDS keyword specified multiple times");
    if (*at + 2 >= call->count) {
        call_arity_error(call);
        return false;
    }
    if (!call_at_least(call, call->args[++*at], 1, "invalid number of fields", &fields->count)) return false;
    if (fields->count > (call->count - *at - 1) / width) return call_refuse(call, "wrong number of arguments");
    fields->words = &call->args[*at + 1];
    *at += fields->count * width;
    return true;
}

/* `form` is NULL for PERSIST and KEEPTTL. */
static bool read_ttl(call *call, size_t *at, const time_form *form, options *options) {
    if (options->has_ttl_option) {
        reply_error(call->reply, "ERR Only one of EX, PX, EXAT, PXAT or %s arguments can be specified",
                    options->is_set ? "KEEPTTL" : "PERSIST");
        return false;
    }
    options->has_ttl_option = true;
    if (!form) return true;
    if (++*at == call->count) return call_refuse(call, "missing expire time");
    return read_field_deadline(call, call->args[*at], *form, &options->deadline_ms);
}

/* NX and XX, which are about the key, are Valkey's. */
static bool read_option(call *call, size_t *at, options *options) {
    slice word = call->args[*at];
    time_form form;
    if (slice_is(word, "fields")) return read_fields(call, at, options);
    if (time_form_of_option(word, &form)) return read_ttl(call, at, &form, options);
    if (slice_is(word, options->is_set ? "keepttl" : "persist")) return read_ttl(call, at, NULL, options);
    if (options->is_set && (slice_is(word, "fnx") || slice_is(word, "fxx"))) {
        if (options->of_fields) return call_refuse(call, "Only one of FXX or FNX arguments can be specified");
        options->of_fields = slice_is(word, "fnx") ? IF_ABSENT : IF_PRESENT;
        return true;
    }
    if (options->is_set && (slice_is(word, "nx") || slice_is(word, "xx"))) {
        if (options->of_key) return call_refuse(call, "syntax error");
        options->of_key = slice_is(word, "nx") ? IF_ABSENT : IF_PRESENT;
        return true;
    }
    reply_error(call->reply, "ERR unknown argument: %.*s", SLICE_QUOTE(word));
    return false;
}

static bool read_options(call *call, bool is_set, options *options) {
    *options = (struct options){is_set, .deadline_ms = NEVER};
    for (size_t at = 2; at < call->count; at++)
        if (!read_option(call, &at, options)) return false;
    return options->fields.words || call_refuse(call, "missing FIELDS argument");
}

/* Whether HGETEX would give a field its first deadline, which takes memory. */
static bool adds_deadline(const key_ref *key, const options *options) {
    if (options->deadline_ms == NEVER || options->deadline_ms <= key->store->now->ms) return false;
    member field;
    for (size_t i = 0; i < options->fields.count; i++)
        if (find_field(key, options->fields.words[i], &field) && field.deadline_ms == NEVER) return true;
    return false;
}

static void hgetex(call *call) {
    key_ref key;
    options options;
    if (!find_hash(call, &key) || !read_options(call, false, &options)) return;
    if (overdraft_is_spent(call->store) && adds_deadline(&key, &options))
        reply_error(call->reply, "OOM the data is too far over 'maxmemory' to give more fields a TTL");
    else
        get_fields(call, &key, options.fields, options.has_ttl_option, options.deadline_ms);
}

static bool is_as_asked(presence asked, bool is_there) { return asked == EITHER || is_there == (asked == IF_PRESENT); }

/* Checks the conditions. With KEEPTTL, it notes each field's deadline in the same pass. */
static bool may_set(const key_ref *key, const options *options, buffer *kept_ms) {
    bool keeps_ttls = options->has_ttl_option && options->deadline_ms == NEVER;
    for (size_t i = 0; (options->of_fields || keeps_ttls) && i < options->fields.count; i++) {
        member field;
        bool is_there = find_field(key, options->fields.words[2 * i], &field);
        if (!is_as_asked(options->of_fields, is_there)) return false;
        if (keeps_ttls) *BUFFER_PUSH(kept_ms, int64_t) = is_there ? field.deadline_ms : NEVER;
    }
    return is_as_asked(options->of_key, key->entry);
}

/* With a deadline that has passed, the fields are set and then removed, as the events of Redis say. */
static void set_fields(call *call, key_ref *key, const options *options, const buffer *kept_ms) {
    const slice *first = options->fields.words, *end = first + 2 * options->fields.count;
    bool is_past = options->deadline_ms <= store_dead_by_ms(call->store);
    int64_t deadline_ms = is_past ? NEVER : options->deadline_ms;
    for (size_t i = 0; i < options->fields.count; i++)
        put_field(key, first[2 * i], first[2 * i + 1],
                  kept_ms->length ? BUFFER_ITEMS(kept_ms, int64_t)[i] : deadline_ms);
    if (options->deadline_ms == NEVER) return;
    call_label(call, event_for(call, options->deadline_ms));
    if (!is_past) store_announce(key);
    for (const slice *pair = first; is_past && pair < end; pair += 2) store_remove_member(key, pair[0]);
}

static void hsetex(call *call) {
    key_ref key;
    options options;
    if (!read_options(call, true, &options) || !find_hash(call, &key)) return;
    buffer kept_ms = {.meter = call->reply->bytes.meter};
    bool sets = may_set(&key, &options, &kept_ms);
    if (sets) set_fields(call, &key, &options, &kept_ms);
    buffer_free(&kept_ms);
    reply_integer(call->reply, sets);
}

#define SETS_TTL                                                                                                       \
    .arity = -6, .keys = KEY_AT(1), .key_use = {KEY_UPDATED}, .flags = WRITES | GROWS | FAST, .feature_level = 2
#define GETS_TTL(more_flags) .arity = -5, .keys = KEY_AT(1), .flags = READS | FAST | (more_flags)

static const command rows[] = {
    {"hexpire", hexpire, SETS_TTL, .summary = "Set the TTL of fields, in seconds."},
    {"hpexpire", hpexpire, SETS_TTL, .summary = "Set the TTL of fields, in milliseconds."},
    {"hexpireat", hexpireat, SETS_TTL, .summary = "Set the deadline of fields, as a Unix time in seconds."},
    {"hpexpireat", hpexpireat, SETS_TTL, .summary = "Set the deadline of fields, as a Unix time in milliseconds."},
    {"hpersist", hpersist, .arity = -5, .keys = KEY_AT(1), .key_use = {KEY_UPDATED}, .flags = WRITES | FAST,
     .summary = "Remove the TTL of fields."},
    {"httl", httl, GETS_TTL(NONDETERMINISTIC), .summary = "Get the TTL of fields, in seconds."},
    {"hpttl", hpttl, GETS_TTL(NONDETERMINISTIC), .summary = "Get the TTL of fields, in milliseconds."},
    {"hexpiretime", hexpiretime, GETS_TTL(0), .summary = "Get the deadline of fields, as a Unix time in seconds."},
    {"hpexpiretime", hpexpiretime, GETS_TTL(0),
     .summary = "Get the deadline of fields, as a Unix time in milliseconds."},
    {"hgetex", hgetex, .arity = -5, .keys = KEY_AT(1), .flags = WRITES | FAST, .feature_level = 2,
     .summary = "Get the values of fields, and set or remove their TTL."},
    {"hsetex", hsetex, SETS_TTL, .event = EVENT_HSET, .summary = "Set fields, with a TTL or on a condition."},
    {"hgetdel", hgetdel, .arity = -5, .keys = KEY_AT(1), .key_use = {KEY_POPPED}, .flags = WRITES | FAST,
     .summary = "Get the values of fields, and remove them."},
    {0},
};

const command_family hash_ttl_commands = {GROUP_HASH, rows};
