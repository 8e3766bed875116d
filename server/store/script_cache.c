#include "server/store/script_cache.h"

#include "server/store/store.h"

void script_cache_init(script_cache *scripts, const hash_secret *secret, meter *parent) {
    *scripts = (struct script_cache){.meter.parent = parent};
    scripts->by_sha = dictionary_make(sizeof(cached_script), secret, &scripts->meter);
    list_init(&scripts->by_use);
}

cached_script *store_find_script(store *store, slice sha) {
    cached_script *found = dictionary_find(&store->scripts.by_sha, sha);
    if (found && !found->is_kept) {
        list_remove(&found->by_use);
        list_append(&store->scripts.by_use, &found->by_use);
    }
    return found;
}

static void stop_being_droppable(script_cache *scripts, cached_script *cached) {
    if (!list_is_linked(&cached->by_use)) return;
    list_remove(&cached->by_use);
    scripts->droppable_count--;
    scripts->droppable_bytes -= cached->text.length;
}

static void release(script_cache *scripts, cached_script *cached) {
    if (scripts->dropping) scripts->dropping(scripts->context, cached);
    stop_being_droppable(scripts, cached);
    memory_free(&scripts->meter, (char *)cached->text.data, cached->text.length + 1);
}

/* A replica has twice the room, so that what its own clients send does not push out what the primary still has. */
static void drop_least_used(store *store, size_t added_bytes) {
    script_cache *scripts = &store->scripts;
    size_t factor = store_is_replica(store) ? 2 : 1;
    while (scripts->droppable_count && (scripts->droppable_count >= factor * EVAL_SCRIPT_LIMIT ||
                                        scripts->droppable_bytes + added_bytes > factor * EVAL_SCRIPTS_LIMIT_BYTES))
        store_drop_script(store,
                          dictionary_name(&scripts->by_sha, list_first(&scripts->by_use, cached_script, by_use)));
}

static cached_script *add(store *store, slice sha, slice text) {
    script_cache *scripts = &store->scripts;
    cached_script *added = dictionary_add(&scripts->by_sha, sha);
    char *copy = memory_allocate(&scripts->meter, text.length + 1);
    *slice_copy(copy, text) = '\0';
    added->text = (slice){copy, text.length};
    list_append(&scripts->by_use, &added->by_use);
    scripts->droppable_count++;
    scripts->droppable_bytes += text.length;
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

cached_script *store_load_script(store *store, slice sha, slice text, bool keep) {
    cached_script *loaded = store_find_script(store, sha);
    if (loaded && (loaded->is_kept || !keep)) return loaded;
    size_t limit_bytes = (store_is_replica(store) ? 2 : 1) * (size_t)SCRIPT_CACHE_LIMIT_BYTES;
    if (!loaded && store->scripts.meter.bytes + text.length > limit_bytes) return NULL;

    if (!loaded) {
        if (!keep) drop_least_used(store, text.length);
        loaded = add(store, sha, text);
        if (store->journal.undo.depth) journal_save(&store->journal, undo_add, &(record){.key = sha}, NULL, 0);
    }
    if (keep) stop_being_droppable(&store->scripts, loaded);
    loaded->is_kept = keep;
    journal_write(&store->journal, &(record){RECORD_SCRIPT_PUT, .key = sha, .value = text, .number = keep});
    return loaded;
}

void store_drop_script(store *store, slice sha) {
    cached_script *dropped = dictionary_find(&store->scripts.by_sha, sha);
    if (!dropped) return;
    journal_write(&store->journal, &(record){RECORD_SCRIPT_DROP, .key = sha});
    if (store->journal.undo.depth)
        journal_save(&store->journal, undo_drop, &(record){.key = sha, .value = dropped->text}, NULL, 0);
    release(&store->scripts, dropped);
    dictionary_remove(&store->scripts.by_sha, dropped);
}

void store_flush_scripts(store *store) {
    dictionary_walk walk = {0};
    for (cached_script *each; (each = dictionary_next(&store->scripts.by_sha, &walk));) release(&store->scripts, each);
    dictionary_clear(&store->scripts.by_sha);
    journal_write(&store->journal, &(record){RECORD_SCRIPT_FLUSH});
}
