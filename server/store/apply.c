#include "server/store/apply.h"

#include "server/store/edit.h"
#include "server/store/eviction/usage.h"
#include "server/store/prefetch.h"

static inline bool is_incomplete(const key_ref *ref) {
    if (!ref->entry) return false;
    const type_operations *operations = operations_of(ref->entry->type);
    return operations->is_incomplete && operations->is_incomplete(ref->entry);
}

/* These two go before and after each change to a key, and keep the count of incomplete values right. */
static inline void uncount_incomplete(const key_ref *ref) {
    if (ref->keyspace->incomplete_count) ref->keyspace->incomplete_count -= is_incomplete(ref);
}

static inline void count_incomplete(const key_ref *ref) {
    if (is_incomplete(ref)) ref->keyspace->incomplete_count++;
}

/* While loading, the source may be absent or partial. The target then is too, and the snapshot sends the rest. */
static bool apply_rename_or_copy(key_ref *from, const record *record, bool is_loading) {
    key_ref to = store_locate(from->store, (int)record->number, record->value);
    if (from->entry && from->entry == to.entry) return false;
    bool was_there = from->entry;
    uncount_incomplete(&to);
    if (was_there && record->kind == RECORD_COPY)
        store_copy(from, &to);
    else if (was_there)
        store_rename(from, &to);
    else if (is_loading && to.entry)
        store_delete(&to, DELETED_BY_COMMAND);
    count_incomplete(&to);
    return was_there || is_loading;
}

static bool is_delete_reason(event event) {
    return event == EVENT_DEL || event == EVENT_EXPIRED || event == EVENT_EVICTED;
}

/* While loading, the key may be absent or partial, and the snapshot relies on it being whole afterwards. */
static bool apply_recode(key_ref *ref, const record *record, bool is_loading) {
    bool fits = (ref->entry ? entry_type(ref->entry) == TYPE_STRING : is_loading) &&
                (!record->count || store_accepts_compressed(ref->store, record->value, is_loading));
    if (fits) store_set_string_form(ref, record->value, record->count, record->number);
    return fits;
}

static bool apply_at(key_ref *ref, const record *record, bool is_loading) {
    switch (record->kind) {
    case RECORD_PUT: store_put_plain_string(ref, record->value, record->number); return true;
    case RECORD_PUT_COMPRESSED:
        if (!store_accepts_compressed(ref->store, record->value, is_loading)) return false;
        store_put_compressed_string(ref, record->value, record->number);
        return true;
    case RECORD_RECODE: return apply_recode(ref, record, is_loading);
    case RECORD_CREATE: store_create_value(ref, (value_type)record->count, record->number); return true;
    case RECORD_RENAME:
    case RECORD_COPY: return apply_rename_or_copy(ref, record, is_loading);
    case RECORD_NOTICE: store_announce(ref); return true;
    default: break;
    }
    if (!ref->entry) return is_loading;
    switch (record->kind) {
    case RECORD_DEADLINE:
        (record->event == EVENT_NONE ? store_set_rule_deadline : store_set_deadline)(ref, record->number);
        return true;
    case RECORD_DELETE:
        if (is_delete_reason(record->event)) store_delete(ref, (delete_reason)record->event);
        return is_delete_reason(record->event);
    default: return operations_of(ref->entry->type)->apply(ref, record, is_loading);
    }
}

/* A write counted as a use on the primary, and counts here too, in case this node is promoted. Consecutive records for
 * one key count once. The records of a snapshot chunk do not count: `usages` then has each key's usage. */
static bool apply_to_key(store *store, const record *record, bool is_loading, bool is_new_key, batch_reader *usages) {
    key_ref ref = store_locate(store, record->database, record->key);
    if (ref.entry && is_new_key && !usages && record->kind != RECORD_DELETE && record->kind != RECORD_RENAME &&
        !record_is_recode(record->kind))
        usage_note(store, ref.keyspace, ref.entry);
    journal_label(&store->journal, record->event);
    uncount_incomplete(&ref);
    bool fits = apply_at(&ref, record, is_loading);
    count_incomplete(&ref);
    if (fits && usages && record_has_usage(record->kind)) usage_receive(&ref, usages);
    return fits;
}

static bool apply_record(store *store, const record *record, struct store *serving, bool is_new_key,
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
    case RECORD_LIBRARY_PUT:
    case RECORD_LIBRARY_FUNCTION:
    case RECORD_LIBRARY_DROP: return store_apply_library_record(store, record);
    case RECORD_DICTIONARY_PUT:
    case RECORD_DICTIONARY_DROP: return store_apply_dictionary_record(store, record, serving);
    default: return apply_to_key(store, record, serving, is_new_key, usages);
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
            if (!record_is_recode(window[i].kind)) last_key = window[i].key.data;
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

bool store_has_incomplete_value(const store *store) {
    for (int i = 0; i < store->occupancy.count; i++)
        if (store_occupied(store, i)->incomplete_count) return true;
    return false;
}
