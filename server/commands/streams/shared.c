#include "server/commands/streams/shared.h"

static bool find_in_key(call *call, slice name, group_ref *found) {
    if (!call_has_type(call, &found->key, TYPE_STREAM)) return false;
    found->stream = stream_of(found->key.entry);
    found->group = stream_find_group(found->stream, name);
    return true;
}

bool call_find_group(call *call, slice key, slice name, group_ref *found) {
    found->key = call_read_any(call, key);
    return find_in_key(call, name, found);
}

bool call_has_group(call *call, slice name, const char *context, group_ref *found) {
    if (!find_in_key(call, name, found)) return false;
    if (!found->group)
        reply_error(call->reply, "NOGROUP No such key '%.*s' or consumer group '%.*s'%s", SLICE_QUOTE(found->key.key),
                    SLICE_QUOTE(name), context);
    return found->group;
}

bool call_need_group(call *call, slice key, slice name, const char *context, group_ref *found) {
    found->key = call_read_any(call, key);
    return call_has_group(call, name, context, found);
}

void call_no_group_error(call *call) {
    reply_error(call->reply, "NOGROUP No such consumer group '%.*s' for key name '%.*s'", SLICE_QUOTE(call->args[3]),
                SLICE_QUOTE(call->args[2]));
}

bool call_name_fits(call *call, slice name) {
    if (name.length <= STREAM_NAME_LIMIT_BYTES) return true;
    reply_error(call->reply, "ERR the name of a group or a consumer may have at most %d bytes",
                STREAM_NAME_LIMIT_BYTES);
    return false;
}

consumer *call_see_consumer(call *call, group_ref *ref, slice name, bool is_active) {
    consumer *found = group_find_consumer(ref->stream, ref->group, name);
    int64_t now_ms = call->store->now->ms;
    consumer_times times = {now_ms, is_active ? now_ms : found ? found->times.active_ms : NEVER};
    if (found && found->times.seen_ms == times.seen_ms && found->times.active_ms == times.active_ms) return found;
    if (!found) call_label(call, EVENT_XGROUP_CREATECONSUMER);
    return store_put_consumer(&ref->key, ref->group, name, times);
}

reference_rule reference_rule_named(slice word) {
    return slice_is(word, "keepref")  ? KEEP_REFERENCES
           : slice_is(word, "delref") ? DELETE_REFERENCES
           : slice_is(word, "acked")  ? ONLY_ACKNOWLEDGED
                                      : NO_RULE;
}

bool release_entry(key_ref *key, stream_id id, reference_rule rule) {
    if (rule != DELETE_REFERENCES && rule != ONLY_ACKNOWLEDGED) return true;
    const stream *stream = stream_of(key->entry);
    for (consumer_group *group = stream_first_group(stream); group; group = stream_next_group(stream, group)) {
        if (rule == DELETE_REFERENCES)
            store_remove_pending(key, group, id);
        else if (id > group->position.last_id || id_tree_find(&group->pending, id))
            return false;
    }
    return true;
}
