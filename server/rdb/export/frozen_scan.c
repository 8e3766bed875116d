#include "server/rdb/export/frozen_scan.h"

enum { FREED_IN_PLACE_NAMES = 1000 };

typedef struct changed_names {
    dictionary names;
    meter meter;
} changed_names;

frozen_scan frozen_scan_begin(const store *store, const hash_secret *secret, meter *meter) {
    changed_names *changed = memory_allocate(NULL, sizeof *changed);
    *changed = (changed_names){dictionary_make(sizeof(char), store->host.secret, &changed->meter), {.parent = meter}};
    return (frozen_scan){store, secret, .changed = changed};
}

static void free_names(void *argument) {
    changed_names *changed = argument;
    dictionary_clear(&changed->names);
    memory_free(NULL, changed, sizeof *changed);
}

void frozen_scan_end(frozen_scan *scan) {
    meter_move(&scan->changed->meter, NULL);
    if (dictionary_count(&scan->changed->names) > FREED_IN_PLACE_NAMES)
        scan->store->host.offload(scan->store->host.context, free_names, scan->changed);
    else
        free_names(scan->changed);
    scan->changed = NULL;
}

/* Returns whether the name was there. */
static bool forget(dictionary *names, slice name) {
    void *found = dictionary_count(names) ? dictionary_find(names, name) : NULL;
    if (found) dictionary_remove(names, found);
    return found;
}

bool frozen_scan_takes_early(frozen_scan *scan, slice name, uint64_t hash, bool is_removal) {
    if (cursor_has_passed(scan->cursor, hash)) return false;
    dictionary *names = &scan->changed->names;
    if (is_removal) return !forget(names, name);
    size_t count = dictionary_count(names);
    dictionary_add(names, name);
    return dictionary_count(names) > count;
}

/* After a table has shrunk, the bucket may also hold items that the scan has passed. */
bool frozen_scan_takes(frozen_scan *scan, slice name) {
    return !cursor_has_passed(scan->cursor, hash_of(scan->secret, name)) && !forget(&scan->changed->names, name);
}
