#include "server/insight/read_keys.h"

enum { ID_LIMIT = 4096, DATABASE_MASK = (1 << 20) - 1 };

static uint64_t id_of(int database, uint64_t rank) {
    return (rank & ~(uint64_t)DATABASE_MASK) | ((uint64_t)database & DATABASE_MASK);
}

static uint64_t *ids_of(const read_keys *keys) { return BUFFER_ITEMS(&keys->ids, uint64_t); }

static size_t count_of(const read_keys *keys) { return BUFFER_COUNT(&keys->ids, uint64_t); }

/* Returns whether the ID is listed, and sets `place` to where it is or belongs. */
static bool locate(const read_keys *keys, uint64_t id, size_t *place) {
    size_t low = 0, high = count_of(keys);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ids_of(keys)[middle] < id)
            low = middle + 1;
        else
            high = middle;
    }
    *place = low;
    return low < count_of(keys) && ids_of(keys)[low] == id;
}

void read_keys_clear(read_keys *keys) {
    buffer_free(&keys->ids);
    keys->rank_limit = UINT64_MAX;
}

void read_keys_narrow(read_keys *keys, uint64_t rank_limit) {
    if (rank_limit >= keys->rank_limit) return;
    keys->rank_limit = id_of(0, rank_limit);
    size_t place;
    locate(keys, keys->rank_limit, &place);
    keys->ids.length = place * sizeof(uint64_t);
}

bool read_keys_add(read_keys *keys, int database, uint64_t rank) {
    uint64_t id = id_of(database, rank);
    size_t place;
    if (rank >= keys->rank_limit || locate(keys, id, &place)) return false;
    buffer_insert(&keys->ids, place * sizeof id, (slice){(const char *)&id, sizeof id});
    if (count_of(keys) == ID_LIMIT) read_keys_narrow(keys, ids_of(keys)[ID_LIMIT * 7 / 8]);
    return true;
}

bool read_keys_has(const read_keys *keys, int database, uint64_t rank) {
    size_t place;
    return locate(keys, id_of(database, rank), &place);
}

void read_keys_remove(read_keys *keys, int database, uint64_t rank) {
    size_t place;
    if (rank >= keys->rank_limit || !locate(keys, id_of(database, rank), &place)) return;
    keys->ids.length -= sizeof(uint64_t);
    memmove(ids_of(keys) + place, ids_of(keys) + place + 1, keys->ids.length - place * sizeof(uint64_t));
}

void read_keys_remove_database(read_keys *keys, int database) {
    size_t kept = 0;
    for (size_t i = 0; i < count_of(keys); i++)
        if ((ids_of(keys)[i] & DATABASE_MASK) != id_of(database, 0)) ids_of(keys)[kept++] = ids_of(keys)[i];
    keys->ids.length = kept * sizeof(uint64_t);
}
