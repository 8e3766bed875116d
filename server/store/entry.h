/* An entry is a key with its value, in one allocation:
 *
 *     header | deadline, if any | the key's length, if long | key | the value, or a pointer to a large one
 *
 * Its table slot is the only lasting reference to it, so any change may move it. Only the store changes entries. */
#pragma once

#include "common/containers/blob.h"
#include "proto/record.h"
#include "server/store/compression/compressed_value.h"

enum {
    LONG_KEY = (1 << 7) - 1,     /* as a key_length: the real one follows, in four bytes */
    LARGE_VALUE = (1 << 13) - 1, /* as a value_length: a pointer follows. Shorter values lie in the entry. */
};

enum { TYPE_BITS = 3 };

/* A compressed string has a type of its own, which only entries know, so that it needs no bit of the header. To clients
 * and on the wire it is a string: see entry_type. */
#define TYPE_COMPRESSED_STRING ((value_type)TYPE_COUNT)
enum { ENTRY_TYPE_COUNT = TYPE_COUNT + 1 };
_Static_assert(ENTRY_TYPE_COUNT <= 1 << TYPE_BITS, "an entry has room for its type");

typedef struct entry {
    uint32_t used_at; /* only eviction/usage.c interprets this field and the next */
    uint32_t frequency : 8;
    uint32_t type : TYPE_BITS, has_deadline : 1, key_length : 7, value_length : 13;
    char body[];
} entry;

/* The header of every value that lies outside its entry. Its meter counts all of the value's memory. */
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

/* A deadline is never negative, so its sign bit is free to say that `default-ttl` or `max-ttl` gave it. */
static inline int64_t entry_stored_deadline(const entry *entry) {
    int64_t stored = NEVER;
    if (entry->has_deadline) memcpy(&stored, entry->body, sizeof stored);
    return stored;
}

static inline int64_t entry_deadline_ms(const entry *entry) { return entry_stored_deadline(entry) & INT64_MAX; }

static inline bool entry_has_rule_deadline(const entry *entry) { return entry_stored_deadline(entry) < 0; }

static inline void entry_mark_rule_deadline(entry *entry, bool is_rules) {
    int64_t stored = entry_deadline_ms(entry) | (is_rules ? INT64_MIN : 0);
    if (entry->has_deadline) memcpy(entry->body, &stored, sizeof stored);
}

/* As NX and LT see it: a deadline that a rule gave is none. */
static inline int64_t entry_own_deadline_ms(const entry *entry) {
    return entry_has_rule_deadline(entry) ? NEVER : entry_deadline_ms(entry);
}

/* The deadline given to a key that is dead as it is written. It is not 0, which on the wire means no deadline. */
enum { ALREADY_PAST = 1 };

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

/* The bytes as they are held, which may be compressed. */
static inline slice entry_string(const entry *entry) {
    const large_string *large = (const large_string *)entry_large(entry);
    return large ? (slice){large->bytes, large->length} : (slice){entry_payload(entry), entry->value_length};
}

static inline bool entry_is_compressed(const entry *entry) { return entry->type == TYPE_COMPRESSED_STRING; }

/* The type that clients see. */
static inline value_type entry_type(const entry *entry) {
    return entry_is_compressed(entry) ? TYPE_STRING : (value_type)entry->type;
}

/* The length that clients see. */
static inline size_t entry_string_length(const entry *entry) {
    return entry_is_compressed(entry) ? compressed_plain_length(entry_string(entry)) : entry_string(entry).length;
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
