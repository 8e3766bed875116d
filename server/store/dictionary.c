#include "server/store/dictionary.h"

/* The value lies in front of this, so that the table finds the name without knowing the value's size. */
typedef struct name_tag {
    size_t length;
    char bytes[];
} name_tag;

static slice name_in(const void *tag) {
    return (slice){((const name_tag *)tag)->bytes, ((const name_tag *)tag)->length};
}

static void *value_of(const dictionary *dictionary, name_tag *tag) {
    return tag ? (char *)tag - dictionary->value_bytes : NULL;
}

static name_tag *tag_of(const dictionary *dictionary, const void *value) {
    return (name_tag *)((char *)value + dictionary->value_bytes);
}

static size_t item_size(const dictionary *dictionary, size_t name_length) {
    return dictionary->value_bytes + sizeof(name_tag) + name_length;
}

static void free_item(dictionary *dictionary, void *value) {
    memory_free(dictionary->table.meter, value, item_size(dictionary, tag_of(dictionary, value)->length));
}

dictionary dictionary_make(size_t value_bytes, const hash_secret *secret, meter *meter) {
    size_t alignment = _Alignof(name_tag);
    return (dictionary){table_make(name_in, secret, meter), (value_bytes + alignment - 1) / alignment * alignment};
}

void dictionary_clear(dictionary *dictionary) {
    dictionary_walk walk = {0};
    for (void *value; (value = dictionary_next(dictionary, &walk));) free_item(dictionary, value);
    table_free(&dictionary->table);
}

void *dictionary_find(const dictionary *dictionary, slice name) {
    if (!dictionary_count(dictionary)) return NULL;
    return value_of(dictionary, table_find(&dictionary->table, name, hash_of(dictionary->table.secret, name)));
}

void *dictionary_add(dictionary *dictionary, slice name) {
    uint64_t hash = hash_of(dictionary->table.secret, name);
    name_tag *tag = table_find(&dictionary->table, name, hash);
    if (tag) return value_of(dictionary, tag);

    void *value = memory_allocate(dictionary->table.meter, item_size(dictionary, name.length));
    memset(value, 0, dictionary->value_bytes);
    tag = tag_of(dictionary, value);
    tag->length = name.length;
    slice_copy(tag->bytes, name);
    table_insert(&dictionary->table, tag, hash);
    table_grow(&dictionary->table, NULL);
    return value;
}

void dictionary_remove(dictionary *dictionary, void *value) {
    name_tag *tag = tag_of(dictionary, value);
    table_remove(&dictionary->table, tag, hash_of(dictionary->table.secret, name_in(tag)));
    free_item(dictionary, value);
    if (dictionary_count(dictionary))
        table_shrink(&dictionary->table, NULL);
    else
        table_free(&dictionary->table);
}

slice dictionary_name(const dictionary *dictionary, const void *value) { return name_in(tag_of(dictionary, value)); }

void *dictionary_next(const dictionary *dictionary, dictionary_walk *walk) {
    for (; walk->bucket < dictionary->table.buckets.count; walk->bucket++, walk->position = 0)
        if (walk->position < table_bucket_size(&dictionary->table, walk->bucket))
            return value_of(dictionary, table_bucket_item(&dictionary->table, walk->bucket, walk->position++));
    return NULL;
}
