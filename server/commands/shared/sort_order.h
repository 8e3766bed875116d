/* Puts elements into the order of SORT. Elements that compare equal keep their order, even when it is descending. */
#pragma once

#include "common/containers/key_sort.h"
#include "server/store/types/member_list.h"

typedef struct sort_order {
    /* Elements go by their scores, and then by their texts. One that is marked has no text, and needs no more order. */
    const listed_member *elements;
    size_t count;
    bool is_descending;
    size_t first, end; /* only these positions of the result are wanted */

    /* Optional: gives the text of an element, in place of its name. The last text of each side, 0 and 1, stays valid.
     */
    slice (*text_of)(void *context, size_t index, int side, char *digits);
    void *context;
} sort_order;

/* `keys` has room for twice `count`. Afterwards, each wanted position of it has the index of an element. */
void sort_order_find(const sort_order *order, sort_key *keys);
