#include "server/store/apply.h"

#include "server/store/edit.h"
#include "server/store/eviction/usage.h"
#include "server/store/prefetch.h"

/* The record says how long the string was on the primary. A shorter one here is the start of a string that a snapshot
 * is still sending, and takes only the part of the splice that falls inside it. */
static bool apply_splice(key_ref *ref, const record *splice, bool is_loading) {
    if (ref->entry->type != TYPE_STRING) return false;
    size_t held = entry_string(ref->entry).length, offset = (size_t)splice->number;
    if (held >= (size_t)splice->count) {
        store_splice_string(ref, offset, splice->value);
        return true;
    }
    if (is_loading && offset < held) store_splice_string(ref, offset, slice_first(splice->value, held - offset));
    return is_loading;
}

/* Likewise, a list that is still coming takes only what concerns the start that it has. */
static bool apply_to_list(key_ref *ref, const record *record, bool is_loading) {
    if (ref->entry->type != TYPE_LIST) return false;
    size_t held = collection_count(ref->entry), position = (size_t)record->number, count = (size_t)record->count;
    if (position > held || (count > held - position && !is_loading)) return is_loading;
    if (record->kind == RECORD_INSERT)
        store_insert_element(ref, position, record->member);
    else
        edit_remove_elements(ref, position, MIN(count, held - position));
    return true;
}

static bool apply_put_member(key_ref *ref, const record *put, value_type type) {
    if (ref->entry->type != type) return false;
    store_put_member(ref, type, &(member){put->member, put->value, score_of_number(put->number)});
    return true;
}

static bool apply_remove_member(key_ref *ref, const record *removal, bool is_loading) {
    if (ref->entry->type == TYPE_STRING || ref->entry->type == TYPE_LIST) return false;
    return edit_remove_member(ref, removal->member) || is_loading;
}

static bool is_empty(const key_ref *ref) {
    return ref->entry && ref->entry->type != TYPE_STRING && !collection_count(ref->entry);
}

static bool apply_rename(key_ref *from, const record *rename, bool is_loading) {
    key_ref to = store_locate(from->store, (int)rename->number, rename->value);
    if (from->entry && from->entry == to.entry) return false;
    bool was_there = from->entry;
    to.keyspace->empty_count -= is_empty(&to);
    if (was_there)
        store_rename(from, &to);
    else if (is_loading && to.entry)
        store_delete(&to, DELETED_BY_COMMAND);
    to.keyspace->empty_count += is_empty(&to);
    return was_there || is_loading;
}

static bool is_delete_reason(event event) {
    return event == EVENT_DEL || event == EVENT_EXPIRED || event == EVENT_EVICTED;
}

static bool apply_at(key_ref *ref, const record *record, bool is_loading) {
    switch (record->kind) {
    case RECORD_PUT: store_put_string(ref, record->value, record->number); return true;
    case RECORD_CREATE: store_create_collection(ref, (value_type)record->count, record->number); return true;
    case RECORD_RENAME: return apply_rename(ref, record, is_loading);
    case RECORD_NOTICE: store_announce(ref); return true;
    default: break;
    }
    if (!ref->entry) return is_loading;
    switch (record->kind) {
    case RECORD_SPLICE: return apply_splice(ref, record, is_loading);
    case RECORD_PUT_FIELD: return apply_put_member(ref, record, TYPE_HASH);
    case RECORD_PUT_MEMBER: return apply_put_member(ref, record, TYPE_SET);
    case RECORD_PUT_SCORE: return apply_put_member(ref, record, TYPE_SORTED_SET);
    case RECORD_REMOVE_MEMBER: return apply_remove_member(ref, record, is_loading);
    case RECORD_INSERT:
    case RECORD_REMOVE_RANGE: return apply_to_list(ref, record, is_loading);
    case RECORD_DEADLINE: store_set_deadline(ref, record->number); return true;
    case RECORD_DELETE:
        if (is_delete_reason(record->event)) store_delete(ref, (delete_reason)record->event);
        return is_delete_reason(record->event);
    default: return false;
    }
}

/* A write was a use on the primary, and is one here in case of a promotion. A run of records for one key counts once.
 * The records of a chunk that has `usages` are no uses. */
static bool apply_to_key(store *store, const record *record, bool is_loading, bool begins_run, batch_reader *usages) {
    key_ref ref = store_locate(store, record->database, record->key);
    if (ref.entry && begins_run && !usages && record->kind != RECORD_DELETE && record->kind != RECORD_RENAME)
        usage_note(store, ref.keyspace, ref.entry);
    journal_label(&store->journal, record->event);
    ref.keyspace->empty_count -= is_empty(&ref);
    bool fits = apply_at(&ref, record, is_loading);
    ref.keyspace->empty_count += is_empty(&ref);
    if (usages && (record->kind == RECORD_PUT || record->kind == RECORD_CREATE)) usage_receive(&ref, usages);
    return fits;
}

static bool apply_record(store *store, const record *record, struct store *serving, bool begins_run,
                         batch_reader *usages) {
    switch (record->kind) {
    case RECORD_FLUSH: store_flush(store, record->database); break;
    case RECORD_SWAP: store_swap(store, record->database, (int)record->number); break;
    case RECORD_PUBLISH:
    case RECORD_SHARD_PUBLISH:
        store_publish(serving ? serving : store, record->kind, record->key, record->value);
        break;
    case RECORD_SCRIPT_PUT: store_load_script(store, record->key, record->value, record->number); break;
    case RECORD_SCRIPT_DROP: store_drop_script(store, record->key); break;
    case RECORD_SCRIPT_FLUSH: store_flush_scripts(store); break;
    default: return apply_to_key(store, record, serving, begins_run, usages);
    }
    return true;
}

static bool apply_all(store *store, batch_reader records, struct store *serving) {
    usage_reading reading = serving ? batch_usage_reading(&records) : (usage_reading){0};
    if (serving) usage_follow_sender(store, &reading);
    batch_reader *usages = reading.ms ? &records : NULL;
    for (const char *last_key = NULL;;) {
        record window[PREFETCH_LIMIT];
        coming_lookup lookups[PREFETCH_LIMIT];
        size_t count = 0;
        for (record *next = window; count < PREFETCH_LIMIT && batch_next(&records, next); next++)
            lookups[count++] = (coming_lookup){next->database, next->key, &next->member, &next->member};
        store_prefetch(store, lookups, count);
        for (size_t i = 0; i < count; i++) {
            if (!apply_record(store, &window[i], serving, window[i].key.data != last_key, usages)) return false;
            last_key = window[i].key.data;
        }
        if (count < PREFETCH_LIMIT) return true;
    }
}

bool store_apply(store *store, batch_reader records, struct store *serving) {
    store->arguments = records.shared;
    bool fits = apply_all(store, records, serving);
    store->arguments = NULL;
    return fits;
}

bool store_has_empty_collection(const store *store) {
    for (int i = 0; i < store->occupancy.count; i++)
        if (store_occupied(store, i)->empty_count) return true;
    return false;
}
