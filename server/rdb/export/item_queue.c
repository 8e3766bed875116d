#include "server/rdb/export/item_queue.h"

#include "server/rdb/export/frozen_value.h"
#include "server/rdb/output.h"
#include "server/store/types/contents.h"

enum {
    ENCODED_AT_ONCE_BYTES = 16 * KIB, /* the most that a value takes in the store, if it is not frozen */
    STEPS_PER_READ = 128,
};

/* Encoded items, of which the last may go on in a frozen value. */
typedef struct chunk {
    list_node node;
    buffer bytes;
    size_t read_bytes;
    frozen_value *value;
    entry *discarded; /* the entry with that value, if the store no longer has it */
} chunk;

/* An entry's payload is the address of its large value. */
static slice address_in(const entry *entry) { return (slice){entry_payload(entry), sizeof(large_value *)}; }

void item_queue_init(item_queue *queue, store *store, rdb_style style, meter *meter) {
    *queue = (item_queue){store,
                          style,
                          meter,
                          .database = -1,
                          .secret = *store->host.data_secret,
                          .frozen = dictionary_make(sizeof(chunk *), store->host.secret, meter)};
    list_init(&queue->chunks);
}

static void release_value(item_queue *queue, chunk *chunk) {
    dictionary_remove(&queue->frozen, dictionary_find(&queue->frozen, address_in(chunk->value->entry)));
    frozen_value_destroy(chunk->value);
    chunk->value = NULL;
    if (!chunk->discarded) return;
    meter_move(&entry_large(chunk->discarded)->meter, NULL);
    store_discard_entry(queue->store, chunk->discarded);
}

static void free_chunk(item_queue *queue, chunk *chunk) {
    if (chunk->value) release_value(queue, chunk);
    buffer_free(&chunk->bytes);
    list_remove(&chunk->node);
    memory_free(queue->meter, chunk, sizeof *chunk);
}

void item_queue_clear(item_queue *queue) {
    list_each (each, &queue->chunks, chunk, node) free_chunk(queue, each);
    dictionary_clear(&queue->frozen);
}

static bool takes_more(const chunk *chunk) { return !chunk->value && chunk->bytes.length < EXPORT_CHUNK_BYTES; }

bool item_queue_is_full(const item_queue *queue) {
    const chunk *first = list_first(&queue->chunks, chunk, node);
    return first && (!takes_more(first) || first->node.next != &queue->chunks);
}

static chunk *open_chunk(item_queue *queue) {
    if (!item_queue_is_empty(queue)) {
        chunk *last = CONTAINER_OF(queue->chunks.previous, chunk, node);
        if (takes_more(last)) return last;
    }
    chunk *created = memory_allocate(queue->meter, sizeof *created);
    *created = (chunk){.bytes.meter = queue->meter};
    list_append(&queue->chunks, &created->node);
    return created;
}

buffer *item_queue_end(item_queue *queue) { return &open_chunk(queue)->bytes; }

buffer *item_queue_select(item_queue *queue, int database) {
    buffer *end = item_queue_end(queue);
    if (database == queue->database) return end;
    queue->database = database;
    buffer_append_byte(end, (char)OP_DATABASE);
    rdb_write_length(end, (uint64_t)database);
    return end;
}

static bool freeze(item_queue *queue, chunk *last, const entry *entry) {
    last->value = frozen_value_create(queue->store, &queue->secret, entry, &queue->style, &last->bytes);
    if (last->value) *(chunk **)dictionary_add(&queue->frozen, address_in(entry)) = last;
    return last->value;
}

void item_queue_add_key(item_queue *queue, int database, const entry *entry) {
    buffer *end = item_queue_select(queue, database);
    if (entry->has_deadline) {
        buffer_append_byte(end, (char)OP_DEADLINE_MS);
        binary_append(end, (uint64_t)moment_to_unix_ms(queue->style.now, entry_deadline_ms(entry)), 8, LOW_BYTE_FIRST);
    }
    chunk *last = CONTAINER_OF(end, chunk, bytes);
    bool is_large =
        entry_large(entry) && (entry_large(entry)->meter.bytes > ENCODED_AT_ONCE_BYTES || has_compressed_field(entry));
    if (!is_large || !freeze(queue, last, entry)) rdb_value_write(end, entry, &queue->style);
}

static chunk *chunk_with(const item_queue *queue, const entry *entry) {
    chunk **found = entry_large(entry) ? dictionary_find(&queue->frozen, address_in(entry)) : NULL;
    return found ? *found : NULL;
}

void item_queue_before(item_queue *queue, const entry *entry, const coming_change *change) {
    const chunk *found = chunk_with(queue, entry);
    if (found) frozen_value_before(found->value, change);
}

bool item_queue_keeps_entry(item_queue *queue, entry *entry) {
    chunk *found = chunk_with(queue, entry);
    if (!found) return false;
    found->discarded = entry;
    meter_move(&entry_large(entry)->meter, queue->meter);
    return true;
}

static slice unread_of(const chunk *chunk) { return slice_after(buffer_slice(&chunk->bytes), chunk->read_bytes); }

static void encode_more(item_queue *queue, chunk *chunk) {
    buffer_clear(&chunk->bytes);
    chunk->read_bytes = 0;
    for (int i = 0; i < STEPS_PER_READ && chunk->value && chunk->bytes.length < EXPORT_CHUNK_BYTES; i++)
        if (!frozen_value_write_more(chunk->value)) release_value(queue, chunk);
}

void item_queue_read(item_queue *queue, buffer *output) {
    chunk *first = list_first(&queue->chunks, chunk, node);
    if (!first) return;
    if (first->value && !unread_of(first).length) encode_more(queue, first);
    slice taken = slice_first(unread_of(first), 2 * (size_t)EXPORT_CHUNK_BYTES);
    buffer_append(output, taken);
    first->read_bytes += taken.length;
    if (!first->value && !unread_of(first).length) free_chunk(queue, first);
}
