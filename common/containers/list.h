/* An intrusive, circular, doubly linked list. A head needs list_init; a zeroed node is in no list. */
#pragma once

#include "common/basics.h"

typedef struct list_node {
    struct list_node *previous, *next;
} list_node;

static inline void list_init(list_node *head) { head->previous = head->next = head; }

static inline bool list_is_empty(const list_node *head) { return head->next == head; }

static inline bool list_is_linked(const list_node *node) { return node->next != NULL; }

/* Links the node in before another, which for a head means at the end. A node that is already linked stays put. */
static inline void list_append(list_node *head, list_node *node) {
    if (list_is_linked(node)) return;
    *node = (list_node){.previous = head->previous, .next = head};
    head->previous->next = node;
    head->previous = node;
}

static inline void list_remove(list_node *node) {
    if (!list_is_linked(node)) return;
    node->previous->next = node->next;
    node->next->previous = node->previous;
    *node = (list_node){0};
}

/* For a linked node that has been copied to a new address. */
static inline void list_relink(list_node *node) { node->previous->next = node->next->previous = node; }

/* Moves every node of `from` to the end of `to`. */
static inline void list_append_all(list_node *to, list_node *from) {
    if (list_is_empty(from)) return;
    from->next->previous = to->previous;
    to->previous->next = from->next;
    from->previous->next = to;
    to->previous = from->previous;
    list_init(from);
}

/* The same, where `to` is empty or not initialised. */
static inline void list_take_all(list_node *to, list_node *from) {
    list_init(to);
    list_append_all(to, from);
}

#define list_first(head, type, field) (list_is_empty(head) ? NULL : CONTAINER_OF((head)->next, type, field))

/* Visits each item. The body may remove or free the current one, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name being declared, and `type` a type. */
#define list_each(item, head, type, field)                                                                             \
    for (type *item = CONTAINER_OF((head)->next, type, field), *item##_next;                                           \
         &item->field != (head) && (item##_next = CONTAINER_OF(item->field.next, type, field), true);                  \
         item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */
