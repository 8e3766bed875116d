/* The sources of the loaded scripts, by SHA-1. They are part of the data, so that EVALSHA works on replicas and after a
 * failover. Scripts that only EVAL brought are dropped, least recently used first, beyond a limit; clients answer
 * NOSCRIPT by sending them again. */
#pragma once

#include "common/list.h"
#include "proto/record.h"
#include "server/store/dictionary.h"

struct store;

enum { EVAL_SCRIPT_LIMIT = 10000, SOURCES_LIMIT_BYTES = 256 * MIB, EVAL_SOURCES_LIMIT_BYTES = 8 * MIB };

typedef struct source {
    slice text;
    bool is_kept;     /* by SCRIPT LOAD, until SCRIPT FLUSH */
    list_node by_use; /* only if not kept */
    int compiled;     /* the script engine's to use; starts as 0 */
} source;

typedef struct sources {
    dictionary by_sha;
    list_node by_use;
    size_t droppable_count, droppable_bytes;
    meter meter;

    /* Tells the script engine that a source is going. */
    void (*dropping)(void *context, source *source);
    void *context;
} sources;

void sources_init(sources *sources, const hash_secret *secret, meter *parent);

/* `sha` is in lower-case hex. Counts as a use. */
source *store_find_script(struct store *store, slice sha);

/* Adds the script, or only makes it a kept one. Returns NULL if the sources are at their limit. On a replica, this and
 * a flush stay local. */
source *store_load_script(struct store *store, slice sha, slice text, bool keep);

void store_drop_script(struct store *store, slice sha);
void store_flush_scripts(struct store *store);
