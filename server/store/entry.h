/* An entry is a key with its value, in one allocation:
 *
 *     header | deadline, if any | the key's length, if long | key | the value, or a pointer to a large one
 *
 * Its table slot is the only lasting reference to it, so any change may move it. Only the store changes entries. */
#pragma once

#include "common/containers/blob.h"
#include "proto/record.h"

enum {
    LONG_KEY = (1 << 7) - 1,     /* as a key_length: the real one follows, in four bytes */
    LARGE_VALUE = (1 << 13) - 1, /* as a value_length: a pointer follows. Shorter values lie in the entry. */
};

typedef struct entry {
    uint32_t used_at; /* this and the next belong to usage.c */
    uint32_t frequency : 8;
    uint32_t type : 3, has_deadline : 1, key_length : 7, value_length : 13;
    char body[];
} entry;

/* What every value outside its entry starts with. Its meter counts all of its memory. */
typedef struct large_value {
    meter meter;
    value_type type;
} large_value;

typedef struct large_string {
    large_value base;
    size_t length;
    char *bytes;
    blob *shared; /* while replies or records refer to the bytes, which must then neither change nor move */
} large_string;

static inline int64_t entry_deadline_ms(const entry *entry) {
    int64_t deadline_ms = NEVER;
    if (entry->has_deadline) memcpy(&deadline_ms, entry->body, sizeof deadline_ms);
    return deadline_ms;
}

/* The deadline of a key that was dead when it was written. One of 0 would reach a replica as none at all. */
enum { ALREADY_PAST = 1 };

static inline bool entry_is_dead(const entry *entry, int64_t now_ms) { return entry_deadline_ms(entry) <= now_ms; }

static inline slice entry_key(const entry *entry) {
    const char *key = entry->body + (entry->has_deadline ? sizeof(int64_t) : 0);
    if (entry->key_length != LONG_KEY) return (slice){key, entry->key_length};
    uint32_t length;
    memcpy(&length, key, sizeof length);
    return (slice){key + sizeof length, length};
}

/* Where the value, or the pointer to it, lies. */
static inline char *entry_payload(const entry *entry) {
    slice key = entry_key(entry);
    return (char *)key.data + key.length;
}

/* NULL if the value lies in the entry. */
static inline large_value *entry_large(const entry *entry) {
    large_value *large = NULL;
    if (entry->value_length == LARGE_VALUE) memcpy(&large, entry_payload(entry), sizeof(large_value *));
    return large;
}

static inline slice entry_string(const entry *entry) {
    const large_string *large = (const large_string *)entry_large(entry);
    return large ? (slice){large->bytes, large->length} : (slice){entry_payload(entry), entry->value_length};
}

static inline size_t entry_payload_bytes(size_t value_length) {
    return value_length == LARGE_VALUE ? sizeof(large_value *) : value_length;
}

/* The size of an entry of this shape. */
static inline size_t entry_size_for(size_t key_length, bool has_deadline, size_t value_length) {
    return sizeof(entry) + (has_deadline ? sizeof(int64_t) : 0) + (key_length >= LONG_KEY ? sizeof(uint32_t) : 0) +
           key_length + entry_payload_bytes(value_length);
}

static inline size_t entry_size(const entry *entry) {
    return entry_size_for(entry_key(entry).length, entry->has_deadline, entry->value_length);
}

/* Lays out an entry in memory of the right size, all but its payload. */
void entry_init(entry *entry, slice key, value_type type, int64_t deadline_ms, size_t value_length);

/* Whether each member has a value or a score beside its name. */
static inline bool type_has_pairs(value_type type) { return type == TYPE_HASH || type == TYPE_SORTED_SET; }

/* As TYPE names it. */
const char *value_type_name(value_type type);

/* The bytes are the caller's to fill. */
large_string *large_string_create(size_t length);
void large_string_resize(large_string *string, size_t length);

/* A string whose bytes are those of an adoptable blob. */
large_string *large_string_adopt(blob *blob);

/* The string's bytes as a blob. The caller must take a reference at once. */
blob *large_string_share(large_string *string, memory_account *account);

/* Before a change: if the bytes are shared, the string gets a copy of its own. */
void large_string_unshare(large_string *string);

/* For a string that is about to be freed: leaves its shared bytes to those who refer to them. */
void large_string_abandon(blob *shared);

/* Offers all of a string, but only the head of a collection. Returns where the value is now. */
large_value *large_value_move(large_value *value, mover *mover);

/* How much of the rest of a collection has been offered. Starts zeroed, and outlasts changes to it.
 */
typedef struct large_progress {
    size_t bucket, position;
} large_progress;

/* Any thread may call it, once the value's meter has no parent. */
void large_value_free(large_value *value);
