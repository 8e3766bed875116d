/* Listing a group's pending entries, and handing them to another consumer. */
#include "server/commands/shared/arguments.h"
#include "server/commands/streams/shared.h"

/* XAUTOCLAIM looks at this many pending entries for each that it may claim. */
enum { TRIES_PER_CLAIM = 10, DEFAULT_CLAIMS = 100 };

static void reply_summary(reply *reply, const consumer_group *group) {
    reply_array(reply, 4);
    reply_integer(reply, (int64_t)group->pending.count);
    if (!group->pending.count) {
        reply_null(reply);
        reply_null(reply);
        reply_null_array(reply);
        return;
    }
    reply_id(reply, *(const stream_id *)id_tree_first(&group->pending));
    reply_id(reply, *(const stream_id *)id_tree_last(&group->pending));
    buffer sorted = {.meter = reply->bytes.meter};
    sort_by_name(&group->consumers, &sorted);
    size_t mark = reply_mark(reply), count = 0;
    for (size_t i = 0; i < group->consumers.count; i++) {
        const consumer *each = BUFFER_ITEMS(&sorted, void *)[i];
        if (!each->pending.count) continue;
        reply_array(reply, 2);
        reply_bulk(reply, name_of(&each->named));
        reply_bulk_integer(reply, (int64_t)each->pending.count);
        count++;
    }
    reply_header_at(reply, mark, reply_array, count);
    buffer_free(&sorted);
}

typedef struct pending_query {
    int64_t least_idle_ms, limit;
    id_range range;
    const slice *consumer; /* or NULL */
} pending_query;

static bool read_query(call *call, pending_query *query) {
    bool is_complete = call->count >= 6 && call->count <= 9;
    size_t at = is_complete && slice_is(call->args[3], "idle") ? 5 : 3;
    if (at == 5 && !call_integer(call, call->args[4], &query->least_idle_ms)) return false;
    if (!is_complete || at + 3 > call->count) {
        call_syntax_error(call);
        return false;
    }
    query->consumer = at + 3 < call->count ? &call->args[at + 3] : NULL;
    return call_integer(call, call->args[at + 2], &query->limit) &&
           call_id_range(call, call->args[at], call->args[at + 1], &query->range);
}

static void reply_pending(call *call, const group_ref *ref, const pending_query *query) {
    const consumer *owner = query->consumer ? group_find_consumer(ref->stream, ref->group, *query->consumer) : NULL;
    const id_tree *ids = owner ? &owner->pending : &ref->group->pending;
    id_walker walker;
    const stream_id *id = query->consumer && !owner ? NULL : id_walker_start(&walker, ids, query->range.first);
    size_t mark = reply_mark(call->reply);
    int64_t count = 0;
    for (; id && *id <= query->range.last && count < query->limit; id = id_walker_next(&walker)) {
        const pending_entry *each = owner ? id_tree_find(&ref->group->pending, *id) : (const void *)id;
        int64_t idle_ms = elapsed_ms(each->delivered_ms, call->store->now->ms);
        if (idle_ms < query->least_idle_ms) continue;
        reply_array(call->reply, 4);
        reply_id(call->reply, each->id);
        reply_bulk(call->reply, name_of(&each->consumer->named));
        reply_integer(call->reply, idle_ms);
        reply_integer(call->reply, each->deliveries);
        count++;
    }
    reply_header_at(call->reply, mark, reply_array, (size_t)count);
}

static void xpending(call *call) {
    pending_query query = {0};
    group_ref ref;
    if ((call->count > 3 && !read_query(call, &query)) ||
        !call_need_group(call, call->args[1], call->args[2], "", &ref))
        return;
    if (call->count == 3)
        reply_summary(call->reply, ref.group);
    else
        reply_pending(call, &ref, &query);
}

typedef struct claim {
    int64_t least_idle_ms, delivered_ms;
    int64_t deliveries; /* if it is negative, the count goes up by one, unless only IDs are wanted */
    bool is_forced, wants_only_ids;
    stream_id last_id;  /* the group has at least read up to this afterwards */
    consumer *claimant; /* once it has been given an entry */
    entry_writer writer;
} claim;

static bool read_number(call *call, slice text, const char *what, int64_t *number) {
    if (parse_integer(text, number)) return true;
    reply_error(call->reply, "ERR Invalid %s", what);
    return false;
}

/* Reads the option at `*at`, and leaves that at its last word. A time before 1970 or in the future means now. */
static bool read_claim_option(call *call, size_t *at, claim *claim) {
    const moment *now = call->store->now;
    slice word = call->args[*at];
    bool has_value = *at + 1 < call->count, is_idle = slice_is(word, "idle");
    if (slice_is(word, "force")) return claim->is_forced = true;
    if (slice_is(word, "justid")) return claim->wants_only_ids = true;
    if (has_value && slice_is(word, "lastid")) return call_id(call, call->args[++*at], &claim->last_id);
    if (has_value && slice_is(word, "retrycount"))
        return read_number(call, call->args[++*at], "RETRYCOUNT option argument for XCLAIM", &claim->deliveries);
    if (!has_value || !(is_idle || slice_is(word, "time"))) {
        reply_error(call->reply, "ERR Unrecognized XCLAIM option '%.*s'", SLICE_QUOTE(word));
        return false;
    }
    int64_t number, unix_ms = moment_to_unix_ms(now, now->ms);
    if (!read_number(call, call->args[++*at],
                     is_idle ? "IDLE option argument for XCLAIM" : "TIME option argument for XCLAIM", &number))
        return false;
    claim->delivered_ms = now->ms - (number < 0 || number > unix_ms ? 0 : is_idle ? number : unix_ms - number);
    return true;
}

static bool is_idle_enough(const call *call, const claim *claim, const pending_entry *pending) {
    return elapsed_ms(pending->delivered_ms, call->store->now->ms) >= claim->least_idle_ms;
}

/* Gives the entry to the consumer that the command names, and replies with it. */
static void take_over(call *call, group_ref *ref, claim *claim, const stream_entry *entry, int64_t deliveries) {
    deliveries = claim->deliveries >= 0 ? claim->deliveries : saturating_add(deliveries, !claim->wants_only_ids);
    if (!claim->claimant) claim->claimant = call_see_consumer(call, ref, call->args[3], true);
    store_put_pending(&ref->key, ref->group,
                      (pending_entry){entry->id, claim->claimant, claim->delivered_ms, deliveries});
    if (claim->wants_only_ids)
        reply_id(call->reply, entry->id);
    else
        entry_writer_add(&claim->writer, entry);
}

/* Notes that the consumer that the command names was seen, or refuses the command. */
static bool admit_claimant(call *call, group_ref *ref, bool is_forced) {
    if (!call_name_fits(call, call->args[3])) return false;
    if (overdraft_is_spent(call->store) &&
        (is_forced || !group_find_consumer(ref->stream, ref->group, call->args[3]))) {
        reply_error(call->reply, PENDING_OOM_ERROR);
        return false;
    }
    call_see_consumer(call, ref, call->args[3], false);
    return true;
}

static void xclaim(call *call) {
    group_ref ref;
    claim claim = {.delivered_ms = call->store->now->ms, .deliveries = -1, .writer.reply = call->reply};
    if (!call_need_group(call, call->args[1], call->args[2], "", &ref) ||
        !read_number(call, call->args[4], "min-idle-time argument for XCLAIM", &claim.least_idle_ms))
        return;
    size_t end = 5;
    while (end < call->count && parse_id(call->args[end], &(stream_id){0})) end++;
    for (size_t at = end; at < call->count; at++)
        if (!read_claim_option(call, &at, &claim)) return;
    if (!admit_claimant(call, &ref, claim.is_forced)) return;
    if (claim.last_id > ref.group->position.last_id)
        store_move_group(&ref.key, ref.group, (group_position){claim.last_id, ref.group->position.entries_read});

    size_t mark = reply_mark(call->reply), count = 0;
    for (size_t at = 5; at < end; at++) {
        stream_id id = checked_id(call->args[at]);
        const pending_entry *pending = id_tree_find(&ref.group->pending, id);
        stream_entry found = {id};
        bool stays_pending = pending && call->store->is_replaying_redis_6 && claim.wants_only_ids;
        if (!stream_find(ref.stream, id, &found) && !stays_pending) {
            store_remove_pending(&ref.key, ref.group, id);
        } else if (pending ? is_idle_enough(call, &claim, pending) : claim.is_forced) {
            take_over(call, &ref, &claim, &found, pending ? pending->deliveries : 1);
            if (!call_reply_fits(call, mark)) return;
            count++;
        }
    }
    reply_header_at(call->reply, mark, reply_array, count);
}

static bool read_autoclaim(call *call, claim *claim, stream_id *first_id, size_t *limit) {
    if (!read_number(call, call->args[4], "min-idle-time argument for XAUTOCLAIM", &claim->least_idle_ms) ||
        !call_first_id(call, call->args[5], first_id))
        return false;
    for (size_t at = 6; at < call->count; at++) {
        if (slice_is(call->args[at], "justid")) {
            claim->wants_only_ids = true;
        } else if (at + 1 == call->count || !slice_is(call->args[at], "count")) {
            call_syntax_error(call);
            return false;
        } else if (!call_at_least(call, call->args[++at], 1, "COUNT must be > 0", limit)) {
            return false;
        } else if (*limit > INT64_MAX / sizeof(stream_id)) {
            return call_refuse(call, "COUNT must be > 0");
        }
    }
    return true;
}

/* Sorts the pending entries from `first_id` on into those to claim and those whose entries are deleted. Returns the ID
 * to go on from, or 0 at the end. */
static stream_id find_claimable(const call *call, const group_ref *ref, const claim *claim, stream_id first_id,
                                size_t limit, buffer *claimable, buffer *deleted) {
    id_walker walker;
    const pending_entry *each = id_walker_start(&walker, &ref->group->pending, first_id);
    for (size_t tries = TRIES_PER_CLAIM * limit; each && tries && limit; tries--) {
        bool exists = stream_find(ref->stream, each->id, &(stream_entry){0});
        if (!exists || is_idle_enough(call, claim, each)) {
            *BUFFER_PUSH(exists ? claimable : deleted, stream_id) = each->id;
            limit--;
        }
        each = id_walker_next(&walker);
    }
    return each ? each->id : 0;
}

static void xautoclaim(call *call) {
    group_ref ref = {call_read_any(call, call->args[1])};
    claim claim = {.delivered_ms = call->store->now->ms, .deliveries = -1, .writer.reply = call->reply};
    stream_id first_id;
    size_t limit = DEFAULT_CLAIMS;
    if (!read_autoclaim(call, &claim, &first_id, &limit) || !call_has_group(call, call->args[2], "", &ref) ||
        !admit_claimant(call, &ref, false))
        return;
    buffer claimable = {.meter = call->reply->bytes.meter}, deleted = claimable;
    reply_array(call->reply, 3);
    reply_id(call->reply, find_claimable(call, &ref, &claim, first_id, limit, &claimable, &deleted));

    reply_array(call->reply, BUFFER_COUNT(&claimable, stream_id));
    for (size_t i = 0; i < BUFFER_COUNT(&claimable, stream_id); i++) {
        const pending_entry *pending = id_tree_find(&ref.group->pending, BUFFER_ITEMS(&claimable, stream_id)[i]);
        stream_entry found;
        if (stream_find(ref.stream, pending->id, &found)) take_over(call, &ref, &claim, &found, pending->deliveries);
    }
    reply_array(call->reply, BUFFER_COUNT(&deleted, stream_id));
    for (size_t i = 0; i < BUFFER_COUNT(&deleted, stream_id); i++) {
        store_remove_pending(&ref.key, ref.group, BUFFER_ITEMS(&deleted, stream_id)[i]);
        reply_id(call->reply, BUFFER_ITEMS(&deleted, stream_id)[i]);
    }
    buffer_free(&claimable);
    buffer_free(&deleted);
}

#define CLAIMING                                                                                                       \
    .arity = -6, .keys = KEY_AT(1), .flags = WRITES, .categories = ACL_FAST, .feature_level = STREAMS_FEATURE_LEVEL

static const command rows[] = {
    {"xpending", xpending, .arity = -3, .keys = KEY_AT(1), .flags = READS | NONDETERMINISTIC,
     .summary = "Get the entries that a group has delivered, and that are not acknowledged."},
    {"xclaim", xclaim, CLAIMING, .key_use = {KEY_UPDATED}, .summary = "Give pending entries to another consumer."},
    {"xautoclaim", xautoclaim, CLAIMING, .key_use = {KEY_REMOVED_FROM},
     .summary = "Find pending entries that have been idle, and give them to another consumer."},
    {0},
};

const command_family stream_pending_commands = {GROUP_STREAM, rows};
