/* The change layer: the only ways in which data changes.
 *
 * Each makes its change, writes its record, queues a notice for the observers and, while the undo log is open, notes
 * how to undo it. So a command needs no code for replication, notifications or rollback. Replicas apply records through
 * the same functions. None of them looks at the clock to decide anything: a deadline in the past is set like any other.
 */
#pragma once

#include "server/store/store.h"
#include "server/store/type_operations.h"
#include "server/store/types/collection.h"
#include "server/store/types/large_string.h"

/* Replaces whatever the key held with a string, which the store's encoder may compress. */
void store_put_string(key_ref *ref, slice value, int64_t deadline_ms);

/* The same for a string that stays plain, and for one that is in the form of compression/compressed_value.h. */
void store_put_plain_string(key_ref *ref, slice value, int64_t deadline_ms);
void store_put_compressed_string(key_ref *ref, slice compressed, int64_t deadline_ms);

/* Gives the key's string another form, with the same meaning. That is not a write: no observer hears of it. */
void store_set_string_form(key_ref *ref, slice bytes, bool is_compressed, int64_t deadline_ms);

/* For a string that is used a few bytes at a time: makes it plain, and keeps it so. If it is compressed, `ref->plain`
 * must be set, and there must be room. A splice does this by itself. */
void store_keep_plain(key_ref *ref);

/* The same for a new string of at least LARGE_VALUE bytes, which the key takes. */
void store_put_large_string(key_ref *ref, large_string *value, int64_t deadline_ms);

/* Writes over the string from `offset` on, making it longer, with zeros in any gap, or creating it. */
void store_splice_string(key_ref *ref, size_t offset, slice bytes);

/* Replaces whatever the key held with an empty value of a type other than string. If the type may not be empty, the
 * same command must then put something into it. */
void store_create_value(key_ref *ref, value_type type, int64_t deadline_ms);

/* Sets a hash's field with its deadline, a set's member or a sorted set's score, creating the key if need be. Returns
 * whether the member is new. The same score again is no change. Here and below, what is put in must not lie in the
 * collection that it is put into. */
bool store_put_member(key_ref *ref, value_type type, const member *member);

/* Whether a field that is put with this value might be compressed. */
static inline bool store_may_compress_field(const store *store, slice value) {
    return store->compression.encoder.encode && field_is_compressible(value);
}

/* Gives such a field the form that the store's encoder chooses. Its value then lasts until the next is compressed. */
void store_compress_field(const key_ref *ref, member *field);

/* Gives a field's value another form, with the same meaning. That is not a write: no observer hears of it. */
void store_set_field_form(key_ref *ref, const member *field);

/* Changes the deadline of a hash's field, which must be there and have `old_ms`. NEVER takes the deadline away. */
void store_set_field_deadline(key_ref *ref, slice name, int64_t old_ms, int64_t new_ms);

/* Returns whether the member was there. Removing the last one deletes the key. */
bool store_remove_member(key_ref *ref, slice name);

/* For sorted sets: removes the members at these ranks, which must exist. Removing all deletes the key. */
void store_remove_ranks(key_ref *ref, size_t first, size_t count);

/* For lists. The first insertion creates the key, and removing the last element deletes it. The positions must
 * exist. */
void store_insert_element(key_ref *ref, size_t position, slice element);
void store_remove_elements(key_ref *ref, size_t position, size_t count);

/* As inserting each element in turn at the list's end, or at its start, but a run at a time. */
void store_push_elements(key_ref *ref, const slice *elements, size_t count, bool is_right);

/* NEVER takes the deadline away. The event is `expire` or `persist`. */
void store_set_deadline(key_ref *ref, int64_t deadline_ms);

/* The same for a deadline that `default-ttl` or `max-ttl` gives: see entry_has_rule_deadline. */
void store_set_rule_deadline(key_ref *ref, int64_t deadline_ms);

typedef enum delete_reason {
    DELETED_BY_COMMAND = EVENT_DEL,
    DELETED_BY_EXPIRY = EVENT_EXPIRED,
    DELETED_BY_EVICTION = EVENT_EVICTED,
} delete_reason;

void store_delete(key_ref *ref, delete_reason reason);

/* Moves the value and its deadline to a different key, in this database or another, replacing what that held. */
void store_rename(key_ref *from, key_ref *to);

/* As store_rename, but the source stays. */
void store_copy(const key_ref *from, key_ref *to);

void store_flush(store *store, int database);
void store_swap(store *store, int database, int other);

/* A message travels like a change: it reaches subscribers when its command commits, and replicas in order. */
void store_publish(store *store, record_kind kind, slice channel, slice message);

/* Sends the keyspace notification that journal_label has set, for a key that the command left unchanged. */
void store_announce(const key_ref *ref);
