#include "server/rdb/target_link.h"

enum { IDLE_LINK_LIMIT = 16, IDLE_LIMIT_MS = 10000 };

target_link *target_link_open(target_pool *pool, const endpoint *address, slice greeting) {
    target_link *opened = memory_allocate(pool->meter, sizeof *opened);
    *opened = (target_link){.address = *address, .greeting.meter = pool->meter};
    link_open(&opened->link, pool->dial(pool->context, address), TARGET_REPLY_LIMIT_BYTES, pool->meter);
    buffer_append(&opened->greeting, greeting);
    buffer_append(&opened->link.output, greeting);
    return opened;
}

static void leave_pool(target_pool *pool, target_link *link) {
    pool->idle_count -= list_is_linked(&link->in_pool);
    list_remove(&link->in_pool);
}

void target_link_close(target_pool *pool, target_link *link) {
    leave_pool(pool, link);
    link_close(&link->link);
    buffer_free(&link->greeting);
    memory_free(pool->meter, link, sizeof *link);
}

/* Bytes that no request has asked for would be taken for the next one's reply. */
static bool is_usable(const target_link *link) { return !*link->link.ended && !link_unread(&link->link).length; }

target_link *target_pool_take(target_pool *pool, const endpoint *address, slice greeting) {
    list_each (each, &pool->idle, target_link, in_pool) {
        if (!endpoint_equals(&each->address, address) || !slice_equals(buffer_slice(&each->greeting), greeting) ||
            !is_usable(each))
            continue;
        leave_pool(pool, each);
        return each;
    }
    return NULL;
}

void target_pool_keep(target_pool *pool, target_link *link) {
    if (pool->idle_count == IDLE_LINK_LIMIT)
        target_link_close(pool, CONTAINER_OF(pool->idle.next, target_link, in_pool));
    link->idle_since_ms = pool->clock->local_ms;
    list_append(&pool->idle, &link->in_pool);
    pool->idle_count++;
}

int64_t target_pool_sweep(target_pool *pool) {
    int64_t next_ms = NEVER;
    list_each (each, &pool->idle, target_link, in_pool) {
        int64_t closing_ms = each->idle_since_ms + IDLE_LIMIT_MS;
        if (closing_ms <= pool->clock->local_ms || !is_usable(each))
            target_link_close(pool, each);
        else
            next_ms = MIN(next_ms, closing_ms);
    }
    return next_ms;
}

void target_pool_free(target_pool *pool) {
    list_each (each, &pool->idle, target_link, in_pool) target_link_close(pool, each);
}
