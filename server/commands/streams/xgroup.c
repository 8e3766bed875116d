/* XGROUP. The third word is the key, and the fourth the group. */
#include "server/commands/streams/shared.h"

typedef struct group_options {
    bool may_create_stream;
    int64_t entries_read;
} group_options;

static bool read_options(call *call, bool is_creating, group_options *options) {
    *options = (group_options){.entries_read = UNKNOWN_COUNT};
    for (size_t at = 5; at < call->count; at++) {
        if (is_creating && slice_is(call->args[at], "mkstream")) {
            options->may_create_stream = true;
        } else if (at + 1 == call->count || !slice_is(call->args[at], "entriesread")) {
            call_subcommand_error(call);
            return false;
        } else if (!call_integer(call, call->args[++at], &options->entries_read)) {
            return false;
        } else if (options->entries_read < UNKNOWN_COUNT) {
            return call_refuse(call, "value for ENTRIESREAD must be positive or -1");
        }
    }
    return true;
}

typedef enum requirement { NEEDS_NOTHING, NEEDS_STREAM, NEEDS_GROUP } requirement;

static bool find(call *call, requirement needs, group_ref *ref) {
    if (!call_find(call, call->args[2], TYPE_STREAM, &ref->key)) return false;
    ref->stream = stream_of(ref->key.entry);
    ref->group = stream_find_group(ref->stream, call->args[3]);
    if (!ref->stream && needs != NEEDS_NOTHING)
        reply_error(call->reply, "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may "
                                 "want to use the MKSTREAM option to create an empty stream automatically.");
    else if (!ref->group && needs == NEEDS_GROUP)
        call_no_group_error(call);
    else
        return true;
    return false;
}

/* Checks that no option is repeated, and reads the fifth word. "$" is the stream's last ID. */
static bool read_position(call *call, size_t most_words, bool (*read_id)(struct call *, slice, stream_id *),
                          const stream *stream, stream_id *id) {
    if (call->count > most_words) {
        call_subcommand_error(call);
        return false;
    }
    *id = stream ? stream->counters.last_id : 0;
    return slice_is(call->args[4], "$") || read_id(call, call->args[4], id);
}

static void create(call *call) {
    group_options options;
    group_ref ref;
    stream_id id;
    if (!read_options(call, true, &options) ||
        !find(call, options.may_create_stream ? NEEDS_NOTHING : NEEDS_STREAM, &ref) ||
        !read_position(call, 8, call_id, ref.stream, &id) || !call_name_fits(call, call->args[3]))
        return;
    if (ref.group) {
        reply_error(call->reply, "BUSYGROUP Consumer Group name already exists");
        return;
    }
    if (!ref.stream) store_create_value(&ref.key, TYPE_STREAM, NEVER);
    store_create_group(&ref.key, call->args[3], (group_position){id, options.entries_read});
    reply_ok(call->reply);
}

static void setid(call *call) {
    group_options options;
    group_ref ref;
    stream_id id;
    if (!read_options(call, false, &options) || !find(call, NEEDS_GROUP, &ref) ||
        !read_position(call, 7, call_id_or_extreme, ref.stream, &id))
        return;
    store_move_group(&ref.key, ref.group, (group_position){id, options.entries_read});
    reply_ok(call->reply);
}

static void destroy(call *call) {
    group_ref ref;
    if (!find(call, NEEDS_STREAM, &ref)) return;
    reply_integer(call->reply, ref.group != NULL);
    if (ref.group) store_remove_group(&ref.key, ref.group);
}

static void createconsumer(call *call) {
    group_ref ref;
    if (!find(call, NEEDS_GROUP, &ref) || !call_name_fits(call, call->args[4])) return;
    bool is_new = !group_find_consumer(ref.stream, ref.group, call->args[4]);
    if (is_new) call_see_consumer(call, &ref, call->args[4], false);
    reply_integer(call->reply, is_new);
}

static void delconsumer(call *call) {
    group_ref ref;
    if (!find(call, NEEDS_GROUP, &ref)) return;
    consumer *found = group_find_consumer(ref.stream, ref.group, call->args[4]);
    reply_integer(call->reply, found ? (int64_t)found->pending.count : 0);
    if (found) store_remove_consumer(&ref.key, ref.group, found);
}

#define ON_A_GROUP .keys = KEY_AT(2), .feature_level = STREAMS_FEATURE_LEVEL

static const command subcommands[] = {
    {"create", create, .arity = -5, ON_A_GROUP, .key_use = {KEY_ADDED_TO}, .flags = WRITES | GROWS,
     .event = EVENT_XGROUP_CREATE, .summary = "Create a consumer group."},
    {"setid", setid, .arity = -5, ON_A_GROUP, .key_use = {KEY_UPDATED}, .flags = WRITES, .event = EVENT_XGROUP_SETID,
     .summary = "Set the ID after which a group reads."},
    {"destroy", destroy, .arity = 4, ON_A_GROUP, .key_use = {KEY_REMOVED_FROM}, .flags = WRITES,
     .event = EVENT_XGROUP_DESTROY, .summary = "Remove a group, with its consumers and pending entries."},
    {"createconsumer", createconsumer, .arity = 5, ON_A_GROUP, .key_use = {KEY_ADDED_TO}, .flags = WRITES | GROWS,
     .summary = "Add a consumer to a group."},
    {"delconsumer", delconsumer, .arity = 5, ON_A_GROUP, .key_use = {KEY_REMOVED_FROM}, .flags = WRITES,
     .event = EVENT_XGROUP_DELCONSUMER, .summary = "Remove a consumer, with its pending entries."},
    {0},
};

static const command rows[] = {
    {"xgroup", .arity = -2, .subcommands = subcommands, .summary = "Manage a stream's consumer groups."},
    {0},
};

const command_family xgroup_commands = {GROUP_STREAM, rows};
