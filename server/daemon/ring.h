/* A queue of bytes from one thread to one other, of a fixed size and without a lock.
 *
 * The producer adds any number of messages and then publishes them together, so the threads share one cache line for a
 * whole batch. A message is contiguous: one that crosses the ring's end runs on into spare bytes behind it. */
#pragma once

#include <stdatomic.h>

#include "common/memory.h"

/* Keeps what different threads write in different cache lines, and in different pairs of them for the prefetcher. */
typedef struct cache_gap {
    char unused[128];
} cache_gap;

/* Positions count bytes since the start. */
typedef struct ring {
    char *bytes;
    size_t capacity;
    cache_gap before_producer;
    size_t written, known_released;
    cache_gap before_published;
    _Atomic size_t published;
    cache_gap before_consumer;
    _Atomic size_t released;
    cache_gap after;
} ring;

/* `capacity` is a power of two. The memory is never freed. */
static inline void ring_init(ring *ring, size_t capacity, size_t longest_message_bytes, meter *meter) {
    *ring = (struct ring){memory_allocate(meter, capacity + longest_message_bytes), capacity};
}

static inline size_t ring_aligned(size_t bytes) { return (bytes + 7) & ~(size_t)7; }

static inline void *ring_at(const ring *ring, size_t position) {
    return ring->bytes + (position & (ring->capacity - 1));
}

/* For the producer */

/* Where a message of up to this size goes, or NULL if there is no room. */
static inline void *ring_reserve(ring *ring, size_t bytes) {
    size_t end = ring->written + ring_aligned(bytes);
    if (end - ring->known_released > ring->capacity) ring->known_released = ring->released;
    return end - ring->known_released > ring->capacity ? NULL : ring_at(ring, ring->written);
}

static inline void ring_add(ring *ring, size_t bytes) { ring->written += ring_aligned(bytes); }

/* Returns whether there was anything new. */
static inline bool ring_publish(ring *ring) {
    if (atomic_load_explicit(&ring->published, memory_order_relaxed) == ring->written) return false;
    ring->published = ring->written;
    return true;
}

/* For the consumer, which reads the messages from `released` to `published`, and then raises `released` */

static inline bool ring_has_messages(const ring *ring) { return ring->published != ring->released; }
