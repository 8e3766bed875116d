/* EXPIRE, TTL and their relatives. A TTL is stored as an absolute deadline. */
#include "server/commands/ttls.h"

#include "server/commands/data.h"
#include "server/commands/shared/arguments.h"
#include "server/commands/shared/ttl_conditions.h"
#include "server/dispatch/command_memory.h"

enum { NO_SUCH_KEY = -2, NO_DEADLINE = -1 };

static bool read_conditions(call *call, ttl_conditions *asked) {
    for (size_t at = 3; at < call->count; at++) {
        if (ttl_conditions_add(asked, call->args[at])) continue;
        reply_error(call->reply, "ERR Unsupported option %.*s", SLICE_QUOTE(call->args[at]));
        return false;
    }
    const char *conflict = ttl_conditions_conflict(*asked);
    if (conflict) reply_error(call->reply, "%s", conflict);
    return !conflict;
}

/* A script's growth is checked when it ends. */
bool call_admits_deadline(call *call, const key_ref *key, int64_t deadline_ms) {
    const store *store = call->store;
    if (key->entry->has_deadline || deadline_ms <= store_dead_by_ms(store) || call->origin == FROM_SCRIPT ||
        has_room_for_deadline(store))
        return true;
    reply_error(call->reply, "OOM the data is too far over 'maxmemory' to give more keys a TTL");
    return false;
}

/* To NX and LT, a TTL that a rule gave is none. To XX and GT it is a TTL. */
static bool conditions_hold(ttl_conditions asked, const entry *entry, int64_t deadline_ms) {
    ttl_conditions of_own = {.if_lasting = asked.if_lasting, .if_earlier = asked.if_earlier};
    ttl_conditions of_any = {.if_expiring = asked.if_expiring, .if_later = asked.if_later};
    return ttl_conditions_hold(of_own, entry_own_deadline_ms(entry), deadline_ms) &&
           ttl_conditions_hold(of_any, entry_deadline_ms(entry), deadline_ms);
}

static void set_deadline(call *call, time_form form) {
    ttl_conditions asked = {0};
    int64_t deadline_ms;
    if (!read_conditions(call, &asked) || !call_deadline(call, call->args[2], form, &deadline_ms)) return;
    key_ref key = call_find_any(call, call->args[1]);
    bool applies = key.entry && conditions_hold(asked, key.entry, deadline_ms);
    if (applies && !call_admits_deadline(call, &key, deadline_ms)) return;
    if (applies) key_ref_expire_at(&key, deadline_ms);
    reply_integer(call->reply, applies);
}

static void expire(call *call) { set_deadline(call, IN_SECONDS); }
static void pexpire(call *call) { set_deadline(call, IN_MILLISECONDS); }
static void expireat(call *call) { set_deadline(call, AT_UNIX_SECONDS); }
static void pexpireat(call *call) { set_deadline(call, AT_UNIX_MILLISECONDS); }

static void persist(call *call) {
    key_ref key = call_find_any(call, call->args[1]);
    bool expires = key_ref_deadline_ms(&key) != NEVER;
    if (expires) store_set_deadline(&key, NEVER);
    reply_integer(call->reply, expires);
}

static void get_deadline(call *call, time_form form) {
    key_ref key = call_peek(call, call->args[1]);
    int64_t deadline_ms = key_ref_deadline_ms(&key);
    if (deadline_ms == NEVER) {
        reply_integer(call->reply, key.entry ? NO_DEADLINE : NO_SUCH_KEY);
        return;
    }
    int64_t time_ms = time_form_ms(form, call->store->now, deadline_ms), unit_ms = time_form_unit_ms(form);
    bool rounds_up = 2 * (time_ms % unit_ms) >= unit_ms;
    reply_integer(call->reply, time_ms / unit_ms + rounds_up);
}

static void ttl(call *call) { get_deadline(call, IN_SECONDS); }
static void pttl(call *call) { get_deadline(call, IN_MILLISECONDS); }
static void expiretime(call *call) { get_deadline(call, AT_UNIX_SECONDS); }
static void pexpiretime(call *call) { get_deadline(call, AT_UNIX_MILLISECONDS); }

static const command rows[] = {
    {"expire", expire, .arity = -3, .keys = KEY_AT(1), .key_use = {KEY_UPDATED}, .flags = WRITES | FAST,
     .summary = "Set a TTL in seconds."},
    {"pexpire", pexpire, .arity = -3, .keys = KEY_AT(1), .key_use = {KEY_UPDATED}, .flags = WRITES | FAST,
     .summary = "Set a TTL in milliseconds."},
    {"expireat", expireat, .arity = -3, .keys = KEY_AT(1), .key_use = {KEY_UPDATED}, .flags = WRITES | FAST,
     .summary = "Set a deadline as a Unix time in seconds."},
    {"pexpireat", pexpireat, .arity = -3, .keys = KEY_AT(1), .key_use = {KEY_UPDATED}, .flags = WRITES | FAST,
     .summary = "Set a deadline as a Unix time in milliseconds."},
    {"persist", persist, .arity = 2, .keys = KEY_AT(1), .key_use = {KEY_UPDATED}, .flags = WRITES | FAST,
     .summary = "Remove a TTL."},
    {"ttl", ttl, .arity = 2, .keys = KEY_AT(1), .flags = READS | FAST | NONDETERMINISTIC,
     .summary = "Get a TTL in seconds."},
    {"pttl", pttl, .arity = 2, .keys = KEY_AT(1), .flags = READS | FAST | NONDETERMINISTIC,
     .summary = "Get a TTL in milliseconds."},
    {"expiretime", expiretime, .arity = 2, .keys = KEY_AT(1), .flags = READS | FAST,
     .summary = "Get a deadline as a Unix time in seconds."},
    {"pexpiretime", pexpiretime, .arity = 2, .keys = KEY_AT(1), .flags = READS | FAST,
     .summary = "Get a deadline as a Unix time in milliseconds."},
    {0},
};

const command_family ttl_commands = {GROUP_GENERIC, rows};
