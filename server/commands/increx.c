/* INCREX: a counter with bounds and a TTL, as rate limiters need it. */
#include <math.h>

#include "common/number.h"
#include "server/commands/data.h"
#include "server/commands/shared/arguments.h"

/* Integers are added as long doubles too. Those hold every sum and difference of two 64-bit integers exactly. */
_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any integer up to 2^64");

typedef enum option_group { STEP, LOWER, UPPER, SATURATE, TTL, ENX, OPTION_GROUP_COUNT } option_group;

static const struct option_word {
    const char *word;
    option_group group; /* a request may have one option of each */
    bool takes_value;
    time_form form;
} option_words[] = {
    {"byint", STEP, true},
    {"byfloat", STEP, true},
    {"lbound", LOWER, true},
    {"ubound", UPPER, true},
    {"saturate", SATURATE},
    {"ex", TTL, true, IN_SECONDS},
    {"px", TTL, true, IN_MILLISECONDS},
    {"exat", TTL, true, AT_UNIX_SECONDS},
    {"pxat", TTL, true, AT_UNIX_MILLISECONDS},
    {"persist", TTL},
    {"enx", ENX},
};

typedef struct increment {
    const struct option_word *given[OPTION_GROUP_COUNT];
    slice values[OPTION_GROUP_COUNT];
    bool is_float;
    long double step, lowest, highest;
    int64_t deadline_ms; /* only with a TTL option; NEVER for PERSIST */
} increment;

static const struct option_word *find_option_word(slice word) {
    for (size_t i = 0; i < COUNT_OF(option_words); i++)
        if (slice_is(word, option_words[i].word)) return &option_words[i];
    return NULL;
}

/* `name` is what the error calls the number. */
static bool read_number(call *call, const increment *increment, slice text, const char *name, long double *number) {
    int64_t integer;
    if (increment->is_float) {
        if (parse_long_double(text, number)) return true;
    } else if (parse_integer(text, &integer)) {
        *number = (long double)integer;
        return true;
    }
    reply_error(call->reply, "ERR %s is not %s", name,
                increment->is_float ? "a valid float" : "an integer or out of range");
    return false;
}

static bool read_step(call *call, increment *increment, slice option) {
    increment->is_float = slice_is(option, "byfloat");
    if (!read_number(call, increment, increment->values[STEP], "Increment", &increment->step)) return false;
    return isfinite(increment->step) || call_refuse(call, "BYFLOAT increment cannot be Infinity");
}

static bool read_options(call *call, increment *increment) {
    const struct option_word **given = increment->given;
    for (size_t at = 2; at < call->count; at++) {
        slice option = call->args[at];
        const struct option_word *word = find_option_word(option);
        if (!word || given[word->group] || (word->takes_value && ++at == call->count))
            return call_refuse(call, "syntax error");
        given[word->group] = word;
        increment->values[word->group] = call->args[at];
        if (given[ENX] && given[TTL] && !given[TTL]->takes_value) return call_refuse(call, "syntax error");
        if (word->group == STEP && !read_step(call, increment, option)) return false;
    }
    return true;
}

static bool read_bounds(call *call, increment *increment) {
    increment->lowest = increment->is_float ? -LDBL_MAX : INT64_MIN;
    increment->highest = increment->is_float ? LDBL_MAX : INT64_MAX;
    const slice *values = increment->values;
    if (increment->given[LOWER] && !read_number(call, increment, values[LOWER], "LBOUND", &increment->lowest))
        return false;
    if (increment->given[UPPER] && !read_number(call, increment, values[UPPER], "UBOUND", &increment->highest))
        return false;
    return increment->lowest <= increment->highest || call_refuse(call, "LBOUND can't be greater than UBOUND");
}

static bool read_deadline(call *call, increment *increment) {
    const struct option_word *ttl = increment->given[TTL];
    if (!ttl) return !increment->given[ENX] || call_refuse(call, "ENX flag requires an expiration");
    return !ttl->takes_value ||
           call_positive_deadline(call, increment->values[TTL], ttl->form, &increment->deadline_ms);
}

static bool read_counter(call *call, const increment *increment, key_ref *key, long double *value) {
    if (!call_find(call, call->args[1], TYPE_STRING, key)) return false;
    if (key->entry && !read_number(call, increment, key_ref_string(key), "value", value)) return false;
    return isfinite(*value) || call_refuse(call, "value cannot be Infinity");
}

static bool can_reply_with(call *call, const increment *increment, long double applied) {
    if (increment->is_float) return isfinite(applied) || call_refuse(call, "applied increment would be Infinity");
    return (applied >= INT64_MIN && applied <= INT64_MAX) || call_refuse(call, "applied increment would overflow");
}

static void reply_number(reply *reply, const increment *increment, long double number) {
    char text[DECIMAL_TEXT_BYTES];
    if (increment->is_float)
        reply_double_text(reply, format_decimal(text, number));
    else
        reply_integer(reply, (int64_t)number);
}

static void reply_result(reply *reply, const increment *increment, long double value, long double applied) {
    reply_array(reply, 2);
    reply_number(reply, increment, value);
    reply_number(reply, increment, applied);
}

static void write_counter(call *call, const increment *increment, key_ref *key, long double value) {
    int64_t old_ms = key_ref_deadline_ms(key);
    bool has_own_deadline = key->entry && entry_own_deadline_ms(key->entry) != NEVER;
    bool sets_deadline = increment->given[TTL] && !(increment->given[ENX] && has_own_deadline);
    int64_t deadline_ms = sets_deadline ? increment->deadline_ms : old_ms;
    if (deadline_ms <= store_dead_by_ms(call->store)) {
        if (key->entry) store_delete(key, DELETED_BY_COMMAND);
        return;
    }
    char text[DECIMAL_TEXT_BYTES];
    call_label(call, increment->is_float ? EVENT_INCRBYFLOAT : EVENT_INCRBY);
    store_put_plain_string(
        key, increment->is_float ? format_decimal(text, value) : format_integer(text, (int64_t)value), deadline_ms);
    /* The key has this deadline already, so the entry stays as it is, and only `expire` or `persist` is announced. */
    if (sets_deadline && (deadline_ms != NEVER || old_ms != NEVER)) store_set_deadline(key, deadline_ms);
}

static void increx(call *call) {
    increment increment = {.step = 1, .deadline_ms = NEVER};
    key_ref key;
    long double old = 0;
    if (!read_options(call, &increment) || !read_bounds(call, &increment) || !read_deadline(call, &increment) ||
        !read_counter(call, &increment, &key, &old))
        return;

    long double sum = old + increment.step, bounded = MIN(MAX(sum, increment.lowest), increment.highest);
    if ((bounded != sum || !isfinite(sum)) && !increment.given[SATURATE]) {
        reply_result(call->reply, &increment, old, 0);
    } else if (can_reply_with(call, &increment, bounded - old)) {
        write_counter(call, &increment, &key, bounded);
        reply_result(call->reply, &increment, bounded, bounded - old);
    }
}

static const command rows[] = {
    {"increx", increx, .arity = -2, .keys = KEY_AT(1), .flags = WRITES | GROWS | FAST,
     .summary = "Add to a number within bounds, and optionally set its TTL."},
    {0},
};

const command_family increx_commands = {GROUP_STRING, rows};
