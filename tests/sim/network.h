/* Connections in memory, with the habits of TCP: bounded buffers, delay, reads of any size, stalls and resets. */
#pragma once

#include "common/containers/buffer.h"
#include "common/containers/list.h"
#include "common/net/transport.h"
#include "common/random.h"

/* The path between two machines. Zeroed, it is quick and holds what a socket usually does. */
typedef struct route {
    bool is_cut;            /* bytes wait until it heals */
    unsigned deaf_machines; /* a bit for each: the same, but only for bytes to that machine */
    int64_t delay_us;
    size_t capacity_bytes; /* of each connection, each way. With the delay, this sets its speed. */
} route;

enum { MACHINE_LIMIT = 9 };

typedef struct network {
    int64_t now_us; /* true time */
    generator generator;
    list_node wires, closed_wires;
    list_node ends[MACHINE_LIMIT]; /* each machine's, until it is found to be closed or to have ended */
} network;

typedef struct wire wire;

typedef struct wire_end {
    transport transport;
    wire *wire;
    struct wire_end *peer;
    int machine;
    bool is_open, is_reading, has_ended;
    list_node node;

    buffer incoming;
    buffer packets;       /* when each of the later parts of `incoming` arrives */
    size_t arrived_bytes; /* of `incoming` */
} wire_end;

struct wire {
    list_node node;
    network *network;
    const route *route;
    const char *failure; /* why it is broken, or NULL */
    bool is_abandoned;   /* a machine has lost power, so the other end never hears that it has closed */
    bool is_unanswered;  /* it never connects */
    wire_end ends[2];    /* the first is the one that connected */
};

void network_init(network *network, uint64_t seed);

/* Both ends have to be closed. The first is congested until the route lets it connect. */
wire *network_connect(network *network, const route *route, int from_machine, int to_machine);

/* Runs the callbacks that are due on a machine. Returns whether its loop would have woken up. */
bool network_deliver(network *network, int machine);

static inline bool wire_end_is_cut_off(const wire_end *end) {
    return end->wire->is_unanswered || end->wire->route->is_cut || end->wire->route->deaf_machines >> end->machine & 1;
}

/* Whether bytes are on their way to this end, and will come without a route being healed. */
bool wire_end_is_waiting(const wire_end *end);

/* Frees the wires that both sides have closed. */
void network_sweep(network *network);

/* Sends bytes to an end as if its peer had written them. */
void wire_end_inject(wire_end *end, slice bytes);
