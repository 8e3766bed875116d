#include "server/rdb/types/stream_reader.h"

#include <stdlib.h>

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
    noted_pending *all = BUFFER_ITEMS(&value->notes, noted_pending);
    noted_pending *found = state->next_pending < count && all[state->next_pending].id == id ? &all[state->next_pending]
                           : count ? bsearch(&id, all, count, sizeof *found, compare_pending)
                                   : NULL;
    if (!found || found->has_consumer) {
        rdb_fail(value->input, "a consumer's entry is not pending in its group, or has two consumers");
        return;
    }
    found->has_consumer = true;
    state->next_pending = (size_t)(found - all) + 1;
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

static inline pack_item take_item(rdb_value *value, rdb_pack *pack) {
    pack_item item;
    if (listpack_next(pack, &item)) return item;
    rdb_fail(value->input, pack->input.fault ? pack->input.fault : "a stream's node ends too early");
    return (pack_item){0};
}

static inline uint64_t take_number(rdb_value *value, rdb_pack *pack) {
    pack_item item = take_item(value, pack);
    if (item.text.data && !parse_integer(item.text, &item.integer))
        rdb_fail(value->input, "a stream's node has text where a number belongs");
    return (uint64_t)item.integer;
}

/* These two pack `count` names or values. With `in_pairs`, each name is followed by its value. */
static void note_names(rdb_value *value, rdb_pack *pack, uint64_t count, bool in_pairs) {
    fields_append_count(&value->notes, count);
    for (; count && !value->input->fault; count--) {
        char digits[INTEGER_TEXT_BYTES];
        pack_item name = take_item(value, pack);
        fields_append_name(&value->notes, name.text.data ? name.text : format_integer(digits, name.integer));
        if (in_pairs) take_item(value, pack);
    }
}

static void note_values(rdb_value *value, rdb_pack *pack, uint64_t count, bool in_pairs) {
    for (; count && !value->input->fault; count--) {
        if (in_pairs) take_item(value, pack);
        pack_item item = take_item(value, pack);
        if (item.text.data)
            fields_append_value(&value->notes, item.text);
        else
            fields_append_integer(&value->notes, item.integer);
    }
}

static packed_fields read_fields(rdb_value *value, reading *state, bool shares_names) {
    buffer *notes = &value->notes;
    notes->length = state->names_bytes;
    uint64_t count = state->name_count;
    if (!shares_names) {
        count = take_number(value, &state->pack);
        rdb_pack for_names = state->pack;
        note_names(value, &for_names, count, true);
    }
    size_t names_start = shares_names ? 0 : state->names_bytes, values_start = notes->length;
    note_values(value, &state->pack, count, !shares_names);
    return (packed_fields){{notes->data + names_start, values_start - names_start},
                           slice_after(buffer_slice(notes), values_start)};
}

static void read_node(rdb_value *value, reading *state);

/* Reads an entry that has the node's names and only usual items, in a loop that keeps its place in registers. For any
 * other it returns false, and has read nothing. */
static inline bool read_usual_entry(rdb_value *value, reading *state, stream_entry *entry) {
    enum { NUMBERS = 4, LONGEST_VALUE_BYTES = 64 + VALUE_OVERHEAD_BYTES, MOST_FIELDS = 256 };
    slice rest = state->pack.rest;
    pack_item flags, ms, sequence, item;
    if (!listpack_take_usual(&rest, &flags) || flags.integer != PACKED_ENTRY_SHARES_NAMES ||
        !listpack_take_usual(&rest, &ms) || !listpack_take_usual(&rest, &sequence) || ms.text.data ||
        sequence.text.data || state->name_count > MOST_FIELDS)
        return false;
    value->notes.length = state->names_bytes;
    char *start = buffer_reserve(&value->notes, state->name_count * LONGEST_VALUE_BYTES), *end = start;
    for (size_t left = state->name_count; left; left--) {
        if (!listpack_take_usual(&rest, &item)) return false;
        end = item.text.data ? fields_put_value(end, item.text) : fields_put_integer(end, item.integer);
    }
    if (!listpack_take_usual(&rest, &item) || item.text.data) return false;
    listpack_advance(&state->pack, rest, NUMBERS + state->name_count);
    entry->id = stream_id_of(stream_id_ms(state->base) + (uint64_t)ms.integer,
                             stream_id_sequence(state->base) + (uint64_t)sequence.integer);
    entry->fields = (packed_fields){{value->notes.data, state->names_bytes}, {start, (size_t)(end - start)}};
    return true;
}

/* Returns its flags. */
static uint64_t read_any_entry(rdb_value *value, reading *state, stream_entry *entry) {
    rdb_pack *pack = &state->pack;
    uint64_t flags = take_number(value, pack), ms = stream_id_ms(state->base) + take_number(value, pack);
    entry->id = stream_id_of(ms, stream_id_sequence(state->base) + take_number(value, pack));
    entry->fields = read_fields(value, state, flags & PACKED_ENTRY_SHARES_NAMES);
    take_number(value, pack);
    return flags;
}

static void read_entry(rdb_value *value, reading *state) {
    if (!state->entries_left) {
        if (listpack_next_slowly(&state->pack, &(pack_item){0}) || state->pack.input.fault)
            rdb_fail(value->input, "a stream's node misstates its count of entries");
        state->step = read_node;
        return;
    }
    state->entries_left--;
    stream_id last_id = state->entry.id;
    uint64_t flags = read_usual_entry(value, state, &state->entry) ? PACKED_ENTRY_SHARES_NAMES
                                                                   : read_any_entry(value, state, &state->entry);
    packed_fields fields = state->entry.fields;
    if (flags & PACKED_ENTRY_IS_DELETED) {
        state->entry.id = last_id;
        return;
    }
    if (state->entry.id <= last_id) rdb_fail(value->input, "a stream's entries are out of order");
    if (!fields.values.length || fields.names.length + fields.values.length > ENTRY_LIMIT_BYTES)
        rdb_fail(value->input, "a stream's entry has no fields, or is over 512 MB");
    if (!state->length) state->first_ms = stream_id_ms(state->entry.id);
    bool had_node_names = state->has_node_names;
    state->has_node_names = flags & PACKED_ENTRY_SHARES_NAMES;
    if (!(had_node_names && state->has_node_names) &&
        (!state->length || !slice_equals(fields.names, buffer_slice(&value->name)))) {
        if (state->length) state->mixed_until = state->length + NODE_LIMIT_ENTRIES;
        buffer_clear(&value->name);
        buffer_append(&value->name, fields.names);
    }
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
    state->name_count = take_number(value, pack);
    buffer_clear(&value->notes);
    note_names(value, pack, state->name_count, false);
    take_number(value, pack);
    state->names_bytes = value->notes.length;
    state->has_node_names = false;
    state->step = read_entry;
}

bool stream_read_part(rdb_value *value) {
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
