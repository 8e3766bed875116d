#include "server/commands/list_ends.h"

#include "server/commands/data.h"
#include "server/commands/shared/arguments.h"
#include "server/commands/shared/member_replies.h"
#include "server/commands/shared/multi_pop.h"
#include "server/dispatch/command_memory.h"

bool call_list_end(call *call, slice text, bool *is_right) {
    *is_right = slice_is(text, "right");
    if (*is_right || slice_is(text, "left")) return true;
    call_syntax_error(call);
    return false;
}

static void read_element(const entry *list, size_t position, member *element) {
    walker walker;
    walker_start(&walker, list, position, false);
    walker_next(&walker, element);
}

void reply_element(reply *reply, const entry *list, size_t position) {
    member element;
    read_element(list, position, &element);
    reply_bulk(reply, element.name);
}

void reply_elements(reply *reply, const entry *list, size_t position, size_t count, bool is_backwards) {
    walker walker;
    reply_array(reply, count);
    walker_start(&walker, list, position, is_backwards);
    reply_members(reply, &walker, count, MEMBER_NAMES);
}

static void push(call *call, bool is_right, bool may_create) {
    key_ref key;
    if (!call_find(call, call->args[1], TYPE_LIST, &key)) return;
    if (key.entry || may_create) store_push_elements(&key, call->args + 2, call->count - 2, is_right);
    reply_integer(call->reply, (int64_t)collection_count(key.entry));
}

static void lpush(call *call) { push(call, false, true); }

static void rpush(call *call) { push(call, true, true); }

static void lpushx(call *call) { push(call, false, false); }

static void rpushx(call *call) { push(call, true, false); }

static size_t position_of_end(const key_ref *key, bool is_right) {
    return is_right ? collection_count(key->entry) - 1 : 0;
}

static void remove_from_end(call *call, key_ref *key, bool is_right, size_t count) {
    call_label(call, is_right ? EVENT_RPOP : EVENT_LPOP);
    store_remove_elements(key, is_right ? collection_count(key->entry) - count : 0, count);
}

static void pop_element(call *call, key_ref *key, bool is_right) {
    reply_element(call->reply, key->entry, position_of_end(key, is_right));
    remove_from_end(call, key, is_right, 1);
}

static void pop_elements(call *call, key_ref *key, bool is_right, size_t count) {
    count = MIN(count, collection_count(key->entry));
    reply_elements(call->reply, key->entry, position_of_end(key, is_right), count, is_right);
    remove_from_end(call, key, is_right, count);
}

void list_pop_one(call *call, key_ref *key, bool is_right) {
    reply_array(call->reply, 2);
    reply_bulk(call->reply, key->key);
    pop_element(call, key, is_right);
}

void list_pop_many(call *call, key_ref *key, bool is_right, size_t count) {
    reply_array(call->reply, 2);
    reply_bulk(call->reply, key->key);
    pop_elements(call, key, is_right, count);
}

static void pop(call *call, bool is_right) {
    key_ref key;
    size_t count = 1;
    bool has_count = call->count == 3;
    if (call->count > 3) {
        call_arity_error(call);
        return;
    }
    if (has_count && !call_count(call, call->args[2], &count)) return;
    if (!call_find(call, call->args[1], TYPE_LIST, &key)) return;
    if (!key.entry && has_count)
        reply_null_array(call->reply);
    else if (!key.entry)
        reply_null(call->reply);
    else if (has_count)
        pop_elements(call, &key, is_right, count);
    else
        pop_element(call, &key, is_right);
}

static void lpop(call *call) { pop(call, false); }

static void rpop(call *call) { pop(call, true); }

static void lmpop(call *call) {
    multi_pop wanted;
    key_ref key;
    if (!call_multi_pop(call, 1, "left", "right", &wanted) ||
        !call_find_first(call, wanted.keys, wanted.key_count, TYPE_LIST, &key))
        return;
    if (key.entry)
        list_pop_many(call, &key, wanted.is_from_last, wanted.count);
    else
        reply_null_array(call->reply);
}

/* Pushes before it pops. That is the order of Redis's events, and it keeps the key when a list of one is rotated. */
void list_move(call *call, key_ref *source, slice destination, bool is_from_right, bool is_to_right) {
    key_ref other;
    member moved;
    buffer copy = {.meter = call->reply->bytes.meter};
    bool is_rotation = slice_equals(source->key, destination);
    if (!is_rotation && !call_find(call, destination, TYPE_LIST, &other)) return;
    key_ref *target = is_rotation ? source : &other;

    read_element(source->entry, position_of_end(source, is_from_right), &moved);
    reply_bulk(call->reply, moved.name);
    if (is_rotation) buffer_append(&copy, moved.name);
    call_label(call, is_to_right ? EVENT_RPUSH : EVENT_LPUSH);
    store_insert_element(target, is_to_right ? collection_count(target->entry) : 0,
                         is_rotation ? buffer_slice(&copy) : moved.name);
    buffer_free(&copy);
    /* If both ends are the same end of one list, this removes the copy instead of the original, with the same result.
     */
    remove_from_end(call, source, is_from_right, 1);
}

static void move(call *call, bool is_from_right, bool is_to_right) {
    key_ref source;
    if (!call_find(call, call->args[1], TYPE_LIST, &source)) return;
    if (source.entry)
        list_move(call, &source, call->args[2], is_from_right, is_to_right);
    else
        reply_null(call->reply);
}

static void lmove(call *call) {
    bool is_from_right, is_to_right;
    if (call_list_end(call, call->args[3], &is_from_right) && call_list_end(call, call->args[4], &is_to_right))
        move(call, is_from_right, is_to_right);
}

static void rpoplpush(call *call) { move(call, true, false); }

static const command rows[] = {
    {"lpush", lpush, .arity = -3, .keys = KEY_AT(1), .key_use = {KEY_ADDED_TO}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_LPUSH, .summary = "Add elements at the start of a list."},
    {"rpush", rpush, .arity = -3, .keys = KEY_AT(1), .key_use = {KEY_ADDED_TO}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_RPUSH, .summary = "Add elements at the end of a list."},
    {"lpushx", lpushx, .arity = -3, .keys = KEY_AT(1), .key_use = {KEY_ADDED_TO}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_LPUSH, .condition_fails = first_key_is_absent,
     .summary = "Add elements at the start of a list, if it exists."},
    {"rpushx", rpushx, .arity = -3, .keys = KEY_AT(1), .key_use = {KEY_ADDED_TO}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_RPUSH, .condition_fails = first_key_is_absent,
     .summary = "Add elements at the end of a list, if it exists."},
    {"lpop", lpop, .arity = -2, .keys = KEY_AT(1), .key_use = {KEY_POPPED}, .flags = WRITES | FAST,
     .summary = "Remove and get the first elements of a list."},
    {"rpop", rpop, .arity = -2, .keys = KEY_AT(1), .key_use = {KEY_POPPED}, .flags = WRITES | FAST,
     .summary = "Remove and get the last elements of a list."},
    {"lmpop", lmpop, .arity = -4, .keys = KEYS_COUNTED_AT(1), .key_use = {KEY_POPPED}, .flags = WRITES,
     .summary = "Pop elements from the first of several lists that exists."},
    {"lmove", lmove, .arity = 5, .keys = KEYS_BETWEEN(1, 2), .key_use = {KEY_POPPED, KEY_ADDED_TO},
     .flags = WRITES | GROWS, .summary = "Move an element from an end of one list to an end of another."},
    {"rpoplpush", rpoplpush, .arity = 3, .keys = KEYS_BETWEEN(1, 2), .key_use = {KEY_POPPED, KEY_ADDED_TO},
     .flags = WRITES | GROWS, .summary = "Move the last element of one list to the start of another."},
    {0},
};

const command_family list_end_commands = {GROUP_LIST, rows};
