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

/* Replies with the field's value, or nil. Returns whether it is there. */
static inline bool reply_field(reply *reply, const key_ref *key, slice name, member *field) {
    bool is_there = find_field(key, name, field);
    if (is_there)
        reply_bulk(reply, field->value);
    else
        reply_null(reply);
    return is_there;
}

/* Returns whether the field is new. `field` has no initializer, which would waste time on clearing its `digits`. */
static inline bool put_field(key_ref *key, slice name, slice value, int64_t deadline_ms) {
    if (has_dead_field(key->entry, store_dead_by_ms(key->store))) field_expiry_reclaim_named(key, name);
    member field;
    field.name = name, field.value = value, field.score = 0, field.deadline_ms = deadline_ms;
    return store_put_member(key, TYPE_HASH, &field);
}

/* Returns whether the field was there. */
static inline bool remove_field(key_ref *key, slice name) {
    return (!has_dead_field(key->entry, store_dead_by_ms(key->store)) || has_field(key, name)) &&
           store_remove_member(key, name);
}
