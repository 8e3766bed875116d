#include "server/commands/shared/sort_order.h"

#include <stdlib.h>

/* Texts are sorted by a few bytes at a time. The key's last byte says how many more the text had, which tells equal
 * texts from those that go on. After ROUND_LIMIT rounds they are compared whole, which bounds the recursion. */
enum { ROUND_BYTES = 7, GOES_ON = ROUND_BYTES + 1, ROUND_LIMIT = 16 };

static uint64_t directed(const sort_order *order, uint64_t key) { return order->is_descending ? ~key : key; }

static slice text_at(const sort_order *order, size_t index, int side, char digits[static INTEGER_TEXT_BYTES]) {
    return order->text_of ? order->text_of(order->context, index, side, digits)
                          : listed_name(&order->elements[index], digits);
}

static int compare_texts(const void *left, const void *right, void *context) {
    const sort_order *order = context;
    size_t a = ((const sort_key *)left)->index, b = ((const sort_key *)right)->index;
    char digits[2][INTEGER_TEXT_BYTES];
    int sign = slice_compare(text_at(order, a, 0, digits[0]), text_at(order, b, 1, digits[1]));
    if (!sign) return (a > b) - (a < b);
    return (sign < 0) == order->is_descending ? 1 : -1;
}

static void sort_group(const sort_order *order, sort_key *keys, size_t first, size_t end, size_t round);

/* The texts agree in the bytes of all earlier rounds. */
static void break_ties(const sort_order *order, sort_key *keys, size_t first, size_t end, size_t round) {
    if (round == ROUND_LIMIT) {
        qsort_r(keys + first, end - first, sizeof *keys, compare_texts, (void *)order);
        return;
    }
    for (size_t i = first; i < end; i++) {
        char digits[INTEGER_TEXT_BYTES];
        slice rest = slice_after(text_at(order, keys[i].index, 0, digits), round * ROUND_BYTES);
        keys[i].key = directed(order, (key_of_text(rest) & ~UINT64_C(0xff)) | MIN(rest.length, GOES_ON));
    }
    sort_group(order, keys, first, end, round + 1);
}

/* Sorts by the present keys, which in round 0 are the scores, and then breaks the ties at wanted positions. */
static void sort_group(const sort_order *order, sort_key *keys, size_t first, size_t end, size_t round) {
    key_sort(keys + first, keys + order->count, end - first);
    for (size_t start = first, stop; start < MIN(end, order->end); start = stop) {
        for (stop = start + 1; stop < end && keys[stop].key == keys[start].key;) stop++;
        if (stop - start == 1 || stop <= order->first) continue;
        if (round ? (uint8_t)directed(order, keys[start].key) == GOES_ON
                  : !order->elements[keys[start].index].is_marked)
            break_ties(order, keys, start, stop, round);
    }
}

void sort_order_find(const sort_order *order, sort_key *keys) {
    for (size_t i = 0; i < order->count; i++)
        keys[i] = (sort_key){directed(order, key_of_double(order->elements[i].score)), i};
    sort_group(order, keys, 0, order->count, 0);
}
