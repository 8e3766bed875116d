#include "server/clients/parcels.h"

#include "server/clients/clients.h"

typedef struct note {
    list_node node;
    parcel *parcel;
    size_t mark;
} note;

parcel *parcel_create(clients *clients, slice channel, slice payload) {
    parcel *created = memory_allocate(clients->host.meter, sizeof *created);
    *created = (parcel){.content.bytes.meter = clients->host.meter, .holders = 1};
    reply_bulk(&created->content, channel);
    reply_bulk(&created->content, payload);
    admission_take_parcel(clients, created);
    return created;
}

void parcel_release(clients *clients, parcel *parcel) {
    if (--parcel->holders) return;
    if (clients->admission.parcel == parcel) clients->admission.parcel = NULL;
    buffer_free(&parcel->content.bytes);
    memory_free(clients->host.meter, parcel, sizeof *parcel);
}

void parcels_add(client *client, parcel *parcel) {
    note *added = memory_allocate(client->clients->host.meter, sizeof *added);
    *added = (note){.parcel = parcel, .mark = reply_mark(&client->session.reply)};
    list_append(&client->parcels.notes, &added->node);
    client->parcels.unsent_bytes += parcel->content.bytes.length;
    parcel->holders++;
}

size_t parcels_next_mark(const parcels *parcels) {
    const note *next = list_first(&parcels->notes, note, node);
    return next ? next->mark : SIZE_MAX;
}

static void drop(clients *clients, note *note) {
    list_remove(&note->node);
    parcel_release(clients, note->parcel);
    memory_free(clients->host.meter, note, sizeof *note);
}

size_t parcels_write_next(client *client) {
    parcels *parcels = &client->parcels;
    note *next = CONTAINER_OF(parcels->notes.next, note, node);
    slice rest = slice_after(buffer_slice(&next->parcel->content.bytes), parcels->written);
    size_t written = transport_write(client->transport, rest);
    parcels->unsent_bytes -= written;
    parcels->written = written < rest.length ? parcels->written + written : 0;
    if (written == rest.length) drop(client->clients, next);
    return written;
}

void parcels_shift(parcels *parcels, size_t bytes) {
    list_each (each, &parcels->notes, note, node) each->mark -= bytes;
}

void parcels_drop_all(client *client) {
    list_each (each, &client->parcels.notes, note, node) drop(client->clients, each);
}
