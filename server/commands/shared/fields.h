/* What the commands of hashes share. To all of these, a field whose deadline has passed is absent. */
#pragma once

#include "server/dispatch/call.h"
#include "server/store/field_expiry.h"

/* The key is the first argument. */
static inline bool find_hash(call *call, key_ref *key) { return call_find(call, call->args[1], TYPE_HASH, key); }

static inline bool find_field(const key_ref *key, slice name, member *field) {
    return collection_find_live(key->entry, name, store_dead_by_ms(key->store), field);
}

static inline bool has_field(const key_ref *key, slice name) {
    member field;
    return find_field(key, name, &field);
}

/* Replies with the field's value, or nil. Returns whether it has given a value. */
static inline bool reply_field(call *call, const key_ref *key, slice name, member *field) {
    if (find_field(key, name, field)) return call_reply_field_value(call, field);
    reply_null(call->reply);
    return false;
}

/* Returns whether the field is new. `field` has no initializer, which would waste time on clearing its `digits`. */
static inline bool put_field(key_ref *key, slice name, slice value, int64_t deadline_ms) {
    if (has_dead_field(key->entry, store_dead_by_ms(key->store))) field_expiry_reclaim_named(key, name);
    member field;
    field.name = name, field.value = value, field.score = 0, field.deadline_ms = deadline_ms;
    field.is_compressed = false;
    if (store_may_compress_field(key->store, value)) store_compress_field(key, &field);
    return store_put_member(key, TYPE_HASH, &field);
}

/* Returns whether the field was there. */
static inline bool remove_field(key_ref *key, slice name) {
    return (!has_dead_field(key->entry, store_dead_by_ms(key->store)) || has_field(key, name)) &&
           store_remove_member(key, name);
}
