/* A payload is a value's kind, the value as in an RDB file, and a footer. */
#include "server/rdb/dump.h"

#include "server/commands/shared/arguments.h"
#include "server/dispatch/dispatcher.h"
#include "server/rdb/footer.h"
#include "server/rdb/value.h"
#include "server/store/eviction/usage.h"

/* A compressed string up to this size is inflated without asking whether there is room. */
enum { FREELY_INFLATED_BYTES = MIB };

bool dump_append_payload(buffer *bytes, const key_ref *key) {
    size_t start = bytes->length;
    char damage[RDB_DAMAGE_BYTES];
    damage[0] = '\0';
    rdb_style style = {key->store->now, FOR_REDIS, .dictionaries = &key->store->compression.dictionaries,
                       .damage = damage};
    rdb_value_write(bytes, key->entry, &style);
    if (damage[0]) return false;
    rdb_append_footer(bytes, start, rdb_version_for((uint8_t)bytes->data[start]));
    return true;
}

static void dump(call *call) {
    key_ref key = call_find_any(call, call->args[1]);
    if (!key.entry) {
        reply_null(call->reply);
        return;
    }
    buffer payload = {.meter = call->reply->bytes.meter};
    if (dump_append_payload(&payload, &key))
        reply_bulk(call->reply, buffer_slice(&payload));
    else
        call_value_error(call, key.key, DAMAGED_VALUE);
    buffer_free(&payload);
}

typedef struct payload {
    rdb_input input;
    rdb_value value;
    const char *unsupported; /* what it holds, if Lapse has no such type */
} payload;

/* Returns whether the version and the checksum are right. Only then is there anything to free. */
static bool payload_open(payload *payload, const call *call) {
    slice body = call->args[3];
    unsigned version;
    if (!rdb_take_footer(&body, &version)) return false;

    payload->input = rdb_input_of_bytes(body);
    payload->value = rdb_value_reader(&payload->input, &call->store->host.account->clients);
    uint8_t kind = rdb_read_byte(&payload->input);
    payload->unsupported = rdb_unsupported_kind(kind, version);
    if (!payload->unsupported) rdb_value_begin(&payload->value, kind, version);
    return true;
}

/* Once all parts have been read. */
static bool payload_is_valid(const payload *payload) {
    return !payload->input.fault && payload->input.offset == payload->input.size_bytes;
}

/* The error reply if a node of an older release could not hold the value, or NULL. */
static const char *feature_refusal(const payload *payload, const call *call) {
    availability_hooks *availability = call->dispatcher->availability;
    return availability->feature_refusal(availability, payload->value.feature_level);
}

typedef struct estimate {
    store *store;
    size_t bytes;
    bool cannot_fit;
} estimate;

static bool has_room_to_inflate(void *context, size_t bytes) {
    estimate *estimate = context;
    estimate->cannot_fit = bytes > FREELY_INFLATED_BYTES && !eviction_can_fit(estimate->store, estimate->bytes + bytes);
    return !estimate->cannot_fit;
}

/* A payload can expand to far more than its size, so this reads all of it. A damaged one needs no room. */
static size_t restore_growth_bytes(const call *call) {
    payload payload;
    if (!payload_open(&payload, call)) return 0;
    estimate estimate = {call->store, rdb_string_footprint(call->args[1])};
    payload.input.may_inflate = has_room_to_inflate;
    payload.input.context = &estimate;
    while (rdb_value_next(&payload.value))
        estimate.bytes += rdb_value_part_bytes(&payload.value, call->store->host.options);
    rdb_value_free(&payload.value);
    if (estimate.cannot_fit) return (size_t)call->store->host.options->maxmemory_bytes + 1;
    return payload_is_valid(&payload) && !payload.unsupported && !feature_refusal(&payload, call) ? estimate.bytes : 0;
}

static bool restore_condition_fails(const call *call) {
    for (size_t at = 4; at < call->count; at++)
        if (slice_is(call->args[at], "replace")) return false;
    return call_inspect(call, call->args[1]);
}

typedef struct restore_options {
    bool replaces;
    time_form form;
    past_usage usage;
    int64_t deadline_ms;
} restore_options;

static bool read_bounded(call *call, slice text, int64_t most, const char *error, int64_t *value) {
    if (!call_integer(call, text, value)) return false;
    if (*value >= 0 && *value <= most) return true;
    reply_error(call->reply, "ERR Invalid %s", error);
    return false;
}

static bool read_options(call *call, restore_options *options) {
    *options =
        (restore_options){.form = IN_MILLISECONDS, .usage = {USAGE_UNKNOWN, USAGE_UNKNOWN}, .deadline_ms = NEVER};
    past_usage *usage = &options->usage;
    bool is_good = true;
    for (size_t at = 4; at < call->count && is_good; at++) {
        slice word = call->args[at];
        bool has_value = at + 1 < call->count;
        if (slice_is(word, "replace")) {
            options->replaces = true;
        } else if (slice_is(word, "absttl")) {
            options->form = AT_UNIX_MILLISECONDS;
        } else if (slice_is(word, "idletime") && has_value && usage->frequency == USAGE_UNKNOWN) {
            is_good =
                read_bounded(call, call->args[++at], INT64_MAX, "IDLETIME value, must be >= 0", &usage->idle_seconds);
        } else if (slice_is(word, "freq") && has_value && usage->idle_seconds == USAGE_UNKNOWN) {
            is_good = read_bounded(call, call->args[++at], UINT8_MAX, "FREQ value, must be >= 0 and <= 255",
                                   &usage->frequency);
        } else {
            call_syntax_error(call);
            return false;
        }
    }
    return is_good;
}

static bool read_ttl(call *call, restore_options *options) {
    int64_t ttl;
    if (!read_bounded(call, call->args[2], INT64_MAX, "TTL value, must be >= 0", &ttl)) return false;
    return !ttl || call_deadline(call, call->args[2], options->form, &options->deadline_ms);
}

/* A fault may show only at the last part. So the value is built in a store of its own, and copied once it is whole.
 * Without a target, it is only checked. */
static bool put_in_parts(call *call, payload *payload, key_ref *target, int64_t deadline_ms) {
    memory_account account = {.data.parent = &call->store->host.account->clients};
    store_host host = call->store->host;
    host.options = &(store_options){.databases = 1,
                                    .stream_node_entries = host.options->stream_node_entries,
                                    .stream_node_bytes = host.options->stream_node_bytes};
    host.account = &account;
    store *drafts = store_create(host);
    drafts->compression.encoder = call->store->compression.encoder; /* the copy keeps the forms that it chooses */
    key_ref draft = store_locate(drafts, 0, SLICE(""));
    while (rdb_value_next(&payload->value)) rdb_value_put(&payload->value, &draft, deadline_ms);
    bool is_valid = payload_is_valid(payload) && draft.entry;
    if (is_valid && target) store_copy(&draft, target);
    store_destroy(drafts);
    return is_valid;
}

static bool put_at_once(payload *payload, key_ref *target, int64_t deadline_ms) {
    rdb_value *value = &payload->value;
    slice body = slice_after(payload->input.window, payload->input.taken_bytes);
    return value->codec->put_whole && !payload->input.fault &&
           value->codec->put_whole(value, body, &(whole_target){target, deadline_ms});
}

static void restore_into(call *call, payload *payload, key_ref *target, const restore_options *options) {
    int64_t deadline_ms = options->deadline_ms;
    bool is_live = deadline_ms > store_dead_by_ms(call->store);
    if (!(is_live && put_at_once(payload, target, deadline_ms)) &&
        !put_in_parts(call, payload, is_live ? target : NULL, deadline_ms)) {
        reply_error(call->reply, "ERR Bad data format");
        return;
    }
    if (is_live) {
        usage_adopt(call->store, target->entry, options->usage);
        call->dispatcher->availability->note_feature(call->dispatcher->availability, payload->value.feature_level);
    } else if (target->entry) {
        store_delete(target, DELETED_BY_COMMAND);
    }
    reply_ok(call->reply);
}

static void restore_payload(call *call, key_ref *target, const restore_options *options) {
    payload payload;
    if (!payload_open(&payload, call)) {
        reply_error(call->reply, "ERR " BAD_FOOTER_PROBLEM);
        return;
    }
    const char *refusal = feature_refusal(&payload, call);
    if (refusal)
        reply_error(call->reply, "%s", refusal);
    else if (payload.unsupported)
        reply_error(call->reply, "ERR Bad data format: it is %s, which Lapse does not support", payload.unsupported);
    else
        restore_into(call, &payload, target, options);
    rdb_value_free(&payload.value);
}

static void restore(call *call) {
    restore_options options;
    if (!read_options(call, &options)) return;
    key_ref target = call_find_any(call, call->args[1]);
    if (target.entry && !options.replaces)
        reply_error(call->reply, "BUSYKEY Target key name already exists.");
    else if (read_ttl(call, &options))
        restore_payload(call, &target, &options);
}

static const command rows[] = {
    {"dump", dump, .arity = 2, .keys = KEY_AT(1), .flags = READS | NONDETERMINISTIC,
     .summary = "Get a key's value as a payload for RESTORE, here or in Redis."},
    {"restore", restore, .arity = -4, .keys = KEY_AT(1), .key_use = {KEY_REPLACED}, .flags = WRITES | GROWS,
     .event = EVENT_RESTORE, .growth_bytes = restore_growth_bytes, .condition_fails = restore_condition_fails,
     .categories = ACL_DANGEROUS, .summary = "Create a key from a payload of DUMP."},
    {0},
};

const command_family dump_commands = {GROUP_GENERIC, rows};
