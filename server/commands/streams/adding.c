/* XADD and XTRIM, which take the same options for trimming, and XSETID. */
#include "server/commands/streams/shared.h"

/* Unless LIMIT says otherwise, an approximate trim removes at most this many nodes' worth of entries, within bounds. */
enum { TRIMMED_NODES = 100, TRIMMED_WITHOUT_NODE_LIMIT = 10000, TRIMMED_AT_MOST = 1000000 };

typedef struct trim_options {
    bool is_wanted, has_limit;
    trim_rule rule;
    reference_rule references;
    bool may_not_create;
    size_t end; /* the position of the first argument that is no option */
} trim_options;

static bool read_size(call *call, slice text, const char *if_negative, size_t *size) {
    int64_t number;
    if (!call_integer(call, text, &number)) return false;
    *size = (size_t)number;
    return number >= 0 || call_refuse(call, if_negative);
}

/* Reads what follows MAXLEN or MINID, and leaves `options->end` at its last word. */
static bool read_threshold(call *call, bool is_by_length, trim_options *options) {
    if (options->is_wanted)
        return call_refuse(call, "syntax error, MAXLEN and MINID options at the same time are not compatible");
    options->is_wanted = true;
    slice next = call->args[++options->end];
    if (options->end + 1 < call->count && (slice_is(next, "~") || slice_is(next, "="))) {
        options->rule.is_whole_nodes = slice_is(next, "~");
        next = call->args[++options->end];
    }
    if (is_by_length) return read_size(call, next, "The MAXLEN argument must be >= 0.", &options->rule.kept_length);
    stream_id first_kept;
    if (!call_id(call, next, &first_kept)) return false;
    options->rule.last_id = first_kept ? first_kept - 1 : 0;
    return true;
}

/* Stops at the first word that is no option. */
static bool read_options(call *call, bool is_adding, trim_options *options) {
    *options = (trim_options){.rule.last_id = STREAM_ID_MAX, .end = 2};
    for (; options->end < call->count; options->end++) {
        slice word = call->args[options->end];
        bool has_value = options->end + 1 < call->count;
        if (has_value && (slice_is(word, "maxlen") || slice_is(word, "minid"))) {
            if (!read_threshold(call, slice_is(word, "maxlen"), options)) return false;
        } else if (has_value && slice_is(word, "limit")) {
            options->has_limit = true;
            if (!read_size(call, call->args[++options->end], "The LIMIT argument must be >= 0.", &options->rule.limit))
                return false;
        } else if (is_adding && slice_is(word, "nomkstream")) {
            options->may_not_create = true;
        } else if (options->references || !(options->references = reference_rule_named(word))) {
            break;
        }
    }
    return true;
}

static bool check_options(call *call, bool is_adding, trim_options *options) {
    trim_rule *rule = &options->rule;
    if (rule->limit && !options->is_wanted)
        return call_refuse(call, "syntax error, LIMIT cannot be used without specifying a trimming strategy");
    if (!is_adding && !options->is_wanted)
        return call_refuse(call, "syntax error, XTRIM must be called with a trimming strategy");
    /* Redis passes an approximate trim on as an exact one, but leaves its LIMIT in. */
    if (call->store->is_replaying) rule->limit = options->has_limit = false;
    if (options->has_limit && !rule->is_whole_nodes)
        return call_refuse(call, "syntax error, LIMIT cannot be used without the special ~ option");
    if (!options->has_limit && rule->is_whole_nodes) {
        size_t node_entries = MIN((size_t)call->store->host.options->stream_node_entries, TRIMMED_AT_MOST);
        rule->limit = node_entries ? MIN(TRIMMED_NODES * node_entries, TRIMMED_AT_MOST) : TRIMMED_WITHOUT_NODE_LIMIT;
    }
    if (!rule->limit) rule->limit = SIZE_MAX;
    return true;
}

/* Removes pending entries from the groups, if they are in the stream and do not exceed `through`. */
static void release_through(key_ref *key, stream_id through) {
    const stream *stream = stream_of(key->entry);
    stream_id first_id = stream_first_id(stream);
    for (consumer_group *group = stream_first_group(stream); group; group = stream_next_group(stream, group)) {
        for (const stream_id *next = id_tree_at_or_after(&group->pending, first_id); next && *next <= through;) {
            stream_id id = *next;
            if (stream_find(stream, id, &(stream_entry){0})) store_remove_pending(key, group, id);
            next = id_tree_after(&group->pending, id);
        }
    }
}

static size_t trim_oldest(call *call, key_ref *key, trim_rule rule, reference_rule references) {
    stream_id through = 0;
    size_t count = stream_measure_trim(stream_of(key->entry), rule, &through);
    if (!count) return 0;
    if (references == DELETE_REFERENCES) release_through(key, through);
    call_label(call, EVENT_XTRIM);
    store_trim_stream(key, through);
    return count;
}

/* Removes the entries in the range that no group needs, as far as the rule allows, and adds them to `*count`. Returns
 * an ID before which it has looked at all of the range's entries. */
static stream_id trim_range(call *call, key_ref *key, trim_rule rule, id_range rest, size_t *count) {
    const stream *stream = stream_of(key->entry);
    stream_entry first;
    while (stream->length > rule.kept_length && *count < rule.limit && rest.first <= rest.last) {
        if (!stream_first_in(stream, rest, &first)) return rest.last == STREAM_ID_MAX ? rest.last : rest.last + 1;
        if (release_entry(key, first.id, ONLY_ACKNOWLEDGED)) {
            if (!(*count)++) call_label(call, EVENT_XTRIM);
            store_remove_stream_entry(key, first.id, true);
        }
        if (first.id == STREAM_ID_MAX) break;
        rest.first = first.id + 1;
    }
    return rest.first;
}

/* The entries before the first pending one go at once. From there to the last that all groups have read, each is
 * looked at, unless it is known to be pending. */
static size_t trim_acknowledged(call *call, key_ref *key, trim_rule rule) {
    stream *stream = stream_of(key->entry);
    stream_id last = rule.last_id;
    for (const consumer_group *group = stream_first_group(stream); group; group = stream_next_group(stream, group)) {
        const stream_id *pending = id_tree_at_or_after(&group->pending, 1);
        last = MIN(last, group->position.last_id);
        rule.last_id = MIN(rule.last_id, pending ? MIN(*pending - 1, last) : last);
    }
    rule.is_whole_nodes = false;
    size_t count = trim_oldest(call, key, rule, KEEP_REFERENCES);
    pending_span *span = &stream->pending_span;
    span->gap.first = trim_range(call, key, rule, (id_range){span->gap.first, MIN(span->gap.last, last)}, &count);
    span->end = trim_range(call, key, rule, (id_range){span->end, last}, &count);
    return count;
}

static size_t trim(call *call, key_ref *key, const trim_options *options) {
    if (options->references == ONLY_ACKNOWLEDGED) return trim_acknowledged(call, key, options->rule);
    return trim_oldest(call, key, options->rule, options->references);
}

static void xtrim(call *call) {
    trim_options options;
    key_ref key;
    if (!read_options(call, false, &options)) return;
    if (options.end < call->count)
        call_syntax_error(call);
    else if (check_options(call, false, &options) && call_find(call, call->args[1], TYPE_STREAM, &key))
        reply_integer(call->reply, key.entry ? (int64_t)trim(call, &key, &options) : 0);
}

/* The IDs that XADD may give the entry: for "*" all from now on, and for "5-*" those of one millisecond. */
static bool read_wanted_ids(call *call, slice text, id_range *wanted) {
    const moment *now = call->store->now;
    if (slice_is(text, "*")) {
        *wanted = (id_range){stream_id_of((uint64_t)MAX(moment_to_unix_ms(now, now->ms), 0), 0), STREAM_ID_MAX};
        return true;
    }
    slice rest = text, ms = slice_take_until(&rest, SLICE("-"));
    bool has_any_sequence = slice_is(rest, "*");
    if (!call_id(call, has_any_sequence ? ms : text, &wanted->first)) return false;
    wanted->last = has_any_sequence ? wanted->first | UINT64_MAX : wanted->first;
    return true;
}

static bool fits_in_an_entry(const slice *words, size_t count) {
    size_t bytes = VARINT_BYTES;
    for (size_t i = 0; i < count; i++) bytes += VARINT_BYTES + words[i].length;
    return bytes <= ENTRY_LIMIT_BYTES;
}

static void add_entry(call *call, key_ref *key, stream_id id, const slice *pairs, size_t count) {
    buffer *packed = &call->store->scratch;
    if (!key->entry) store_create_value(key, TYPE_STREAM, NEVER);
    store_add_stream_entry(key, &(stream_entry){id, fields_pack(packed, pairs, count)});
    buffer_clear(packed);
    reply_id(call->reply, id);
}

static void xadd(call *call) {
    trim_options options;
    id_range wanted = {0};
    if (!read_options(call, true, &options) ||
        (options.end < call->count && !read_wanted_ids(call, call->args[options.end], &wanted)) ||
        !check_options(call, true, &options))
        return;
    size_t first_word = MIN(options.end + 1, call->count), word_count = call->count - first_word;
    if (!word_count || word_count % 2) {
        call_arity_error(call);
        return;
    }
    key_ref key;
    if (!wanted.last) call_refuse(call, "The ID specified in XADD must be greater than 0-0");
    if (!wanted.last || !call_find(call, call->args[1], TYPE_STREAM, &key)) return;

    stream_id last_id = key.entry ? stream_of(key.entry)->counters.last_id : 0;
    if (!key.entry && options.may_not_create) {
        reply_null(call->reply);
    } else if (last_id == STREAM_ID_MAX) {
        call_refuse(call, "The stream has exhausted the last possible ID, unable to add more items");
    } else if (wanted.last <= last_id) {
        call_refuse(call, "The ID specified in XADD is equal or smaller than the target stream top item");
    } else if (!fits_in_an_entry(call->args + first_word, word_count)) {
        call_refuse(call, "Elements are too large to be stored");
    } else {
        add_entry(call, &key, MAX(wanted.first, last_id + 1), call->args + first_word, word_count / 2);
        if (options.is_wanted) trim(call, &key, &options);
    }
}

/* What is not given is 0 for the greatest deleted ID, and UNKNOWN_COUNT for the count. */
static bool read_counters(call *call, stream_counters *given) {
    *given = (stream_counters){.added = UNKNOWN_COUNT};
    if (!call_id(call, call->args[2], &given->last_id)) return false;
    for (size_t at = 3; at < call->count; at += 2) {
        bool has_value = at + 1 < call->count;
        if (has_value && slice_is(call->args[at], "entriesadded")) {
            if (!call_integer(call, call->args[at + 1], &given->added)) return false;
            if (given->added < 0) return call_refuse(call, "entries_added must be positive");
        } else if (has_value && slice_is(call->args[at], "maxdeletedid")) {
            if (!call_id(call, call->args[at + 1], &given->greatest_deleted_id)) return false;
            if (given->last_id < given->greatest_deleted_id)
                return call_refuse(call,
                                   "The ID specified in XSETID is smaller than the provided max_deleted_entry_id");
        } else {
            return call_refuse(call, "syntax error");
        }
    }
    return true;
}

static void xsetid(call *call) {
    stream_counters given;
    key_ref key;
    if (!read_counters(call, &given) || !call_find(call, call->args[1], TYPE_STREAM, &key)) return;
    const stream *stream = stream_of(key.entry);
    if (!stream) {
        call_refuse(call, "no such key");
    } else if (given.last_id < stream->counters.greatest_deleted_id) {
        call_refuse(call, "The ID specified in XSETID is smaller than current max_deleted_entry_id");
    } else if (given.last_id < stream_last_id(stream)) {
        call_refuse(call, "The ID specified in XSETID is smaller than the target stream top item");
    } else if (given.added != UNKNOWN_COUNT && (size_t)given.added < stream->length) {
        call_refuse(call, "The entries_added specified in XSETID is smaller than the target stream length");
    } else {
        if (given.added == UNKNOWN_COUNT) given.added = stream->counters.added;
        if (!given.greatest_deleted_id) given.greatest_deleted_id = stream->counters.greatest_deleted_id;
        store_set_stream_counters(&key, given);
        reply_ok(call->reply);
    }
}

static const command rows[] = {
    {"xadd", xadd, .arity = -5, .keys = KEY_AT(1), .key_use = {KEY_UPDATED}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_XADD, .feature_level = STREAMS_FEATURE_LEVEL,
     .summary = "Add an entry to a stream, and optionally trim it."},
    {"xtrim", xtrim, .arity = -4, .keys = KEY_AT(1), .key_use = {KEY_REMOVED_FROM}, .flags = WRITES,
     .feature_level = STREAMS_FEATURE_LEVEL, .summary = "Remove a stream's oldest entries."},
    {"xsetid", xsetid, .arity = -3, .keys = KEY_AT(1), .key_use = {KEY_UPDATED}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_XSETID, .feature_level = STREAMS_FEATURE_LEVEL,
     .summary = "Set a stream's last ID, and its counts of past entries."},
    {0},
};

const command_family stream_adding_commands = {GROUP_STREAM, rows};
