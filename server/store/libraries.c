#include "server/store/libraries.h"

#include "server/store/store.h"

void library_set_init(library_set *set, const hash_secret *secret, meter *parent) {
    *set = (library_set){.meter.parent = parent};
    list_init(&set->libraries);
    set->libraries_by_name = dictionary_make(sizeof(library), secret, &set->meter);
    set->functions_by_name = dictionary_make(sizeof(library_function), secret, &set->meter);
}

static slice copy_text(library_set *set, slice text) {
    char *copy = memory_allocate(&set->meter, text.length + 1);
    *slice_copy(copy, text) = '\0';
    return (slice){copy, text.length};
}

static void free_text(library_set *set, slice text) { memory_free(&set->meter, (char *)text.data, text.length + 1); }

static void remove_library(library_set *set, library *removed) {
    list_each (each, &removed->functions, library_function, node) {
        if (each->compiled) set->hooks.forget(set->hooks.context, each->compiled);
        free_text(set, each->declared.name);
        free_text(set, each->declared.description);
        dictionary_remove(&set->functions_by_name, each);
    }
    set->bytes -= removed->bytes;
    free_text(set, removed->code);
    list_remove(&removed->node);
    dictionary_remove(&set->libraries_by_name, removed);
}

void library_set_clear(library_set *set) {
    list_each (each, &set->libraries, library, node) remove_library(set, each);
    dictionary_clear(&set->libraries_by_name);
    dictionary_clear(&set->functions_by_name);
}

library_function *library_set_find_function(const library_set *set, slice name) {
    char folded[LIBRARY_NAME_LIMIT_BYTES];
    return name.length <= sizeof folded ? dictionary_find(&set->functions_by_name, slice_to_lower(folded, name)) : NULL;
}

static void count_bytes(library_set *set, library *library, size_t bytes) {
    library->bytes += bytes;
    set->bytes += bytes;
}

library *library_set_put(library_set *set, slice name, slice code) {
    library *old = library_set_find(set, name);
    if (old) remove_library(set, old);
    library *added = dictionary_add(&set->libraries_by_name, name);
    added->name = dictionary_name(&set->libraries_by_name, added);
    added->code = copy_text(set, code);
    list_init(&added->functions);
    list_append(&set->libraries, &added->node);
    count_bytes(set, added, sizeof *added + name.length + code.length);
    return added;
}

library_function *library_set_add_function(library_set *set, library *library, function_declaration declared) {
    char folded[LIBRARY_NAME_LIMIT_BYTES];
    if (declared.name.length > sizeof folded || library_set_find_function(set, declared.name)) return NULL;
    library_function *added = dictionary_add(&set->functions_by_name, slice_to_lower(folded, declared.name));
    *added = (library_function){.library = library, .declared = declared};
    added->declared.name = copy_text(set, declared.name);
    added->declared.description = copy_text(set, declared.description);
    list_append(&library->functions, &added->node);
    library->function_count++;
    count_bytes(set, library, sizeof *added + 2 * declared.name.length + declared.description.length);
    return added;
}

void library_set_copy(library_set *set, const library *source) {
    library *copy = library_set_put(set, source->name, source->code);
    list_each (each, &source->functions, library_function, node) library_set_add_function(set, copy, each->declared);
}

static record function_record(slice library_name, function_declaration declared) {
    return (record){RECORD_LIBRARY_FUNCTION,       .key = library_name,      .member = declared.name,
                    .value = declared.description, .number = declared.flags, .count = declared.has_description};
}

void library_write(const library *library, batch *records) {
    batch_append(records, &(record){RECORD_LIBRARY_PUT, .key = library->name, .value = library->code});
    list_each (each, &library->functions, library_function, node) {
        record record = function_record(library->name, each->declared);
        batch_append(records, &record);
    }
}

void store_put_library(store *store, const library *source) {
    library_set_copy(&store->libraries, source);
    if (store->journal.records) library_write(source, store->journal.records);
    store->counters.changes++;
}

void store_drop_library(store *store, library *library) {
    journal_write(&store->journal, &(record){RECORD_LIBRARY_DROP, .key = library->name});
    remove_library(&store->libraries, library);
    store->counters.changes++;
}

void store_flush_libraries(store *store) {
    list_each (each, &store->libraries.libraries, library, node) store_drop_library(store, each);
    library_set_clear(&store->libraries);
}

/* A library that is dropped may be one that a snapshot has not brought yet. */
bool store_apply_library_record(store *store, const record *record) {
    library_set *set = &store->libraries;
    library *found = library_set_find(set, record->key);
    if (record->kind == RECORD_LIBRARY_DROP) {
        if (found) store_drop_library(store, found);
        return true;
    }
    if (record->kind == RECORD_LIBRARY_PUT) {
        if (record->key.length > LIBRARY_NAME_LIMIT_BYTES) return false;
        library_set_put(set, record->key, record->value);
        store->counters.changes++;
    } else {
        function_declaration declared = {record->member, record->value, record->count, (unsigned)record->number};
        if (!found || !library_set_add_function(set, found, declared)) return false;
    }
    journal_write(&store->journal, record);
    return true;
}
