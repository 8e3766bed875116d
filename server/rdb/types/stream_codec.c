/* Puts the parts of a stream in the RDB format into the store. */
#include "server/rdb/types/stream_reader.h"

/* For making room: what these may cost in the store beyond their bytes. */
enum { STREAM_BYTES = 512, NAMED_BYTES = 256 + SHORT_NAME_BYTES, PENDING_BYTES = 128 };

static bool reads(value_type type, uint8_t kind, unsigned version) {
    (void)type;
    return kind == RDB_STREAM || kind == RDB_STREAM_2 || kind == RDB_STREAM_3 ||
           (version != RDB_VALKEY_VERSION && (kind == RDB_STREAM_4 || kind == RDB_STREAM_5));
}

static size_t part_bytes(const rdb_value *value, const store_options *options) {
    const reading *state = value->state;
    node_limits limits = {options->stream_node_entries, options->stream_node_bytes};
    switch (state->part) {
    case AN_ENTRY:
        return stream_entry_footprint(&state->entry, state->first_ms, state->length <= state->mixed_until, limits);
    case COUNTERS: return STREAM_BYTES;
    case A_GROUP: return memory_footprint(NAMED_BYTES + state->group.length);
    case A_CONSUMER: return memory_footprint(NAMED_BYTES + state->consumer.length);
    case A_PENDING_ENTRY: return PENDING_BYTES;
    default: return 0;
    }
}

/* These three give the part as the store holds it. */

static group_position position_in(const stream *stream, const rdb_value *value) {
    group_position position = ((const reading *)value->state)->position;
    if (value->kind == RDB_STREAM)
        position.entries_read = stream_count_up_to(stream, stream_first_id(stream), position.last_id);
    return position;
}

static consumer_times times_of(const reading *state, const moment *now) {
    return (consumer_times){moment_from_unix_ms(now, state->seen_unix_ms),
                            state->active_unix_ms == NEVER_ACTIVE ? NEVER
                                                                  : moment_from_unix_ms(now, state->active_unix_ms)};
}

static pending_entry pending_of(const reading *state, consumer *owner, const moment *now) {
    const noted_pending *noted = state->pending;
    return (pending_entry){noted->id, owner, moment_from_unix_ms(now, noted->delivered_unix_ms), noted->deliveries};
}

static bool is_new_group(const stream *stream, rdb_value *value) {
    return !stream_find_group(stream, ((const reading *)value->state)->group) ||
           rdb_fail(value->input, "a stream's group occurs twice");
}

static void put_in_group(const reading *state, key_ref *ref) {
    consumer_group *group = stream_find_group(stream_of(ref->entry), state->group);
    if (!group) return; /* the key was evicted during the import */
    consumer *owner = group_find_consumer(stream_of(ref->entry), group, state->consumer);
    if (state->part == A_PENDING_ENTRY)
        store_put_pending(ref, group, pending_of(state, owner, ref->store->now));
    else if (!owner)
        store_put_consumer(ref, group, state->consumer, times_of(state, ref->store->now));
}

static void put_part(rdb_value *value, key_ref *ref, int64_t deadline_ms) {
    const reading *state = value->state;
    if (!ref->entry) store_create_value(ref, TYPE_STREAM, deadline_ms);
    if (state->part == AN_ENTRY)
        store_add_stream_entry(ref, &state->entry);
    else if (state->part == COUNTERS)
        store_set_stream_counters(ref, state->counters);
    else if (state->part == A_GROUP && is_new_group(stream_of(ref->entry), value))
        store_create_group(ref, state->group, position_in(stream_of(ref->entry), value));
    else if (state->part == A_CONSUMER || state->part == A_PENDING_ENTRY)
        put_in_group(state, ref);
}

/* A stream that no key holds yet, and where its next part goes. */
typedef struct draft {
    stream *stream;
    node_item *last;
    consumer_group *group;
    consumer *consumer;
} draft;

static void draft_entry(draft *draft, const reading *state, node_limits limits) {
    stream *stream = draft->stream;
    meter *meter = &stream->base.meter;
    if (draft->last && stream_node_append(draft->last, &state->entry, limits, meter)) {
        stream->length++;
        return;
    }
    stream_insert_node(stream, state->entry.id, stream_node_create(&state->entry, draft->last, meter));
    draft->last = id_tree_last(&stream->nodes);
    if (stream->length == 1) stream_node_set_room(draft->last, MIN(state->pack.rest.length, NODE_LIMIT_BYTES), meter);
}

static void draft_part(draft *draft, rdb_value *value, const moment *now) {
    const reading *state = value->state;
    stream *stream = draft->stream;
    if (state->part == COUNTERS) {
        stream->counters = state->counters;
        if (draft->last) stream_node_set_room(draft->last, 0, &stream->base.meter);
    } else if (state->part == A_GROUP && is_new_group(stream, value)) {
        draft->group = stream_add_group(stream, state->group);
        draft->group->position = position_in(stream, value);
    } else if (state->part == A_CONSUMER &&
               !(draft->consumer = group_find_consumer(stream, draft->group, state->consumer))) {
        draft->consumer = group_add_consumer(stream, draft->group, state->consumer);
        draft->consumer->times = times_of(state, now);
    } else if (state->part == A_PENDING_ENTRY) {
        group_put_pending(stream, draft->group, NULL, pending_of(state, draft->consumer, now));
    }
}

static bool put_whole(rdb_value *value, slice body, const whole_target *target) {
    const store *store = target->ref->store;
    node_limits limits = {store->host.options->stream_node_entries, store->host.options->stream_node_bytes};
    rdb_input input = rdb_input_of_bytes(body), *outer = value->input;
    value->input = &input;
    const reading *state = value->state;
    draft draft = {stream_create(store->host.secret)};
    for (; stream_read_part(value) && !input.fault; value->parts_read++) {
        if (state->part == AN_ENTRY)
            draft_entry(&draft, state, limits);
        else
            draft_part(&draft, value, store->now);
    }
    value->input = outer;
    if (!input.fault && input.offset == body.length) {
        store_put_stream(whole_target_claim(target), draft.stream, target->deadline_ms);
        return true;
    }
    operations_of(TYPE_STREAM)->free(&draft.stream->base);
    rdb_value_begin(value, value->kind, value->version);
    return false;
}

static unsigned feature_level(uint8_t kind, unsigned version) {
    (void)kind, (void)version;
    return STREAMS_FEATURE_LEVEL;
}

const rdb_codec stream_codec = {reads,    sizeof(reading),    stream_read_part, part_bytes,
                                put_part, stream_codec_write, feature_level,    put_whole};
