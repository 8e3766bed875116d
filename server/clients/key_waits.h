/* Clients that wait for a key, as in BLPOP.
 *
 * A waiting client keeps a copy of its command, and is on a subscription index under each of its keys. A change to such
 * a key makes it ready. Once the command, transaction or script that made the change has committed, and before any
 * other request, the key's clients run their commands again, oldest first, if they can now be answered. Nothing is
 * looked at but the ready keys and their own clients. */
#pragma once

#include "server/dispatch/dispatcher.h"

struct clients;

typedef struct key_waits {
    list_node waiting; /* clients */
    key_index wanted;
    size_t loss_waiter_count; /* the clients with `minds_loss` */
    observer observer;        /* observes the store only while a client is blocked */

    /* The ready keys. As the subscriptions of one subscriber they are a queue without duplicates. */
    key_index ready;
    subscriber ready_queue;

    struct waiter *woken; /* the one whose command is running again */
} key_waits;

/* Lets the dispatcher's commands block. */
void key_waits_init(key_waits *waits, dispatcher *dispatcher, meter *meter);

/* No client may still be blocked. */
void key_waits_free(key_waits *waits);

static inline bool key_waits_are_ready(const key_waits *waits) { return waits->ready_queue.count != 0; }

/* Serves the clients of the ready keys, and of the keys that those make ready. During a pause or a script they
 * stay ready. */
void key_waits_serve(struct clients *clients);
