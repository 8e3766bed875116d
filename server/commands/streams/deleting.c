/* The commands that delete or acknowledge a stream's entries by their IDs. */
#include "server/commands/shared/arguments.h"
#include "server/commands/streams/shared.h"

/* What XDELEX and XACKDEL answer for an ID. */
enum { NOT_FOUND = -1, DELETED = 1, STILL_NEEDED = 2 };

/* Only a command's first deletion is announced. `*count` is of those so far. */
static bool delete_entry(call *call, key_ref *key, stream_id id, int64_t *count) {
    call_label(call, *count ? EVENT_NONE : EVENT_XDEL);
    bool was_there = store_remove_stream_entry(key, id, false);
    call_label(call, EVENT_NONE);
    *count += was_there;
    return was_there;
}

static void xdel(call *call) {
    key_ref key;
    if (!call_find(call, call->args[1], TYPE_STREAM, &key)) return;
    if (key.entry && !call_ids(call, call->args + 2, call->count - 2)) return;
    int64_t count = 0;
    for (size_t at = 2; key.entry && at < call->count; at++)
        delete_entry(call, &key, checked_id(call->args[at]), &count);
    reply_integer(call->reply, count);
}

static void xack(call *call) {
    group_ref ref;
    if (!call_find_group(call, call->args[1], call->args[2], &ref)) return;
    stream_id first = 0;
    if (ref.group && !(call_id(call, call->args[3], &first) && call_ids(call, call->args + 4, call->count - 4))) return;
    int64_t count = 0;
    for (size_t at = 3; ref.group && at < call->count; at++)
        count += store_remove_pending(&ref.key, ref.group, at == 3 ? first : checked_id(call->args[at]));
    reply_integer(call->reply, count);
}

typedef struct deletion {
    reference_rule references;
    const slice *ids;
    size_t count;
} deletion;

/* Reads the options and the counted IDs, from position `at` on. It leaves the IDs unchecked. */
static bool read_deletion(call *call, size_t at, deletion *wanted) {
    *wanted = (deletion){0};
    for (; at < call->count; at++) {
        if (at + 1 < call->count && slice_is(call->args[at], "ids")) {
            if (!call_at_least(call, call->args[++at], 1, "Number of IDs must be a positive integer", &wanted->count))
                return false;
            if (wanted->count >= call->count - at) {
                return call_refuse(call, "The `numids` parameter must match the number of arguments");
            }
            wanted->ids = call->args + at + 1;
            at += wanted->count;
        } else if (wanted->references || !(wanted->references = reference_rule_named(call->args[at]))) {
            break;
        }
    }
    if (at == call->count && wanted->ids) return true;
    call_syntax_error(call);
    return false;
}

static void xdelex(call *call) {
    key_ref key;
    deletion wanted;
    if (!call_find(call, call->args[1], TYPE_STREAM, &key) || !read_deletion(call, 2, &wanted)) return;
    if (key.entry && !call_ids(call, wanted.ids, wanted.count)) return;
    reply_array(call->reply, wanted.count);
    int64_t count = 0;
    for (size_t i = 0; i < wanted.count; i++) {
        stream_id id = checked_id(wanted.ids[i]);
        if (key.entry && !release_entry(&key, id, wanted.references))
            reply_integer(call->reply, STILL_NEEDED);
        else
            reply_integer(call->reply, key.entry && delete_entry(call, &key, id, &count) ? DELETED : NOT_FOUND);
    }
}

static void xackdel(call *call) {
    group_ref ref;
    deletion wanted;
    if (!call_find_group(call, call->args[1], call->args[2], &ref) || !read_deletion(call, 3, &wanted)) return;
    if (ref.group && !call_ids(call, wanted.ids, wanted.count)) return;
    reply_array(call->reply, wanted.count);
    int64_t count = 0;
    for (size_t i = 0; i < wanted.count; i++) {
        stream_id id = checked_id(wanted.ids[i]);
        if (!ref.group || !store_remove_pending(&ref.key, ref.group, id)) {
            reply_integer(call->reply, NOT_FOUND);
        } else if (release_entry(&ref.key, id, wanted.references)) {
            delete_entry(call, &ref.key, id, &count);
            reply_integer(call->reply, DELETED);
        } else {
            reply_integer(call->reply, STILL_NEEDED);
        }
    }
}

#define DELETING .keys = KEY_AT(1), .flags = WRITES | FAST, .feature_level = STREAMS_FEATURE_LEVEL

static const command rows[] = {
    {"xdel", xdel, .arity = -3, DELETING, .key_use = {KEY_REMOVED_FROM}, .summary = "Delete entries of a stream."},
    {"xdelex", xdelex, .arity = -5, DELETING, .key_use = {KEY_REMOVED_FROM},
     .summary = "Delete entries of a stream, with a rule for those that its groups still need."},
    {"xack", xack, .arity = -4, DELETING, .key_use = {KEY_UPDATED},
     .summary = "Acknowledge a group's pending entries."},
    {"xackdel", xackdel, .arity = -6, DELETING, .key_use = {KEY_UPDATED | KEY_DELETE},
     .summary = "Acknowledge a group's pending entries, and delete them from the stream."},
    {0},
};

const command_family stream_deleting_commands = {GROUP_STREAM, rows};
