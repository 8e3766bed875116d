/* Commands for single sets. Those that combine sets are in set_algebra.c. */
#include <math.h>

#include "server/commands/data.h"
#include "server/commands/shared/arguments.h"
#include "server/commands/shared/member_replies.h"
#include "server/commands/shared/member_results.h"
#include "server/commands/shared/members.h"
#include "server/store/types/sweeping.h"

static bool find_set(call *call, key_ref *key) { return call_find(call, call->args[1], TYPE_SET, key); }

static void sadd(call *call) {
    key_ref key;
    if (!find_set(call, &key)) return;
    if (is_built_at_once(&key, call->count - 2)) {
        member_list members = result_make(call);
        member_list_reserve(&members, call->count - 2);
        for (size_t at = 2; at < call->count; at++) member_list_add(&members, listed_member_of(call->args[at], 1));
        result_create(&members, call, &key, TYPE_SET);
        return;
    }
    int64_t added = 0;
    for (size_t at = 2; at < call->count; at++) {
        prefetch_members(call, &key, 2, at, 1);
        added += store_put_member(&key, TYPE_SET, &(member){call->args[at]});
    }
    reply_integer(call->reply, added);
}

static void smove(call *call) {
    key_ref source = call_find_any(call, call->args[1]), target = call_find_any(call, call->args[2]);
    slice name = call->args[3];
    if (source.entry && !(call_has_type(call, &source, TYPE_SET) && call_has_type(call, &target, TYPE_SET))) return;
    bool is_member = collection_find(source.entry, name, NULL);
    if (is_member && source.entry != target.entry) {
        store_remove_member(&source, name);
        call_label(call, EVENT_SADD);
        store_put_member(&target, TYPE_SET, &(member){name});
    }
    reply_integer(call->reply, is_member);
}

static void reply_all(reply *reply, const entry *set) {
    reply_set(reply, collection_count(set));
    walker walker;
    walker_start(&walker, set, 0, false);
    reply_members(reply, &walker, walker.left, MEMBER_NAMES);
}

static void pop_member(call *call, key_ref *key) {
    member drawn;
    collection_random(key->entry, &call->store->generator, &drawn);
    reply_bulk(call->reply, drawn.name);
    store_remove_member(key, drawn.name);
}

static void pop_one(call *call) {
    key_ref key;
    if (!find_set(call, &key)) return;
    if (key.entry)
        pop_member(call, &key);
    else
        reply_null(call->reply);
}

static void reply_name(void *reply, const member *member) { reply_bulk(reply, member->name); }

/* Drawing a member costs about as much as removing it, so a sweep pays at half the usual share. */
static void pop_some(call *call, key_ref *key, size_t count) {
    reply_set(call->reply, count);
    if (count > 1 && count > collection_count(key->entry) / (2 * SWEEP_SHARE))
        store_pop_members(key, count, reply_name, call->reply, call->reply->bytes.meter);
    else
        while (count--) pop_member(call, key);
}

/* Deletes the key instead of removing each member, so that a large set is freed in the background. */
static void pop_all(call *call, key_ref *key) {
    reply_all(call->reply, key->entry);
    if (!key->entry) return;
    store_announce(key);
    store_delete(key, DELETED_BY_COMMAND);
}

static void spop(call *call) {
    key_ref key;
    size_t count;
    if (call->count == 2) {
        pop_one(call);
    } else if (call->count > 3) {
        call_syntax_error(call);
    } else if (call_count(call, call->args[2], &count) && find_set(call, &key)) {
        if (count < collection_count(key.entry))
            pop_some(call, &key, count);
        else
            pop_all(call, &key);
    }
}

static void smembers(call *call) {
    key_ref key;
    if (find_set(call, &key)) reply_all(call->reply, key.entry);
}

static void sismember(call *call) {
    key_ref key;
    if (find_set(call, &key)) reply_integer(call->reply, collection_find(key.entry, call->args[2], NULL));
}

static void reply_is_member(reply *reply, double score) { reply_integer(reply, !isnan(score)); }

static void smismember(call *call) { reply_for_each_name(call, TYPE_SET, reply_is_member); }

static void scard(call *call) { members_count(call, TYPE_SET); }

static void srem(call *call) { members_remove(call, TYPE_SET); }

static void sscan(call *call) { members_scan(call, TYPE_SET); }

static void srandmember(call *call) { members_random(call, TYPE_SET); }

static const command rows[] = {
    {"sadd", sadd, .arity = -3, .keys = KEY_AT(1), .key_use = {KEY_ADDED_TO}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_SADD, .summary = "Add members to a set."},
    {"srem", srem, .arity = -3, .keys = KEY_AT(1), .key_use = {KEY_REMOVED_FROM}, .flags = WRITES | FAST,
     .event = EVENT_SREM, .summary = "Remove members from a set."},
    {"smove", smove, .arity = 4, .keys = KEYS_BETWEEN(1, 2), .key_use = {KEY_POPPED, KEY_ADDED_TO},
     .flags = WRITES | FAST, .event = EVENT_SREM, .summary = "Move a member from one set to another."},
    {"spop", spop, .arity = -2, .keys = KEY_AT(1), .key_use = {KEY_POPPED}, .flags = WRITES, .event = EVENT_SPOP,
     .categories = ACL_FAST, .summary = "Remove random members, and get them."},
    {"smembers", smembers, .arity = 2, .keys = KEY_AT(1), .flags = READS, .summary = "Get all members of a set."},
    {"sismember", sismember, .arity = 3, .keys = KEY_AT(1), .key_use = {KEY_INSPECTED}, .flags = READS | FAST,
     .summary = "Tell whether a set has a member."},
    {"smismember", smismember, .arity = -3, .keys = KEY_AT(1), .flags = READS | FAST,
     .summary = "Tell which of several members a set has."},
    {"scard", scard, .arity = 2, .keys = KEY_AT(1), .key_use = {KEY_INSPECTED}, .flags = READS | FAST,
     .summary = "Count a set's members."},
    {"sscan", sscan, .arity = -3, .keys = KEY_AT(1), .flags = READS | NONDETERMINISTIC | TAKES_CURSOR,
     .summary = "List a set's members, a few at a time."},
    {"srandmember", srandmember, .arity = -2, .keys = KEY_AT(1), .flags = READS | NONDETERMINISTIC,
     .summary = "Get random members of a set."},
    {0},
};

const command_family set_commands = {GROUP_SET, rows};
