#include "server/store/compression/value_walk.h"

#include "server/store/types/contents.h"

static bool take_string(const entry *entry, bool with_plain, member *string) {
    string->value = entry_string(entry);
    string->is_compressed = entry_is_compressed(entry);
    string->deadline_ms = entry_deadline_ms(entry);
    return string->is_compressed || (with_plain && string_is_compressible(string->value));
}

static bool may_have_values(const entry *entry, bool with_plain) {
    return has_compressed_field(entry) ||
           (with_plain && entry->type == TYPE_HASH && entry->value_length > COMPRESSIBLE_FIELD_LEAST_BYTES);
}

/* Moves past the next such field of the run, or else to the next bucket. */
static bool take_field(value_walk *walk, run fields, bool with_plain, member *field) {
    const char *item = fields.items + run_span(fields, MIN(walk->item, fields.count), 0).offset;
    for (; walk->item < fields.count; item = item_end(item, TYPE_HASH)) {
        walk->item++;
        const char *value = cell_end(item);
        if ((uint8_t)value[cell_prefix_bytes(value)] < CELL_LONG) continue;
        item_read(item, TYPE_HASH, field);
        if (field->is_compressed || (with_plain && field_is_compressible(field->value))) return true;
    }
    walk->bucket++;
    walk->item = 0;
    return false;
}

bool value_walk_step(value_walk *walk, const store *store, bool with_plain, held_value *found) {
    key_walk at_entry = walk->keys;
    const entry *entry = found->entry = key_walk_step(&walk->keys, store, &found->holder);
    if (entry && may_have_values(entry, with_plain)) {
        const large_collection *large = large_of(entry);
        size_t bucket_count = large ? large->by_name.count : 1;
        if (walk->bucket < bucket_count) {
            if (!walk->item) walk->passed_bytes += keyspace_entry_bytes(found->holder, entry) / bucket_count;
            run fields = large ? large_bucket_run(large, walk->bucket) : small_run(entry);
            bool is_found = take_field(walk, fields, with_plain, &found->field);
            if (walk->bucket < bucket_count) {
                walk->keys = at_entry;
                return is_found;
            }
        }
    } else if (entry) {
        walk->passed_bytes += keyspace_entry_bytes(found->holder, entry);
    }
    walk->bucket = walk->item = 0;
    walk->passed_keys += entry != NULL;
    return entry && entry_type(entry) == TYPE_STRING && take_string(entry, with_plain, &found->field);
}
