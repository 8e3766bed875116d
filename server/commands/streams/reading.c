/* XREAD and XREADGROUP. A handler that finds nothing may block its client, and is run again once `has_answer` says that
 * it would reply. So an entry wakes one consumer of a group, however many wait. */
#include "server/commands/shared/arguments.h"
#include "server/commands/streams/shared.h"
#include "server/dispatch/dispatcher.h"

#define NO_WAIT (-1)

typedef struct read_request {
    bool has_group, skips_pending;
    slice group, consumer;
    size_t limit;
    int64_t timeout_ms; /* or NO_WAIT */
    const slice *keys, *ids;
    size_t count; /* of the keys, and of the IDs */
} read_request;

static bool read_timeout(call *call, slice text, int64_t *timeout_ms) {
    const moment *now = call->store->now;
    return call_timeout_ms(call, text, timeout_ms) &&
           (*timeout_ms <= INT64_MAX - moment_to_unix_ms(now, now->ms) || call_refuse(call, "timeout is out of range"));
}

/* The words from `at` on are the keys, and then their IDs. */
static bool read_streams(call *call, size_t at, read_request *request) {
    request->count = (call->count - at) / 2;
    request->keys = call->args + at;
    request->ids = request->keys + request->count;
    if ((call->count - at) % 2) {
        reply_error(call->reply,
                    "ERR Unbalanced '%s' list of streams: for each stream key an ID or '%c' must be specified.",
                    call_name(call), request->has_group ? '>' : '$');
        return false;
    }
    return !request->has_group || request->group.data || call_refuse(call, "Missing GROUP option for XREADGROUP");
}

/* It cannot fail for a request that `is_waiting`. Its timeout is skipped, since the range of those shrinks with time.
 */
static bool read_request_of(call *call, bool has_group, bool is_waiting, read_request *request) {
    *request = (read_request){has_group, .limit = SIZE_MAX, .timeout_ms = NO_WAIT};
    for (size_t at = 1; at < call->count; at++) {
        slice word = call->args[at];
        size_t left = call->count - at - 1;
        if (left && slice_is(word, "streams")) return read_streams(call, at + 1, request);
        if (left && slice_is(word, "count")) {
            int64_t count;
            if (!call_integer(call, call->args[++at], &count)) return false;
            request->limit = count > 0 ? (size_t)count : SIZE_MAX;
        } else if (left && slice_is(word, "block")) {
            slice text = call->args[++at];
            if (!is_waiting && !read_timeout(call, text, &request->timeout_ms)) return false;
        } else if (left >= 2 && slice_is(word, "group")) {
            if (!has_group)
                return call_refuse(call, "The GROUP option is only supported by XREADGROUP. You called XREAD instead.");
            request->group = call->args[++at];
            request->consumer = call->args[++at];
        } else if (slice_is(word, "noack")) {
            if (!has_group)
                return call_refuse(call, "The NOACK option is only supported by XREADGROUP. You called XREAD instead.");
            request->skips_pending = true;
        } else {
            break;
        }
    }
    return call_refuse(call, "syntax error");
}

/* The keys that have been answered so far. In RESP3 they are a map, and otherwise an array of pairs. */
typedef struct answers {
    reply *reply;
    size_t mark, count;
} answers;

static void begin_answer(answers *answers, slice key) {
    reply *reply = answers->reply;
    if (!answers->count++) (reply->protocol == 3 ? reply_map : reply_array)(reply, 1);
    if (reply->protocol != 3) reply_array(reply, 2);
    reply_bulk(reply, key);
}

static void finish(call *call, const read_request *request, const answers *answers,
                   void (*block)(struct call *, const read_request *)) {
    if (answers->count)
        reply_recount(call->reply, answers->mark, 1, answers->count);
    else if (request->timeout_ms != NO_WAIT && call->origin == FROM_CLIENT)
        block(call, request);
    else
        reply_null_array(call->reply);
}

/* Finds the IDs that XREAD's argument asks for, and returns whether the stream has any. `stream` may be NULL. */
static bool find_unread(const stream *stream, slice after, id_range *range) {
    if (!stream || slice_is(after, "$")) return false;
    *range = slice_is(after, "+") ? (id_range){stream_last_id(stream), STREAM_ID_MAX} : ids_after(checked_id(after));
    return stream_first_in(stream, *range, &(stream_entry){0});
}

static const stream *inspect_stream(const call *call, slice key) {
    const entry *found = call_inspect(call, key);
    return found && found->type == TYPE_STREAM ? stream_of(found) : NULL;
}

static bool xread_has_answer(call *call) {
    read_request request;
    read_request_of(call, false, true, &request);
    for (size_t i = 0; i < request.count; i++)
        if (find_unread(inspect_stream(call, request.keys[i]), request.ids[i], &(id_range){0})) return true;
    return false;
}

/* The command that waits has, for each "$", the ID that it means now. */
static void block_xread(call *call, const read_request *request) {
    meter *meter = call->reply->bytes.meter;
    size_t bytes = call->count * sizeof(slice) + request->count * ID_TEXT_BYTES;
    slice *args = memcpy(memory_allocate(meter, bytes), call->args, call->count * sizeof(slice));
    slice *ids = args + (request->ids - call->args);
    char *texts = (char *)(args + call->count);
    for (size_t i = 0; i < request->count; i++) {
        if (!slice_is(ids[i], "$")) continue;
        const stream *stream = inspect_stream(call, request->keys[i]);
        ids[i] = format_id(texts + i * ID_TEXT_BYTES, stream ? stream->counters.last_id : 0);
    }
    struct call waiting = *call;
    waiting.args = args;
    call->dispatcher->block(&waiting, (wanted_keys){TYPE_STREAM, request->keys, request->count, xread_has_answer},
                            request->timeout_ms);
    memory_free(meter, args, bytes);
}

static bool check_xread_id(call *call, slice text) {
    if (slice_is(text, ">"))
        return call_refuse(call,
                           "The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> "
                           "option.");
    return slice_is(text, "$") || slice_is(text, "+") || call_ids(call, &text, 1);
}

static void xread(call *call) {
    read_request request;
    key_ref key;
    if (!read_request_of(call, false, false, &request)) return;
    for (size_t i = 0; i < request.count; i++)
        if (!call_find(call, request.keys[i], TYPE_STREAM, &key) || !check_xread_id(call, request.ids[i])) return;
    answers answers = {call->reply, reply_mark(call->reply)};
    for (size_t i = 0; i < request.count; i++) {
        const stream *stream = stream_of(call_find_any(call, request.keys[i]).entry);
        id_range range;
        if (!find_unread(stream, request.ids[i], &range)) continue;
        begin_answer(&answers, request.keys[i]);
        reply_stream_range(call->reply, stream, range, false, request.limit);
        if (!call_reply_fits(call, answers.mark)) return;
    }
    finish(call, &request, &answers, block_xread);
}

static bool has_undelivered(const stream *stream, const consumer_group *group) {
    return stream_first_in(stream, ids_after(group->position.last_id), &(stream_entry){0});
}

/* An error, for a key or a group that is gone, is an answer too. A consumer that is gone is woken to be created again.
 */
static bool xreadgroup_has_answer(call *call) {
    read_request request;
    read_request_of(call, true, true, &request);
    for (size_t i = 0; i < request.count; i++) {
        const stream *stream = inspect_stream(call, request.keys[i]);
        const consumer_group *group = stream_find_group(stream, request.group);
        if (!group || has_undelivered(stream, group) || !group_find_consumer(stream, group, request.consumer))
            return true;
    }
    return false;
}

static void block_xreadgroup(call *call, const read_request *request) {
    wanted_keys wanted = {TYPE_STREAM, request->keys, request->count, xreadgroup_has_answer, .minds_loss = true};
    call->dispatcher->block(call, wanted, request->timeout_ms);
}

/* Delivers the entries that the group has not had yet, if there are any. */
static void deliver_new(call *call, const read_request *request, group_ref *ref, answers *answers) {
    group_position position = ref->group->position;
    stream_walker walker;
    stream_entry each;
    stream_walk(&walker, ref->stream, ids_after(position.last_id), false);
    bool has_entry = stream_next(&walker, &each), adds_pending = !request->skips_pending;
    consumer *consumer = call_see_consumer(call, ref, request->consumer, has_entry && adds_pending);
    if (!has_entry) return;

    begin_answer(answers, ref->key.key);
    size_t mark = reply_mark(call->reply), most = MIN(request->limit, ref->stream->length), count = 0;
    reply_array(call->reply, most);
    stream_id first_id = stream_first_id(ref->stream);
    entry_writer writer = {call->reply};
    do {
        entry_writer_add(&writer, &each);
        position = group_advance(ref->stream, first_id, position, each.id);
        if (adds_pending)
            store_put_pending(&ref->key, ref->group, (pending_entry){each.id, consumer, call->store->now->ms, 1});
    } while (++count < most && !(adds_pending && overdraft_is_spent(call->store)) && stream_next(&walker, &each));
    store_move_group(&ref->key, ref->group, position);
    reply_recount(call->reply, mark, most, count);
}

/* Delivers the consumer's own pending entries again. One that has been deleted has no fields. */
static void deliver_again(call *call, const read_request *request, group_ref *ref, stream_id after) {
    consumer *consumer = call_see_consumer(call, ref, request->consumer, false);
    size_t mark = reply_mark(call->reply), count = 0;
    entry_writer writer = {call->reply};
    for (const stream_id *id; count < request->limit && (id = id_tree_after(&consumer->pending, after)); count++) {
        after = *id;
        stream_entry found;
        if (!stream_find(ref->stream, after, &found)) {
            reply_array(call->reply, 2);
            reply_id(call->reply, after);
            reply_null_array(call->reply);
            continue;
        }
        entry_writer_add(&writer, &found);
        int64_t deliveries = ((const pending_entry *)id_tree_find(&ref->group->pending, after))->deliveries;
        store_put_pending(&ref->key, ref->group,
                          (pending_entry){after, consumer, call->store->now->ms, saturating_add(deliveries, 1)});
    }
    reply_header_at(call->reply, mark, reply_array, count);
}

static bool check_group_read(call *call, const read_request *request, size_t index, group_ref *ref) {
    slice text = request->ids[index];
    if (!call_need_group(call, request->keys[index], request->group, " in XREADGROUP with GROUP option", ref))
        return false;
    if (slice_is(text, "$") || slice_is(text, "+")) {
        reply_error(call->reply,
                    "ERR The %c ID is meaningless in the context of XREADGROUP: you want to read the history of this "
                    "consumer by specifying a proper ID, or use the > ID to get new messages. The %c ID would just "
                    "return an empty result set.",
                    *text.data, *text.data);
        return false;
    }
    if (!slice_is(text, ">") && !call_ids(call, &text, 1)) return false;
    if (!overdraft_is_spent(call->store)) return true;
    bool would_add = slice_is(text, ">") && !request->skips_pending && has_undelivered(ref->stream, ref->group);
    if (!would_add && group_find_consumer(ref->stream, ref->group, request->consumer)) return true;
    reply_error(call->reply, PENDING_OOM_ERROR);
    return false;
}

static void xreadgroup(call *call) {
    read_request request;
    group_ref ref;
    if (!read_request_of(call, true, false, &request) || !call_name_fits(call, request.consumer)) return;
    for (size_t i = 0; i < request.count; i++)
        if (!check_group_read(call, &request, i, &ref)) return;
    answers answers = {call->reply, reply_mark(call->reply)};
    for (size_t i = 0; i < request.count; i++) {
        if (request.count > 1) call_find_group(call, request.keys[i], request.group, &ref);
        if (slice_is(request.ids[i], ">")) {
            deliver_new(call, &request, &ref, &answers);
            continue;
        }
        begin_answer(&answers, request.keys[i]);
        deliver_again(call, &request, &ref, checked_id(request.ids[i]));
        if (!call_reply_fits(call, answers.mark)) return;
    }
    finish(call, &request, &answers, block_xreadgroup);
}

static const command rows[] = {
    {"xread", xread, .arity = -4, .keys = KEYS_AFTER_STREAMS_FROM(1), .flags = READS | BLOCKS,
     .summary = "Get the entries after an ID from several streams, or wait for some."},
    {"xreadgroup", xreadgroup, .arity = -7, .keys = KEYS_AFTER_STREAMS_FROM(4), .key_use = {KEY_READ},
     .flags = WRITES | BLOCKS, .feature_level = STREAMS_FEATURE_LEVEL,
     .summary = "Get entries as a consumer of a group, or wait for some."},
    {0},
};

const command_family stream_reading_commands = {GROUP_STREAM, rows};
