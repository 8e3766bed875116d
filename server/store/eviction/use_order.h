/* Sorts the LRU lists of `lru-exact` after a snapshot has been loaded, since its keys come in the order of their
 * hashes.
 *
 * It is a radix sort by use_link.sequence, in small steps. Meanwhile each entry is in one of the sorter's lists, where
 * it can be removed, replaced or moved as usual. An entry that is used returns to its keyspace's list, and ends up
 * behind all the sorted ones. */
#pragma once

#include "common/basics.h"

struct keyspace;
struct store;

/* For a store that has just taken over loaded entries. */
void use_order_begin(struct store *store);

/* Does a few microseconds' worth, and returns whether there is more. Until there is none, the lists lack entries. */
bool use_order_sort(struct store *store);

/* Frees the keyspace's sorter, if it has one, without touching any entry. */
void use_order_end(struct keyspace *keyspace);
