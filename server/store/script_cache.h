/* The script cache: the source of each loaded script, by SHA-1. It is part of the data, so that EVALSHA works on
 * replicas and after a failover. Beyond a limit, scripts that came only by EVAL are dropped, least recently used first.
 * Clients answer NOSCRIPT by sending them again. */
#pragma once

#include "common/containers/list.h"
#include "proto/record.h"
#include "server/store/dictionary.h"

struct store;

enum { EVAL_SCRIPT_LIMIT = 10000, SCRIPT_CACHE_LIMIT_BYTES = 256 * MIB, EVAL_SCRIPTS_LIMIT_BYTES = 8 * MIB };

typedef struct cached_script {
    slice text;
    bool is_kept;     /* by SCRIPT LOAD, until SCRIPT FLUSH */
    list_node by_use; /* only if not kept */
    int compiled;     /* the script engine's handle to the compiled form; starts as 0 */
} cached_script;

typedef struct script_cache {
    dictionary by_sha;
    list_node by_use;
    size_t droppable_count, droppable_bytes;
    meter meter;

    /* Called before a script is dropped, so that the script engine can free its compiled form. */
    void (*dropping)(void *context, cached_script *cached);
    void *context;
} script_cache;

void script_cache_init(script_cache *scripts, const hash_secret *secret, meter *parent);

/* `sha` is in lower-case hex. Counts as a use. */
cached_script *store_find_script(struct store *store, slice sha);

/* Adds the script if it is new. With `keep`, it stays until SCRIPT FLUSH. Returns NULL if the cache is full. On a
 * replica, this and a flush stay local. */
cached_script *store_load_script(struct store *store, slice sha, slice text, bool keep);

void store_drop_script(struct store *store, slice sha);
void store_flush_scripts(struct store *store);
