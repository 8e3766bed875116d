#include "common/containers/key_sort.h"

enum { INSERTION_LIMIT = 16, DIGIT_BITS_LIMIT = 11 };

static void sort_by_insertion(sort_key *keys, size_t count) {
    for (size_t next = 1; next < count; next++) {
        sort_key inserted = keys[next];
        size_t at = next;
        for (; at && keys[at - 1].key > inserted.key; at--) keys[at] = keys[at - 1];
        keys[at] = inserted;
    }
}

static int bit_length(uint64_t number) { return 64 - __builtin_clzll(number); }

/* Puts the keys into groups that are in order, each of which is either sorted or has at most INSERTION_LIMIT keys. The
 * groups divide the range from the least key to the greatest evenly, so bits that all keys share cost no pass. */
static void distribute(sort_key *keys, sort_key *spare, size_t count) {
    uint64_t least = keys[0].key, greatest = least;
    bool is_sorted = true;
    for (size_t i = 1; i < count; i++) {
        is_sorted &= keys[i].key >= greatest;
        least = MIN(least, keys[i].key);
        greatest = MAX(greatest, keys[i].key);
    }
    if (is_sorted) return;

    int shift = MAX(bit_length(greatest - least) - MIN(bit_length(count), DIGIT_BITS_LIMIT), 0);
    size_t group_count = ((greatest - least) >> shift) + 1, ends[(1 << DIGIT_BITS_LIMIT) + 1];
    memset(ends, 0, (group_count + 1) * sizeof *ends);
    for (size_t i = 0; i < count; i++) ends[((keys[i].key - least) >> shift) + 1]++;
    for (size_t group = 1; group < group_count; group++) ends[group] += ends[group - 1];
    for (size_t i = 0; i < count; i++) spare[ends[(keys[i].key - least) >> shift]++] = keys[i];
    memcpy(keys, spare, count * sizeof *keys);
    for (size_t group = 0, start = 0; shift && group < group_count; start = ends[group++])
        if (ends[group] - start > INSERTION_LIMIT) distribute(keys + start, spare, ends[group] - start);
}

void key_sort(sort_key *keys, sort_key *spare, size_t count) {
    if (count > INSERTION_LIMIT) distribute(keys, spare, count);
    sort_by_insertion(keys, count);
}
