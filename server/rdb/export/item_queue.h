/* The items of an RDB file that have been taken from the store, and not yet read.
 *
 * Small keys are encoded as they are added. A large value is frozen (frozen_value.h), and encoded as it is read. So
 * adding a key is quick whatever its size. */
#pragma once

#include "server/rdb/value.h"

/* About how much one read returns. */
enum { EXPORT_CHUNK_BYTES = 32 * KIB };

/* It must not be moved. */
typedef struct item_queue {
    store *store;
    rdb_style style;
    meter *meter;
    list_node chunks;
    int database;       /* that the items so far have selected, or -1 */
    dictionary frozen;  /* of the chunk that ends in each frozen value, by the value's address */
    hash_secret secret; /* of the exported data, which may outlast a full sync that changes the store's */
} item_queue;

void item_queue_init(item_queue *queue, store *store, rdb_style style, meter *meter);

/* Empties it. */
void item_queue_clear(item_queue *queue);

static inline bool item_queue_is_empty(const item_queue *queue) { return list_is_empty(&queue->chunks); }

static inline bool item_queue_has_frozen(const item_queue *queue) { return dictionary_count(&queue->frozen); }

/* Whether it holds enough for a read. */
bool item_queue_is_full(const item_queue *queue);

/* Where to append items that are not keys. The second makes sure that this database is selected there. */
buffer *item_queue_end(item_queue *queue);
buffer *item_queue_select(item_queue *queue, int database);

/* Once the style has noted damage, now or in a later step, the queue is of no more use. */
void item_queue_add_key(item_queue *queue, int database, const entry *entry);

/* As `before` and `keeps_entry` of change_guard.h, for the frozen values. */
void item_queue_before(item_queue *queue, const entry *entry, const coming_change *change);
bool item_queue_keeps_entry(item_queue *queue, entry *entry);

/* Moves the next bytes to `output`. There may be none although it is not empty. */
void item_queue_read(item_queue *queue, buffer *output);
