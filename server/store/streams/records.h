/* The records of streams, whose layouts proto/record.h gives: making them, and applying them. */
#pragma once

#include <endian.h>

#include "server/store/edit.h"
#include "server/store/streams/change_stream.h"

enum { WORD_BYTES = sizeof(uint64_t) };

/* Room for the `value` of a record that is put together from several parts. */
typedef struct record_space {
    char bytes[2 * WORD_BYTES + STREAM_NAME_LIMIT_BYTES];
} record_space;

static inline char *word_put(char *end, uint64_t word) {
    word = htole64(word);
    return slice_copy(end, (slice){(const char *)&word, sizeof word});
}

static inline uint64_t word_at(slice bytes, size_t index) {
    uint64_t word;
    memcpy(&word, bytes.data + index * sizeof word, sizeof word);
    return le64toh(word);
}

static inline record record_with_id(record_kind kind, stream_id id, slice member, slice value) {
    return (record){kind, .member = member, .value = value, .number = (int64_t)stream_id_ms(id),
                    .count = (int64_t)stream_id_sequence(id)};
}

static inline stream_id id_of_record(const record *record) {
    return stream_id_of((uint64_t)record->number, (uint64_t)record->count);
}

static inline record node_record(const node_item *item) {
    return record_with_id(RECORD_STREAM_NODE, item->base, node_names(item->node),
                          node_entries_from(item->node, item->node->start));
}

/* How a record names a group, and a pending entry's consumer. */
typedef enum name_form { FULL_NAMES, SHORT_NAMES } name_form;

static inline bool has_short_names(const record *record) {
    return record->kind >= RECORD_SHORT_CONSUMER_PUT && record->kind <= RECORD_SHORT_PENDING_REMOVE;
}

/* The form for the journal's next record about the group, and about the consumer unless that is NULL. */
name_form journal_name_form(const key_ref *ref, const consumer_group *group, const consumer *consumer);

record counters_record(const stream_counters *counters, record_space *space);
record group_record(const consumer_group *group, record_space *space);
record consumer_record(const consumer_group *group, const consumer *consumer, name_form form);
record pending_record(const consumer_group *group, const pending_entry *pending, name_form form, record_space *space);

/* These two are `apply` of type_operations: the first for the kinds about entries and counters, the second for the
 * rest. */
bool apply_to_entries(key_ref *ref, const record *record, bool is_loading);
bool apply_to_groups(key_ref *ref, const record *record, bool is_loading);
