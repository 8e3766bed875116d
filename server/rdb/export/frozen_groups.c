/* The format lists a group's pending entries, and then the IDs of each consumer's. Those are gathered on the way. */
#include "server/rdb/export/frozen_groups.h"

#include "server/rdb/export/frozen_value.h"
#include "server/rdb/export/kept_parts.h"
#include "server/rdb/output.h"

enum { STEP_BYTES = 4 * KIB };

typedef struct frozen_group {
    list_node node;
    bool is_removed; /* all of its pending entries are kept, and a group of its name is another */
    buffer head;
    kept_parts pending;     /* each is its consumer's `buffer *`, and then the encoded entry */
    dictionary consumers;   /* of buffer: the consumer's head, and the IDs so far */
    dictionary_walk walk;   /* over those, once the pending entries are written */
    const buffer *consumer; /* the one that is being written */
    size_t written_bytes;
} frozen_group;

static void add_group(frozen_groups *frozen, const consumer_group *live) {
    frozen_group *group = dictionary_add(&frozen->by_name, name_of(&live->named));
    *group = (frozen_group){.head.meter = frozen->meter,
                            .pending = kept_parts_make(id_tree_last(&live->pending), frozen->meter),
                            .consumers = dictionary_make(sizeof(buffer), frozen->stream->secret, frozen->meter)};
    list_append(&frozen->groups, &group->node);
    stream_write_group_head(&group->head, live);
    const id_tree *consumers = &live->consumers;
    for (const named_item *item = id_tree_first(consumers); item; item = id_tree_after(consumers, item->key)) {
        const consumer *each = named_in(item);
        buffer *encoded = dictionary_add(&group->consumers, name_of(&each->named));
        encoded->meter = frozen->meter;
        stream_write_consumer_head(encoded, each, &frozen->now);
        buffer_reserve(encoded, each->pending.count * RAW_ID_BYTES);
    }
}

void frozen_groups_begin(frozen_groups *frozen, const stream *stream, const moment *now, meter *meter) {
    *frozen =
        (frozen_groups){stream, *now, meter, .by_name = dictionary_make(sizeof(frozen_group), stream->secret, meter),
                        .scratch.meter = meter};
    list_init(&frozen->groups);
    for (const consumer_group *group = stream_first_group(stream); group; group = stream_next_group(stream, group))
        add_group(frozen, group);
}

static void drop_group(frozen_groups *frozen, frozen_group *group) {
    dictionary_walk walk = {0};
    for (buffer *each; (each = dictionary_next(&group->consumers, &walk));) buffer_free(each);
    dictionary_clear(&group->consumers);
    kept_parts_free(&group->pending);
    buffer_free(&group->head);
    list_remove(&group->node);
    dictionary_remove(&frozen->by_name, group);
}

void frozen_groups_end(frozen_groups *frozen) {
    list_each (each, &frozen->groups, frozen_group, node) drop_group(frozen, each);
    buffer_free(&frozen->scratch);
}

static const id_tree *live_pending(const frozen_groups *frozen, const frozen_group *group) {
    return &stream_find_group(frozen->stream, dictionary_name(&frozen->by_name, group))->pending;
}

static void encode(const frozen_groups *frozen, const frozen_group *group, const pending_entry *pending, buffer *part) {
    *BUFFER_PUSH(part, buffer *) = dictionary_find(&group->consumers, name_of(&pending->consumer->named));
    stream_write_pending(part, pending, &frozen->now);
}

static void keep(const frozen_groups *frozen, frozen_group *group, stream_id id, const pending_entry *pending) {
    buffer *part = kept_parts_add(&group->pending, id);
    if (part && pending) encode(frozen, group, pending, part);
}

void frozen_groups_before(frozen_groups *frozen, const coming_change *change) {
    if (change->kind != CHANGE_PENDING && change->kind != CHANGE_GROUP_REMOVAL) return;
    frozen_group *group = dictionary_find(&frozen->by_name, change->name);
    if (!group || group->is_removed) return;
    const id_tree *live = live_pending(frozen, group);
    if (change->kind == CHANGE_PENDING) {
        keep(frozen, group, change->id, id_tree_find(live, change->id));
        return;
    }
    for (const pending_entry *each = id_tree_first(live); each; each = id_tree_after(live, each->id))
        keep(frozen, group, each->id, each);
    group->is_removed = true;
}

static void write_pending(frozen_groups *frozen, frozen_group *group, buffer *output) {
    const pending_entry *live =
        group->is_removed ? NULL : id_tree_at_or_after(live_pending(frozen, group), group->pending.next_id);
    buffer *part = &frozen->scratch;
    part->length = 0;
    if (kept_parts_step(&group->pending, live ? &live->id : NULL, part) && live) encode(frozen, group, live, part);
    if (!part->length) return;
    slice encoded = slice_after(buffer_slice(part), sizeof(buffer *));
    buffer_append(output, encoded);
    buffer_append(*BUFFER_ITEMS(part, buffer *), slice_first(encoded, RAW_ID_BYTES));
}

/* Returns false if none was left. */
static bool write_consumer_part(frozen_group *group, buffer *output) {
    if (!group->consumer) rdb_write_length(output, dictionary_count(&group->consumers));
    if (!group->consumer || group->written_bytes == group->consumer->length) {
        group->consumer = dictionary_next(&group->consumers, &group->walk);
        group->written_bytes = 0;
    }
    if (!group->consumer) return false;
    slice part = slice_first(slice_after(buffer_slice(group->consumer), group->written_bytes), STEP_BYTES);
    buffer_append(output, part);
    group->written_bytes += part.length;
    return true;
}

bool frozen_groups_write_more(frozen_groups *frozen, buffer *output) {
    frozen_group *group = list_first(&frozen->groups, frozen_group, node);
    if (!group) return false;
    if (group->head.length)
        frozen_value_hand_over(&group->head, output);
    else if (!group->pending.is_done)
        write_pending(frozen, group, output);
    else if (!write_consumer_part(group, output))
        drop_group(frozen, group);
    return true;
}
