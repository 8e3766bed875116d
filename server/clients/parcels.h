/* A large message is kept once, however many subscribers it has. Each of them has a note of where among its replies
 * the parcel belongs, and the last to have written it frees it. */
#pragma once

#include "common/list.h"
#include "proto/reply.h"

struct client;
struct clients;

typedef struct parcel {
    reply content;
    size_t holders;
} parcel;

/* The parcels that a client is still to be sent. */
typedef struct parcels {
    list_node notes; /* in order */
    size_t written;  /* of the first */
    size_t unsent_bytes;
} parcels;

/* Its content is the end of a message: the channel and the payload. The caller holds it. */
parcel *parcel_create(struct clients *clients, slice channel, slice payload);
void parcel_release(struct clients *clients, parcel *parcel);

/* It goes out behind the replies that the client has now. */
void parcels_add(struct client *client, parcel *parcel);

/* Where in the client's replies its first parcel belongs, or SIZE_MAX if it has none. */
size_t parcels_next_mark(const parcels *parcels);

/* Returns how many bytes the transport took. */
size_t parcels_write_next(struct client *client);

/* So many bytes have left the start of the client's replies. */
void parcels_shift(parcels *parcels, size_t bytes);

void parcels_drop_all(struct client *client);
