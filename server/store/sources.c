#include "server/store/sources.h"

#include "server/store/store.h"

void sources_init(sources *sources, const hash_secret *secret, meter *parent) {
    *sources = (struct sources){.meter.parent = parent};
    sources->by_sha = dictionary_make(sizeof(source), secret, &sources->meter);
    list_init(&sources->by_use);
}

source *store_find_script(store *store, slice sha) {
    source *found = dictionary_find(&store->sources.by_sha, sha);
    if (found && !found->is_kept) {
        list_remove(&found->by_use);
        list_append(&store->sources.by_use, &found->by_use);
    }
    return found;
}

static void stop_being_droppable(sources *sources, source *source) {
    if (!list_is_linked(&source->by_use)) return;
    list_remove(&source->by_use);
    sources->droppable_count--;
    sources->droppable_bytes -= source->text.length;
}

static void release(sources *sources, source *source) {
    if (sources->dropping) sources->dropping(sources->context, source);
    stop_being_droppable(sources, source);
    memory_free(&sources->meter, (char *)source->text.data, source->text.length + 1);
}

/* A replica has twice the room, so that what its own clients send does not push out what the primary still has. */
static void drop_least_used(store *store, size_t added_bytes) {
    sources *sources = &store->sources;
    size_t factor = store->is_replica ? 2 : 1;
    while (sources->droppable_count && (sources->droppable_count >= factor * EVAL_SCRIPT_LIMIT ||
                                        sources->droppable_bytes + added_bytes > factor * EVAL_SOURCES_LIMIT_BYTES))
        store_drop_script(store, dictionary_name(&sources->by_sha, list_first(&sources->by_use, source, by_use)));
}

static source *add(store *store, slice sha, slice text) {
    sources *sources = &store->sources;
    source *added = dictionary_add(&sources->by_sha, sha);
    char *copy = memory_allocate(&sources->meter, text.length + 1);
    *slice_copy(copy, text) = '\0';
    added->text = (slice){copy, text.length};
    list_append(&sources->by_use, &added->by_use);
    sources->droppable_count++;
    sources->droppable_bytes += text.length;
    return added;
}

/* An EVAL can be part of a transaction that is undone, and its record then never reaches the replicas. */
static void undo_add(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    store_drop_script(store, saved->key);
}

static void undo_drop(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    add(store, saved->key, saved->value);
}

source *store_load_script(store *store, slice sha, slice text, bool keep) {
    source *loaded = store_find_script(store, sha);
    if (loaded && (loaded->is_kept || !keep)) return loaded;
    size_t limit_bytes = (store->is_replica ? 2 : 1) * (size_t)SOURCES_LIMIT_BYTES;
    if (!loaded && store->sources.meter.bytes + text.length > limit_bytes) return NULL;

    if (!loaded) {
        if (!keep) drop_least_used(store, text.length);
        loaded = add(store, sha, text);
        if (store->journal.undo.depth) journal_save(&store->journal, undo_add, &(record){.key = sha}, NULL, 0);
    }
    if (keep) stop_being_droppable(&store->sources, loaded);
    loaded->is_kept = keep;
    journal_write(&store->journal, &(record){RECORD_SCRIPT_PUT, .key = sha, .value = text, .number = keep});
    return loaded;
}

void store_drop_script(store *store, slice sha) {
    source *dropped = dictionary_find(&store->sources.by_sha, sha);
    if (!dropped) return;
    journal_write(&store->journal, &(record){RECORD_SCRIPT_DROP, .key = sha});
    if (store->journal.undo.depth)
        journal_save(&store->journal, undo_drop, &(record){.key = sha, .value = dropped->text}, NULL, 0);
    release(&store->sources, dropped);
    dictionary_remove(&store->sources.by_sha, dropped);
}

void store_flush_scripts(store *store) {
    dictionary_walk walk = {0};
    for (source *each; (each = dictionary_next(&store->sources.by_sha, &walk));) release(&store->sources, each);
    dictionary_clear(&store->sources.by_sha);
    journal_write(&store->journal, &(record){RECORD_SCRIPT_FLUSH});
}
