/* Reads a stream in the RDB format: see stream_format.h. A part is an entry, the counters, a group, a consumer or a
 * pending entry, or nothing where the reader only takes notes.
 *
 * Of the reader's buffers, `name` holds the last entry's names or the group's name, and `scratch` the listpack or the
 * consumer's name. `notes` holds the node's names and the entry, packed; and later the group's pending entries, until
 * their consumers come. */
#include <stdlib.h>

#include "server/rdb/pack.h"
#include "server/rdb/types/stream_format.h"

/* For making room: what these may cost in the store beyond their bytes. */
enum { STREAM_BYTES = 512, NAMED_BYTES = 256 + SHORT_NAME_BYTES, PENDING_BYTES = 128 };

typedef enum part_kind { NOTHING, AN_ENTRY, COUNTERS, A_GROUP, A_CONSUMER, A_PENDING_ENTRY } part_kind;

typedef struct noted_pending {
    stream_id id;
    int64_t delivered_unix_ms, deliveries;
    bool has_consumer;
} noted_pending;

typedef struct reading {
    /* Reads on. It sets `part`, and may name another function for what follows; NULL is the end. */
    void (*step)(rdb_value *value, struct reading *state);
    uint64_t nodes_left, entries_left, groups_left, consumers_left, items_left;
    uint64_t length, pending_with_consumer;
    rdb_pack pack;
    stream_id base;
    size_t names_bytes; /* the node's */
    uint64_t first_ms;
    uint64_t mixed_until; /* a length: up to it, an entry may land in a node of the store that has other names */

    part_kind part;
    stream_entry entry;
    stream_counters counters;
    slice group, consumer;
    group_position position;
    int64_t seen_unix_ms, active_unix_ms;
    const noted_pending *pending;
} reading;

static bool reads(value_type type, uint8_t kind, unsigned version) {
    (void)type;
    return kind == RDB_STREAM || kind == RDB_STREAM_2 || kind == RDB_STREAM_3 ||
           (version != RDB_VALKEY_VERSION && (kind == RDB_STREAM_4 || kind == RDB_STREAM_5));
}

static stream_id read_id(rdb_input *input) {
    uint64_t ms = rdb_read_length(input);
    return stream_id_of(ms, rdb_read_length(input));
}

static stream_id id_of_raw(slice bytes) {
    slice ms = slice_first(bytes, 8);
    return stream_id_of(binary_unsigned(ms, HIGH_BYTE_FIRST),
                        binary_unsigned(slice_after(bytes, ms.length), HIGH_BYTE_FIRST));
}

static slice read_name(rdb_value *value, buffer *kept) {
    slice name = rdb_keep_string(value->input, kept);
    if (name.length > STREAM_NAME_LIMIT_BYTES)
        rdb_fail(value->input, "the name of a stream's group or consumer is over the limit of 4 KB");
    return name;
}

static void read_group(rdb_value *value, reading *state);

/* Lapse has no idempotent producers, so what a stream remembers of them is skipped. */
static void skip_producers(rdb_value *value, reading *state) {
    rdb_input *input = value->input;
    if (state->items_left) {
        state->items_left--;
        rdb_read_string(input, &value->scratch, STRING_LIMIT_BYTES);
        read_id(input);
    } else if (state->consumers_left) {
        state->consumers_left--;
        rdb_read_string(input, &value->scratch, STRING_LIMIT_BYTES);
        state->items_left = rdb_read_length(input);
    } else {
        read_id(input); /* two counts */
        state->step = NULL;
    }
}

static int compare_pending(const void *one, const void *other) {
    stream_id first = *(const stream_id *)one, second = *(const stream_id *)other;
    return (first > second) - (first < second);
}

static void read_consumer(rdb_value *value, reading *state);

static void read_owned_id(rdb_value *value, reading *state) {
    if (!state->items_left) {
        state->step = read_consumer;
        return;
    }
    state->items_left--;
    stream_id id = id_of_raw(rdb_read_bytes(value->input, RAW_ID_BYTES));
    size_t count = BUFFER_COUNT(&value->notes, noted_pending);
    noted_pending *found = count ? bsearch(&id, value->notes.data, count, sizeof *found, compare_pending) : NULL;
    if (!found || found->has_consumer) {
        rdb_fail(value->input, "a consumer's entry is not pending in its group, or has two consumers");
        return;
    }
    found->has_consumer = true;
    state->pending_with_consumer++;
    state->pending = found;
    state->part = A_PENDING_ENTRY;
}

/* In Lapse each pending entry has a consumer, so those that XNACK has released go to one with an empty name. That
 * counts as the group's last consumer. */
static void read_consumer(rdb_value *value, reading *state) {
    rdb_input *input = value->input;
    if (!state->consumers_left) {
        if (state->pending_with_consumer != BUFFER_COUNT(&value->notes, noted_pending))
            rdb_fail(input, "a pending entry has no consumer");
        state->step = read_group;
        return;
    }
    bool is_for_released = !--state->consumers_left && value->kind == RDB_STREAM_5;
    state->consumer = is_for_released ? SLICE("") : read_name(value, &value->scratch);
    state->seen_unix_ms = is_for_released ? 0 : rdb_read_signed(input, 8);
    state->active_unix_ms = is_for_released               ? NEVER_ACTIVE
                            : value->kind >= RDB_STREAM_3 ? rdb_read_signed(input, 8)
                                                          : state->seen_unix_ms;
    state->items_left = rdb_read_length(input);
    state->part = is_for_released && !state->items_left ? NOTHING : A_CONSUMER;
    state->step = read_owned_id;
}

static void note_pending(rdb_value *value, reading *state) {
    rdb_input *input = value->input;
    if (!state->items_left) {
        state->consumers_left = rdb_read_length(input) + (value->kind == RDB_STREAM_5);
        state->step = read_consumer;
        return;
    }
    state->items_left--;
    size_t count = BUFFER_COUNT(&value->notes, noted_pending);
    noted_pending *noted = BUFFER_PUSH(&value->notes, noted_pending);
    *noted = (noted_pending){id_of_raw(rdb_read_bytes(input, RAW_ID_BYTES))};
    noted->delivered_unix_ms = rdb_read_signed(input, 8);
    noted->deliveries = (int64_t)rdb_read_length(input);
    if (count && noted[-1].id >= noted->id) rdb_fail(input, "a group's pending entries are out of order");
}

static void read_group(rdb_value *value, reading *state) {
    rdb_input *input = value->input;
    buffer_clear(&value->notes);
    if (!state->groups_left) {
        state->step = value->kind >= RDB_STREAM_4 ? skip_producers : NULL;
        if (!state->step) return;
        read_id(input); /* two settings */
        state->consumers_left = rdb_read_length(input);
        return;
    }
    state->groups_left--;
    state->group = read_name(value, &value->name);
    state->position.last_id = read_id(input);
    int64_t entries_read = value->kind >= RDB_STREAM_2 ? (int64_t)rdb_read_length(input) : UNKNOWN_COUNT;
    state->position.entries_read = MAX(entries_read, UNKNOWN_COUNT);
    state->items_left = rdb_read_length(input);
    state->pending_with_consumer = 0;
    state->part = A_GROUP;
    state->step = note_pending;
}

static void read_counters(rdb_value *value, reading *state) {
    rdb_input *input = value->input;
    if (rdb_read_length(input) != state->length) rdb_fail(input, "a stream misstates its length");
    state->counters = (stream_counters){read_id(input), .added = (int64_t)state->length};
    if (value->kind >= RDB_STREAM_2) {
        read_id(input); /* of the first entry */
        state->counters.greatest_deleted_id = read_id(input);
        state->counters.added = (int64_t)rdb_read_length(input);
    }
    if (state->counters.last_id < state->entry.id || state->counters.added < 0)
        rdb_fail(input, "a stream misstates its last ID or its count of entries");
    state->groups_left = rdb_read_length(input);
    buffer_clear(&value->name);
    state->part = COUNTERS;
    state->step = read_group;
}

static slice take_item(rdb_value *value, rdb_pack *pack, char digits[static INTEGER_TEXT_BYTES]) {
    slice item;
    if (rdb_pack_next(pack, &item, digits)) return item;
    rdb_fail(value->input, pack->input.fault ? pack->input.fault : "a stream's node ends too early");
    return SLICE("");
}

static uint64_t take_number(rdb_value *value, rdb_pack *pack) {
    char digits[INTEGER_TEXT_BYTES];
    int64_t number = 0;
    if (!parse_integer(take_item(value, pack, digits), &number))
        rdb_fail(value->input, "a stream's node has text where a number belongs");
    return (uint64_t)number;
}

/* Takes `count` runs of `width` items, and packs the item at `chosen` in each. */
static void note_items(rdb_value *value, rdb_pack *pack, uint64_t count, size_t width, size_t chosen,
                       void (*append)(buffer *, slice)) {
    char digits[INTEGER_TEXT_BYTES];
    for (; count && !value->input->fault; count--) {
        for (size_t i = 0; i < width; i++) {
            slice item = take_item(value, pack, digits);
            if (i == chosen) append(&value->notes, item);
        }
    }
}

static packed_fields read_fields(rdb_value *value, reading *state, bool shares_names) {
    buffer *notes = &value->notes;
    notes->length = state->names_bytes;
    uint64_t count = fields_take_count(&(packed_fields){buffer_slice(notes)});
    if (!shares_names) {
        count = take_number(value, &state->pack);
        rdb_pack for_names = state->pack;
        fields_append_count(notes, count);
        note_items(value, &for_names, count, 2, 0, fields_append_name);
    }
    size_t names_start = shares_names ? 0 : state->names_bytes, values_start = notes->length;
    note_items(value, &state->pack, count, shares_names ? 1 : 2, !shares_names, fields_append_value);
    return (packed_fields){{notes->data + names_start, values_start - names_start},
                           slice_after(buffer_slice(notes), values_start)};
}

static void read_node(rdb_value *value, reading *state);

static void read_entry(rdb_value *value, reading *state) {
    rdb_pack *pack = &state->pack;
    if (!state->entries_left) {
        char digits[INTEGER_TEXT_BYTES];
        if (rdb_pack_next(pack, &(slice){0}, digits) || pack->input.fault)
            rdb_fail(value->input, "a stream's node misstates its count of entries");
        state->step = read_node;
        return;
    }
    state->entries_left--;
    uint64_t flags = take_number(value, pack), ms = stream_id_ms(state->base) + take_number(value, pack);
    stream_id id = stream_id_of(ms, stream_id_sequence(state->base) + take_number(value, pack));
    packed_fields fields = read_fields(value, state, flags & PACKED_ENTRY_SHARES_NAMES);
    take_number(value, pack);
    if (flags & PACKED_ENTRY_IS_DELETED) return;
    if (id <= state->entry.id) rdb_fail(value->input, "a stream's entries are out of order");
    if (!fields_are_valid(fields)) rdb_fail(value->input, "a stream's entry has no fields, or is over 512 MB");
    if (!state->length) state->first_ms = ms;
    if (!state->length || !slice_equals(fields.names, buffer_slice(&value->name))) {
        if (state->length) state->mixed_until = state->length + NODE_LIMIT_ENTRIES;
        buffer_clear(&value->name);
        buffer_append(&value->name, fields.names);
    }
    state->entry = (stream_entry){id, fields};
    state->length++;
    state->part = AN_ENTRY;
}

static void read_node(rdb_value *value, reading *state) {
    if (!state->nodes_left) {
        state->step = read_counters;
        return;
    }
    state->nodes_left--;
    slice base = rdb_read_string(value->input, &value->scratch, RAW_ID_BYTES);
    if (base.length != RAW_ID_BYTES) rdb_fail(value->input, "a stream's node does not start with an ID");
    state->base = id_of_raw(base);
    rdb_pack *pack = &state->pack;
    rdb_pack_open(pack, LISTPACK, rdb_read_string(value->input, &value->scratch, PACK_LIMIT_BYTES));
    state->entries_left = take_number(value, pack);
    state->entries_left += take_number(value, pack);
    uint64_t count = take_number(value, pack);
    buffer_clear(&value->notes);
    fields_append_count(&value->notes, count);
    note_items(value, pack, count, 1, 0, fields_append_name);
    take_number(value, pack);
    state->names_bytes = value->notes.length;
    state->step = read_entry;
}

static bool read_part(rdb_value *value) {
    reading *state = value->state;
    if (!value->parts_read) {
        state->nodes_left = rdb_read_length(value->input);
        state->step = read_node;
    }
    if (!state->step) return false;
    state->part = NOTHING;
    state->step(value, state);
    return true;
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

static void put_group(rdb_value *value, const reading *state, key_ref *ref) {
    const stream *stream = stream_of(ref->entry);
    group_position position = state->position;
    if (value->kind == RDB_STREAM)
        position.entries_read = stream_count_up_to(stream, stream_first_id(stream), position.last_id);
    if (stream_find_group(stream, state->group))
        rdb_fail(value->input, "a stream's group occurs twice");
    else
        store_create_group(ref, state->group, position);
}

static void put_in_group(const reading *state, key_ref *ref) {
    const moment *now = ref->store->now;
    consumer_group *group = stream_find_group(stream_of(ref->entry), state->group);
    if (!group) return; /* the key was evicted during the import */
    consumer *owner = group_find_consumer(stream_of(ref->entry), group, state->consumer);
    if (state->part == A_PENDING_ENTRY) {
        const noted_pending *noted = state->pending;
        int64_t delivered_ms = moment_from_unix_ms(now, noted->delivered_unix_ms);
        store_put_pending(ref, group, (pending_entry){noted->id, owner, delivered_ms, noted->deliveries});
    } else if (!owner) {
        int64_t active_ms =
            state->active_unix_ms == NEVER_ACTIVE ? NEVER : moment_from_unix_ms(now, state->active_unix_ms);
        store_put_consumer(ref, group, state->consumer,
                           (consumer_times){moment_from_unix_ms(now, state->seen_unix_ms), active_ms});
    }
}

static void put_part(rdb_value *value, key_ref *ref, int64_t deadline_ms) {
    const reading *state = value->state;
    if (!ref->entry) store_create_value(ref, TYPE_STREAM, deadline_ms);
    if (state->part == AN_ENTRY)
        store_add_stream_entry(ref, &state->entry);
    else if (state->part == COUNTERS)
        store_set_stream_counters(ref, state->counters);
    else if (state->part == A_GROUP)
        put_group(value, state, ref);
    else if (state->part != NOTHING)
        put_in_group(state, ref);
}

static unsigned feature_level(uint8_t kind, unsigned version) {
    (void)kind, (void)version;
    return STREAMS_FEATURE_LEVEL;
}

const rdb_codec stream_codec = {reads,    sizeof(reading),    read_part,    part_bytes,
                                put_part, stream_codec_write, feature_level};
