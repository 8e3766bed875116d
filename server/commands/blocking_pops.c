/* The commands that wait for a list or a sorted set. A handler that finds none asks for the client to be blocked, and
 * is simply run again when there is one. */
#include <math.h>

#include "common/number.h"
#include "server/commands/data.h"
#include "server/commands/list_ends.h"
#include "server/commands/shared/multi_pop.h"
#include "server/commands/sorted_pops.h"
#include "server/dispatch/dispatcher.h"

static bool read_timeout(call *call, slice text, int64_t *timeout_ms) {
    const moment *now = call->store->now;
    long double seconds;
    const char *problem = NULL;
    if (!parse_long_double(text, &seconds))
        problem = "not a float or out of range";
    else if (seconds * 1000 <= -1)
        problem = "negative";
    else if (seconds * 1000 > (long double)(INT64_MAX - moment_to_unix_ms(now, now->ms)))
        problem = "out of range";
    else
        *timeout_ms = (int64_t)ceill(seconds * 1000);
    if (problem) reply_error(call->reply, "ERR timeout is %s", problem);
    return !problem;
}

/* Returns true if one of the keys exists. Otherwise the handler must return: the client is blocked, or has had an
 * error, or, where it may not block, the reply of `reply_none`. */
static bool find_or_wait(call *call, wanted_keys wanted, slice timeout, void (*reply_none)(reply *), key_ref *found) {
    int64_t timeout_ms;
    if (!read_timeout(call, timeout, &timeout_ms) ||
        !call_find_first(call, wanted.keys, wanted.count, wanted.type, found))
        return false;
    if (found->entry) return true;
    if (call->origin == FROM_CLIENT)
        call->dispatcher->block(call, wanted, timeout_ms);
    else
        reply_none(call->reply);
    return false;
}

static void pop_one(call *call, value_type type, bool is_from_last) {
    key_ref key;
    wanted_keys wanted = {type, call->args + 1, call->count - 2};
    if (!find_or_wait(call, wanted, call->args[call->count - 1], reply_null_array, &key)) return;
    if (type == TYPE_LIST)
        list_pop_one(call, &key, is_from_last);
    else
        sorted_pop_one(call, &key, is_from_last);
}

static void blpop(call *call) { pop_one(call, TYPE_LIST, false); }

static void brpop(call *call) { pop_one(call, TYPE_LIST, true); }

static void bzpopmin(call *call) { pop_one(call, TYPE_SORTED_SET, false); }

static void bzpopmax(call *call) { pop_one(call, TYPE_SORTED_SET, true); }

static void pop_many(call *call, value_type type, const char *first_end, const char *last_end) {
    key_ref key;
    multi_pop pop;
    if (!call_multi_pop(call, 2, first_end, last_end, &pop)) return;
    if (!find_or_wait(call, (wanted_keys){type, pop.keys, pop.key_count}, call->args[1], reply_null_array, &key))
        return;
    if (type == TYPE_LIST)
        list_pop_many(call, &key, pop.is_from_last, pop.count);
    else
        sorted_pop_many(call, &key, pop.is_from_last, pop.count);
}

static void blmpop(call *call) { pop_many(call, TYPE_LIST, "left", "right"); }

static void bzmpop(call *call) { pop_many(call, TYPE_SORTED_SET, "min", "max"); }

static void move(call *call, bool is_from_right, bool is_to_right) {
    key_ref source;
    wanted_keys wanted = {TYPE_LIST, call->args + 1, 1};
    if (find_or_wait(call, wanted, call->args[call->count - 1], reply_null, &source))
        list_move(call, &source, call->args[2], is_from_right, is_to_right);
}

static void blmove(call *call) {
    bool is_from_right, is_to_right;
    if (call_list_end(call, call->args[3], &is_from_right) && call_list_end(call, call->args[4], &is_to_right))
        move(call, is_from_right, is_to_right);
}

static void brpoplpush(call *call) { move(call, true, false); }

static const command list_rows[] = {
    {"blpop", blpop, .arity = -3, .keys = KEYS_BETWEEN(1, -2), .key_use = {KEY_POPPED}, .flags = WRITES | BLOCKS,
     .summary = "Wait for one of several lists, and pop its first element."},
    {"brpop", brpop, .arity = -3, .keys = KEYS_BETWEEN(1, -2), .key_use = {KEY_POPPED}, .flags = WRITES | BLOCKS,
     .summary = "Wait for one of several lists, and pop its last element."},
    {"blmpop", blmpop, .arity = -5, .keys = KEYS_COUNTED_AT(2), .key_use = {KEY_POPPED}, .flags = WRITES | BLOCKS,
     .summary = "Wait for one of several lists, and pop elements from it."},
    {"blmove", blmove, .arity = 6, .keys = KEYS_BETWEEN(1, 2), .key_use = {KEY_POPPED, KEY_ADDED_TO},
     .flags = WRITES | GROWS | BLOCKS, .summary = "Wait for a list, and move an element from it to another."},
    {"brpoplpush", brpoplpush, .arity = 4, .keys = KEYS_BETWEEN(1, 2), .key_use = {KEY_POPPED, KEY_ADDED_TO},
     .flags = WRITES | GROWS | BLOCKS,
     .summary = "Wait for a list, and move its last element to the start of another."},
    {0},
};

static const command sorted_set_rows[] = {
    {"bzpopmin", bzpopmin, .arity = -3, .keys = KEYS_BETWEEN(1, -2), .key_use = {KEY_POPPED},
     .flags = WRITES | BLOCKS | FAST, .summary = "Wait for one of several sorted sets, and pop its lowest member."},
    {"bzpopmax", bzpopmax, .arity = -3, .keys = KEYS_BETWEEN(1, -2), .key_use = {KEY_POPPED},
     .flags = WRITES | BLOCKS | FAST, .summary = "Wait for one of several sorted sets, and pop its highest member."},
    {"bzmpop", bzmpop, .arity = -5, .keys = KEYS_COUNTED_AT(2), .key_use = {KEY_POPPED}, .flags = WRITES | BLOCKS,
     .summary = "Wait for one of several sorted sets, and pop members from it."},
    {0},
};

const command_family blocking_list_commands = {GROUP_LIST, list_rows};
const command_family blocking_sorted_set_commands = {GROUP_SORTED_SET, sorted_set_rows};
