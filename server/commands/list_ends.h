/* Popping from the ends of a list, shared by the plain and the blocking commands. */
#pragma once

#include "server/dispatch/call.h"

/* Reads LEFT or RIGHT. Returns false after replying with an error. */
bool call_list_end(call *call, slice text, bool *is_right);

/* Replies with the element at a position that exists. */
void reply_element(reply *reply, const entry *list, size_t position);

/* Replies with an array of `count` elements that exist, from a position on. */
void reply_elements(reply *reply, const entry *list, size_t position, size_t count, bool is_backwards);

/* For the functions below, the key must hold a list. They write the whole reply, and set the keyspace events. */

/* Replies as BLPOP does: the key and an element. */
void list_pop_one(call *call, key_ref *key, bool is_right);

/* Replies as LMPOP does: the key, and up to `count` elements. */
void list_pop_many(call *call, key_ref *key, bool is_right, size_t count);

/* Replies as LMOVE does: the element, or an error if the destination holds another type. */
void list_move(call *call, key_ref *source, slice destination, bool is_from_right, bool is_to_right);
