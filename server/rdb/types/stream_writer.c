/* Writes a stream as the third kind of stream_format.h. That is the oldest that loses nothing. */
#include "server/rdb/output.h"
#include "server/rdb/pack.h"
#include "server/rdb/types/stream_format.h"

static void write_id(buffer *payload, stream_id id) {
    rdb_write_length(payload, stream_id_ms(id));
    rdb_write_length(payload, stream_id_sequence(id));
}

void stream_write_raw_id(buffer *payload, stream_id id) {
    rdb_write_word(payload, stream_id_ms(id), HIGH_BYTE_FIRST);
    rdb_write_word(payload, stream_id_sequence(id), HIGH_BYTE_FIRST);
}

static void write_time(buffer *payload, int64_t unix_ms) { rdb_write_word(payload, (uint64_t)unix_ms, LOW_BYTE_FIRST); }

static void pack_entry(listpack_writer *pack, const stream_entry *entry, stream_id base, bool shares_names) {
    packed_fields rest = entry->fields;
    int64_t count = (int64_t)fields_take_count(&rest);
    listpack_add_integer(pack, shares_names ? PACKED_ENTRY_SHARES_NAMES : 0);
    listpack_add_integer(pack, (int64_t)(stream_id_ms(entry->id) - stream_id_ms(base)));
    listpack_add_integer(pack, (int64_t)(stream_id_sequence(entry->id) - stream_id_sequence(base)));
    if (!shares_names) listpack_add_integer(pack, count);
    for (int64_t i = 0, integer; i < count; i++) {
        slice text;
        if (!shares_names && fields_take_name(&rest, &text)) listpack_add(pack, text);
        fields_take_text_or_integer(&rest, &text, &integer);
        if (text.data)
            listpack_add(pack, text);
        else
            listpack_add_integer(pack, integer);
    }
    listpack_add_integer(pack, shares_names ? 3 + count : 4 + 2 * count);
}

void stream_write_node(buffer *payload, const stream *stream, const node_item *item, buffer *scratch) {
    size_t count = item->node->count;
    stream_walker walker;
    stream_walk(&walker, stream, (id_range){item->base, STREAM_ID_MAX}, false);
    stream_entry first, each;
    stream_next(&walker, &first);
    rdb_write_length(payload, RAW_ID_BYTES);
    stream_write_raw_id(payload, first.id);

    listpack_writer pack = listpack_begin(scratch);
    packed_fields rest = first.fields;
    listpack_add_integer(&pack, (int64_t)count);
    listpack_add_integer(&pack, 0);
    listpack_add_integer(&pack, (int64_t)fields_take_count(&rest));
    for (slice name; fields_take_name(&rest, &name);) listpack_add(&pack, name);
    listpack_add_integer(&pack, 0);
    pack_entry(&pack, &first, first.id, true);
    while (--count && stream_next(&walker, &each))
        pack_entry(&pack, &each, first.id,
                   each.fields.names.data == first.fields.names.data ||
                       slice_equals(each.fields.names, first.fields.names));
    rdb_write_string(payload, listpack_end(&pack));
}

void stream_write_consumer_head(buffer *payload, const consumer *consumer, const moment *now) {
    consumer_times times = consumer->times;
    rdb_write_string(payload, name_of(&consumer->named));
    write_time(payload, moment_to_unix_ms(now, times.seen_ms));
    write_time(payload, times.active_ms == NEVER ? NEVER_ACTIVE : moment_to_unix_ms(now, times.active_ms));
    rdb_write_length(payload, consumer->pending.count);
}

void stream_write_group_head(buffer *payload, const consumer_group *group) {
    rdb_write_string(payload, name_of(&group->named));
    write_id(payload, group->position.last_id);
    rdb_write_length(payload, (uint64_t)group->position.entries_read);
    rdb_write_length(payload, group->pending.count);
}

void stream_write_pending(buffer *payload, const pending_entry *pending, const moment *now) {
    stream_write_raw_id(payload, pending->id);
    write_time(payload, moment_to_unix_ms(now, pending->delivered_ms));
    rdb_write_length(payload, (uint64_t)pending->deliveries);
}

static void write_consumer(buffer *payload, const consumer *consumer, const moment *now) {
    stream_write_consumer_head(payload, consumer, now);
    id_walker walker;
    for (const stream_id *id = id_walker_start(&walker, &consumer->pending, 0); id; id = id_walker_next(&walker))
        stream_write_raw_id(payload, *id);
}

static void write_group(buffer *payload, const consumer_group *group, const moment *now) {
    stream_write_group_head(payload, group);
    const id_tree *pending = &group->pending, *consumers = &group->consumers;
    id_walker walker;
    for (const pending_entry *each = id_walker_start(&walker, pending, 0); each; each = id_walker_next(&walker))
        stream_write_pending(payload, each, now);
    rdb_write_length(payload, consumers->count);
    for (const named_item *each = id_tree_first(consumers); each; each = id_tree_after(consumers, each->key))
        write_consumer(payload, named_in(each), now);
}

void stream_write_head(buffer *payload, const entry *entry, const rdb_style *style) {
    rdb_write_kind(payload, RDB_STREAM_3, entry, style);
    rdb_write_length(payload, stream_of(entry)->nodes.count);
}

void stream_write_counters(buffer *payload, const stream *stream) {
    rdb_write_length(payload, stream->length);
    write_id(payload, stream->counters.last_id);
    write_id(payload, stream_first_id(stream));
    write_id(payload, stream->counters.greatest_deleted_id);
    rdb_write_length(payload, (uint64_t)stream->counters.added);
    rdb_write_length(payload, stream->groups.count);
}

void stream_codec_write(buffer *payload, const entry *entry, const rdb_style *style) {
    const stream *stream = stream_of(entry);
    stream_write_head(payload, entry, style);
    buffer scratch = {.meter = payload->meter};
    for (const node_item *each = id_tree_first(&stream->nodes); each; each = id_tree_after(&stream->nodes, each->base))
        stream_write_node(payload, stream, each, &scratch);
    buffer_free(&scratch);
    stream_write_counters(payload, stream);
    for (const consumer_group *group = stream_first_group(stream); group; group = stream_next_group(stream, group))
        write_group(payload, group, style->now);
}
