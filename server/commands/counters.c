/* INCR and its relatives: strings that hold numbers. They keep the key's TTL. */
#include <math.h>

#include "common/number.h"
#include "server/commands/data.h"
#include "server/commands/shared/arguments.h"

static void add(call *call, int64_t increment) {
    key_ref key;
    int64_t value = 0;
    if (!call_find(call, call->args[1], TYPE_STRING, &key)) return;
    if (key.entry && !call_integer(call, key_ref_string(&key), &value)) return;
    if (__builtin_add_overflow(value, increment, &value)) {
        reply_error(call->reply, "ERR increment or decrement would overflow");
        return;
    }
    char text[INTEGER_TEXT_BYTES];
    store_put_plain_string(&key, format_integer(text, value), key_ref_deadline_ms(&key));
    reply_integer(call->reply, value);
}

static void incr(call *call) { add(call, 1); }

static void decr(call *call) { add(call, -1); }

static void incrby(call *call) {
    int64_t increment;
    if (call_integer(call, call->args[2], &increment)) add(call, increment);
}

static void decrby(call *call) {
    int64_t decrement;
    if (!call_integer(call, call->args[2], &decrement)) return;
    if (decrement == INT64_MIN)
        reply_error(call->reply, "ERR decrement would overflow");
    else
        add(call, -decrement);
}

static void incrbyfloat(call *call) {
    key_ref key;
    long double value = 0, increment;
    if (!call_find(call, call->args[1], TYPE_STRING, &key)) return;
    if (key.entry && !call_long_double(call, key_ref_string(&key), &value)) return;
    if (!call_long_double(call, call->args[2], &increment)) return;
    if (!isfinite(value + increment)) {
        reply_error(call->reply, "ERR increment would produce NaN or Infinity");
        return;
    }
    char text[DECIMAL_TEXT_BYTES];
    slice sum = format_decimal(text, value + increment);
    store_put_plain_string(&key, sum, key_ref_deadline_ms(&key));
    reply_bulk(call->reply, sum);
}

static const command rows[] = {
    {"incr", incr, .arity = 2, .keys = KEY_AT(1), .flags = WRITES | GROWS | FAST, .event = EVENT_INCRBY,
     .summary = "Add one to an integer."},
    {"decr", decr, .arity = 2, .keys = KEY_AT(1), .flags = WRITES | GROWS | FAST, .event = EVENT_INCRBY,
     .summary = "Subtract one from an integer."},
    {"incrby", incrby, .arity = 3, .keys = KEY_AT(1), .flags = WRITES | GROWS | FAST, .event = EVENT_INCRBY,
     .summary = "Add to an integer."},
    {"decrby", decrby, .arity = 3, .keys = KEY_AT(1), .flags = WRITES | GROWS | FAST, .event = EVENT_INCRBY,
     .summary = "Subtract from an integer."},
    {"incrbyfloat", incrbyfloat, .arity = 3, .keys = KEY_AT(1), .flags = WRITES | GROWS | FAST,
     .event = EVENT_INCRBYFLOAT, .summary = "Add to a decimal number."},
    {0},
};

const command_family counter_commands = {GROUP_STRING, rows};
