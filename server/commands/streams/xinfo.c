/* XINFO. The third word is the key. */
#include "server/commands/streams/shared.h"

/* How many entries, and pending entries of each group and consumer, FULL lists unless COUNT says otherwise. */
enum { DEFAULT_LISTED = 10 };

/* What the replies about a stream's parts need. */
typedef struct report {
    reply *reply;
    const moment *now;
    const stream *stream;
    const consumer_group *group; /* whose consumers are being listed */
    size_t limit;
} report;

static bool begin_report(call *call, report *report) {
    key_ref key;
    if (!call_find(call, call->args[2], TYPE_STREAM, &key)) return false;
    *report = (struct report){call->reply, call->store->now, stream_of(key.entry)};
    return report->stream || call_refuse(call, "no such key");
}

static void reply_named_id(reply *reply, const char *name, stream_id id) {
    reply_text(reply, name);
    reply_id(reply, id);
}

static void reply_if_known(reply *reply, const char *name, bool is_known, int64_t number) {
    reply_text(reply, name);
    if (is_known)
        reply_integer(reply, number);
    else
        reply_null(reply);
}

/* An array with a map for each of a tree's groups or consumers. `describe` adds `pair_count` pairs after the name. */
static void reply_by_name(const report *report, const id_tree *tree, size_t pair_count,
                          void (*describe)(const struct report *, const void *)) {
    buffer sorted = {.meter = report->reply->bytes.meter};
    sort_by_name(tree, &sorted);
    reply_array(report->reply, tree->count);
    for (size_t i = 0; i < tree->count; i++) {
        const named *each = BUFFER_ITEMS(&sorted, void *)[i];
        reply_map(report->reply, 1 + pair_count);
        reply_text(report->reply, "name");
        reply_bulk(report->reply, name_of(each));
        describe(report, each);
    }
    buffer_free(&sorted);
}

static void reply_position(const report *report, const consumer_group *group) {
    int64_t lag, read = group->position.entries_read;
    bool has_lag = group_lag(report->stream, group, &lag);
    reply_named_id(report->reply, "last-delivered-id", group->position.last_id);
    reply_if_known(report->reply, "entries-read", read != UNKNOWN_COUNT, read);
    reply_if_known(report->reply, "lag", has_lag, lag);
}

static void describe_group(const report *report, const void *item) {
    const consumer_group *group = item;
    reply_named_integer(report->reply, "consumers", (int64_t)group->consumers.count);
    reply_named_integer(report->reply, "pending", (int64_t)group->pending.count);
    reply_position(report, group);
}

static void groups(call *call) {
    report report;
    if (begin_report(call, &report)) reply_by_name(&report, &report.stream->groups, 5, describe_group);
}

static void describe_consumer(const report *report, const void *item) {
    const consumer *consumer = item;
    consumer_times times = consumer->times;
    reply_named_integer(report->reply, "pending", (int64_t)consumer->pending.count);
    reply_named_integer(report->reply, "idle", elapsed_ms(times.seen_ms, report->now->ms));
    reply_named_integer(report->reply, "inactive",
                        times.active_ms == NEVER ? -1 : elapsed_ms(times.active_ms, report->now->ms));
}

static void consumers(call *call) {
    report report;
    if (!begin_report(call, &report)) return;
    const consumer_group *group = stream_find_group(report.stream, call->args[3]);
    if (group)
        reply_by_name(&report, &group->consumers, 3, describe_consumer);
    else
        call_no_group_error(call);
}

/* `ids` are the pending entries of the report's group, which come with their consumers, or those of one consumer. */
static void reply_pending(const report *report, const id_tree *ids) {
    reply *reply = report->reply;
    bool has_consumers = ids == &report->group->pending;
    size_t count = MIN(ids->count, report->limit);
    reply_named_integer(reply, "pel-count", (int64_t)ids->count);
    reply_text(reply, "pending");
    reply_array(reply, count);
    id_walker walker;
    for (const stream_id *id = id_walker_start(&walker, ids, 0); count--; id = id_walker_next(&walker)) {
        const pending_entry *each = has_consumers ? (const void *)id : id_tree_find(&report->group->pending, *id);
        reply_array(reply, 3 + has_consumers);
        reply_id(reply, each->id);
        if (has_consumers) reply_bulk(reply, name_of(&each->consumer->named));
        reply_integer(reply, moment_to_unix_ms(report->now, each->delivered_ms));
        reply_integer(reply, each->deliveries);
    }
}

static void describe_consumer_fully(const report *report, const void *item) {
    const consumer *consumer = item;
    consumer_times times = consumer->times;
    reply_named_integer(report->reply, "seen-time", moment_to_unix_ms(report->now, times.seen_ms));
    reply_named_integer(report->reply, "active-time",
                        times.active_ms == NEVER ? -1 : moment_to_unix_ms(report->now, times.active_ms));
    reply_pending(report, &consumer->pending);
}

static void describe_group_fully(const report *of_stream, const void *item) {
    report report = *of_stream;
    report.group = item;
    reply_position(&report, report.group);
    reply_pending(&report, &report.group->pending);
    reply_text(report.reply, "consumers");
    reply_by_name(&report, &report.group->consumers, 4, describe_consumer_fully);
}

static void reply_end(const report *report, const char *name, bool (*find)(const stream *, id_range, stream_entry *)) {
    stream_entry found;
    reply_text(report->reply, name);
    if (find(report->stream, ALL_IDS, &found))
        entry_writer_add(&(entry_writer){report->reply}, &found);
    else
        reply_null(report->reply);
}

static bool read_limit(call *call, size_t *limit) {
    int64_t count = DEFAULT_LISTED;
    bool has_count = call->count == 6 && slice_is(call->args[4], "count");
    if (!slice_is(call->args[3], "full") || (call->count > 4 && !has_count)) {
        call_subcommand_error(call);
        return false;
    }
    if (has_count && !call_integer(call, call->args[5], &count)) return false;
    *limit = count < 0 ? DEFAULT_LISTED : count ? (size_t)count : SIZE_MAX;
    return true;
}

static void describe_stream(call *call) {
    report report;
    bool is_full = call->count > 3;
    if (!begin_report(call, &report) || (is_full && !read_limit(call, &report.limit))) return;
    reply *reply = call->reply;
    const stream *stream = report.stream;
    reply_map(reply, is_full ? 9 : 10);
    reply_named_integer(reply, "length", (int64_t)stream->length);
    reply_named_integer(reply, "radix-tree-keys", (int64_t)stream->nodes.count);
    reply_named_integer(reply, "radix-tree-nodes", (int64_t)stream->nodes.count + 1);
    reply_named_id(reply, "last-generated-id", stream->counters.last_id);
    reply_named_id(reply, "max-deleted-entry-id", stream->counters.greatest_deleted_id);
    reply_named_integer(reply, "entries-added", stream->counters.added);
    reply_named_id(reply, "recorded-first-entry-id", stream_first_id(stream));
    if (is_full) {
        reply_text(reply, "entries");
        reply_stream_range(reply, stream, ALL_IDS, false, report.limit);
        reply_text(reply, "groups");
        reply_by_name(&report, &stream->groups, 6, describe_group_fully);
    } else {
        reply_named_integer(reply, "groups", (int64_t)stream->groups.count);
        reply_end(&report, "first-entry", stream_first_in);
        reply_end(&report, "last-entry", stream_last_in);
    }
}

static const command subcommands[] = {
    {"stream", describe_stream, .arity = -3, .keys = KEY_AT(2), .flags = READS,
     .summary = "Describe a stream; with FULL, also its entries, groups and consumers."},
    {"groups", groups, .arity = 3, .keys = KEY_AT(2), .flags = READS,
     .summary = "List a stream's groups, and how far behind they are."},
    {"consumers", consumers, .arity = 4, .keys = KEY_AT(2), .flags = READS | NONDETERMINISTIC,
     .summary = "List a group's consumers."},
    {0},
};

static const command rows[] = {
    {"xinfo", .arity = -2, .subcommands = subcommands, .summary = "Inspect a stream."},
    {0},
};

const command_family xinfo_commands = {GROUP_STREAM, rows};
