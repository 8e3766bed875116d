#include "tests/sim/network.h"

#include "common/invariant.h"

enum { USUAL_CAPACITY_BYTES = 256 * KIB };

typedef struct packet {
    int64_t due_us;
    size_t length;
} packet;

static wire_end *end_of(transport *transport) { return CONTAINER_OF(transport, wire_end, transport); }

static size_t room_bytes(const wire_end *end) {
    size_t capacity = end->wire->route->capacity_bytes ? end->wire->route->capacity_bytes : USUAL_CAPACITY_BYTES;
    return capacity - MIN(capacity, end->peer->incoming.length);
}

void wire_end_inject(wire_end *end, slice bytes) {
    if (!end->is_open) return;
    buffer_append(&end->incoming, bytes);
    *BUFFER_PUSH(&end->packets, packet) =
        (packet){end->wire->network->now_us + end->wire->route->delay_us, bytes.length};
}

static size_t write_some(transport *transport, slice bytes) {
    wire_end *end = end_of(transport);
    INVARIANT(end->is_open);
    slice taken = slice_first(bytes, room_bytes(end));
    wire_end_inject(end->peer, taken);
    transport->congested = taken.length < bytes.length;
    return taken.length;
}

static void set_reading(transport *transport, bool reading) { end_of(transport)->is_reading = reading; }

static void close_end(transport *transport) {
    wire_end *end = end_of(transport);
    INVARIANT(end->is_open);
    end->is_open = false;
    buffer_free(&end->incoming);
    buffer_free(&end->packets);
    if (end->peer->is_open) return;
    list_remove(&end->wire->node);
    list_append(&end->wire->network->closed_wires, &end->wire->node);
}

static const transport_operations operations = {write_some, set_reading, close_end};

void network_init(network *network, uint64_t seed) {
    *network = (struct network){.generator = {seed}};
    list_init(&network->wires);
    list_init(&network->closed_wires);
    for (int i = 0; i < MACHINE_LIMIT; i++) list_init(&network->ends[i]);
}

wire *network_connect(network *network, const route *route, int from_machine, int to_machine) {
    wire *created = memory_allocate(NULL, sizeof *created);
    *created = (wire){.network = network, .route = route};
    for (int i = 0; i < 2; i++) {
        transport transport = {&operations,      .congested = i == 0,      .is_connecting = i == 0,
                               .is_local = true, .peer = {"127.0.0.1", 1}, .local = {"127.0.0.1", 1},
                               .descriptor = -1};
        created->ends[i] = (wire_end){transport, created, &created->ends[!i], i ? to_machine : from_machine, true};
        list_append(&network->ends[created->ends[i].machine], &created->ends[i].node);
    }
    list_append(&network->wires, &created->node);
    return created;
}

static void take_due_packets(wire_end *end) {
    const packet *packets = BUFFER_ITEMS(&end->packets, packet);
    size_t due = 0;
    for (; due < BUFFER_COUNT(&end->packets, packet) && packets[due].due_us <= end->wire->network->now_us; due++)
        end->arrived_bytes += packets[due].length;
    buffer_remove_first(&end->packets, due * sizeof(packet));
}

static bool deliver_bytes(wire_end *end) {
    take_due_packets(end);
    if (!end->arrived_bytes || !end->is_reading) return false;
    transport *transport = &end->transport;
    generator *random = &end->wire->network->generator;
    for (size_t capacity = 0; end->arrived_bytes;) {
        char *room = transport->handler->reserve(transport->owner, &capacity);
        if (!capacity) break;
        size_t count = MIN(capacity, end->arrived_bytes);
        bool is_split = random_below(random, 4) == 0;
        if (is_split) count = 1 + random_below(random, count);
        memcpy(room, end->incoming.data, count);
        buffer_remove_first(&end->incoming, count);
        end->arrived_bytes -= count;
        transport->handler->received(transport->owner, count);
        if (is_split) break;
    }
    return true;
}

static const char *reason_to_end(const wire_end *end) {
    if (end->wire->failure) return end->wire->failure;
    bool is_drained = !end->peer->is_open && !end->incoming.length && end->is_reading;
    return is_drained && !end->wire->is_abandoned && !wire_end_is_cut_off(end) ? "the connection was closed" : NULL;
}

static bool deliver(wire_end *end) {
    transport *transport = &end->transport;
    bool is_idle = !end->incoming.length && !transport->congested && end->peer->is_open && !end->wire->failure;
    if (is_idle || !transport->handler) return false;
    if (reason_to_end(end)) {
        end->has_ended = true;
        transport->handler->ended(transport->owner, reason_to_end(end));
        return true;
    }
    if (wire_end_is_cut_off(end)) return false;
    bool is_relieved = transport->congested && room_bytes(end);
    if (is_relieved) {
        transport->congested = transport->is_connecting = false;
        transport->handler->writable(transport->owner);
    }
    return deliver_bytes(end) || is_relieved;
}

bool network_deliver(network *network, int machine) {
    bool has_news = false;
    list_each (each, &network->ends[machine], wire_end, node) {
        if (each->is_open && !each->has_ended)
            has_news |= deliver(each);
        else
            list_remove(&each->node);
    }
    return has_news;
}

bool wire_end_is_waiting(const wire_end *end) {
    return end->incoming.length && end->is_reading && !end->has_ended && !wire_end_is_cut_off(end);
}

void network_sweep(network *network) {
    list_each (each, &network->closed_wires, wire, node) {
        for (int i = 0; i < 2; i++) list_remove(&each->ends[i].node);
        list_remove(&each->node);
        memory_free(NULL, each, sizeof *each);
    }
}
