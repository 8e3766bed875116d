#include "server/rdb/export/frozen_value.h"

static const frozen_operations *const frozen_by_type[ENTRY_TYPE_COUNT] = {
    [TYPE_STRING] = &frozen_string_operations, [TYPE_HASH] = &frozen_member_operations,
    [TYPE_SET] = &frozen_member_operations,    [TYPE_SORTED_SET] = &frozen_member_operations,
    [TYPE_LIST] = &frozen_list_operations,     [TYPE_STREAM] = &frozen_stream_operations,
};

frozen_value *frozen_value_create(const store *store, const hash_secret *secret, const entry *entry,
                                  const rdb_style *style, buffer *output) {
    const frozen_operations *operations = frozen_by_type[entry->type];
    if (!operations) return NULL;
    frozen_value *created = memory_allocate_zeroed(output->meter, operations->state_bytes);
    void *copy = memcpy(memory_allocate(output->meter, entry_size(entry)), entry, entry_size(entry));
    *created = (frozen_value){operations, store, secret, copy, output};
    operations->begin(created, style);
    return created;
}

void frozen_value_destroy(frozen_value *value) {
    value->operations->end(value);
    meter *meter = value->output->meter;
    memory_free(meter, value->entry, entry_size(value->entry));
    memory_free(meter, value, value->operations->state_bytes);
}

void frozen_value_hand_over(buffer *encoded, buffer *output) {
    buffer_append(output, buffer_slice(encoded));
    buffer_free(encoded);
}
