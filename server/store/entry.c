#include "server/store/entry.h"

void entry_init(entry *entry, slice key, value_type type, int64_t deadline_ms, size_t value_length) {
    *entry = (struct entry){
        .type = type,
        .has_deadline = deadline_ms != NEVER,
        .key_length = MIN(key.length, LONG_KEY),
        .value_length = value_length,
    };
    char *end = entry->body;
    uint32_t key_length = (uint32_t)key.length;
    if (entry->has_deadline) end = mempcpy(end, &deadline_ms, sizeof deadline_ms);
    if (entry->key_length == LONG_KEY) end = mempcpy(end, &key_length, sizeof key_length);
    slice_copy(end, key);
}
