#include "server/store/eviction/use_order.h"

#include "server/store/store.h"

enum { DIGIT_BITS = 8, BIN_COUNT = 1 << DIGIT_BITS, STEP_ENTRIES = 64 };

typedef struct use_sorter {
    list_node waiting; /* for this pass; in order by the digits below `shift` */
    list_node bins[BIN_COUNT];
    unsigned shift;
    uint64_t ones, zeros; /* the bits that are set, and clear, in any sequence so far */
} use_sorter;

void use_order_begin(store *store) {
    for (int i = 0; i < store->occupancy.count; i++) {
        keyspace *keyspace = store_occupied(store, i);
        if (list_is_empty(&keyspace->by_use)) continue;
        use_sorter *sorter = keyspace->sorter = memory_allocate_zeroed(NULL, sizeof *sorter);
        list_take_all(&sorter->waiting, &keyspace->by_use);
        for (size_t bin = 0; bin < BIN_COUNT; bin++) list_init(&sorter->bins[bin]);
    }
}

void use_order_end(keyspace *keyspace) {
    memory_free(NULL, keyspace->sorter, sizeof(use_sorter));
    keyspace->sorter = NULL;
}

/* The next pass is by the next digit in which any two sequences differ. */
static void end_pass(keyspace *keyspace) {
    use_sorter *sorter = keyspace->sorter;
    for (size_t bin = 0; bin < BIN_COUNT; bin++) list_append_all(&sorter->waiting, &sorter->bins[bin]);
    while ((sorter->shift += DIGIT_BITS) < 64)
        if (((sorter->ones & sorter->zeros) >> sorter->shift) % BIN_COUNT) return;
    list_append_all(&sorter->waiting, &keyspace->by_use);
    list_take_all(&keyspace->by_use, &sorter->waiting);
    use_order_end(keyspace);
}

static void take_step(keyspace *keyspace) {
    use_sorter *sorter = keyspace->sorter;
    for (int i = 0; i < STEP_ENTRIES && !list_is_empty(&sorter->waiting); i++) {
        use_link *link = CONTAINER_OF(sorter->waiting.next, use_link, node);
        sorter->ones |= link->sequence;
        sorter->zeros |= ~link->sequence;
        list_remove(&link->node);
        list_append(&sorter->bins[(link->sequence >> sorter->shift) % BIN_COUNT], &link->node);
    }
    if (list_is_empty(&sorter->waiting)) end_pass(keyspace);
}

bool use_order_sort(store *store) {
    for (int i = 0; store->host.options->exact_lru && i < store->occupancy.count; i++) {
        if (!store_occupied(store, i)->sorter) continue;
        take_step(store_occupied(store, i));
        return true;
    }
    return false;
}
