/* The filters by which CLIENT LIST and CLIENT KILL select connections. A connection has to pass all of them, and of two
 * filters with one name the later counts. */
#pragma once

#include "server/clients/client_list.h"

struct clients;

typedef enum filter_kind {
    BY_ID,
    BY_TYPE,
    BY_USER,
    BY_ADDRESS,
    BY_LOCAL_ADDRESS,
    BY_IP,
    BY_NAME,
    BY_LIBRARY_NAME,
    BY_LIBRARY_VERSION,
    BY_DATABASE,
    BY_FLAGS,
    BY_CAPABILITIES,
    BY_AGE, /* this and the next have no NOT- form */
    BY_IDLE_TIME,
    FILTER_KINDS
} filter_kind;

typedef struct criterion {
    slice text; /* it lies in the call's arguments */
    int64_t number;
    const struct user *user;
    buffer ids; /* of int64_t, sorted */
} criterion;

/* Zeroed, it selects all. */
typedef struct client_filter {
    criterion wanted[FILTER_KINDS], excluded[FILTER_KINDS];
    unsigned wanted_kinds, excluded_kinds; /* a bit for each of those that is set */
    const struct client *skipped;          /* SKIPME */
} client_filter;

/* Adds the filters in the call's arguments, from the third on. On false it has replied with the error. */
bool client_filter_parse(client_filter *filter, call *call);
void client_filter_free(client_filter *filter);

/* Selects the connection from host:port. It refers to the text, and need not be freed. */
client_filter client_filter_by_address(slice address);

/* Whether the word starts a filter. */
bool client_filter_is_name(slice word);

bool client_filter_matches(const client_filter *filter, const struct client *client, connection_type type);

/* Appends a `connection` for each client that matches. */
void client_filter_select(const client_filter *filter, const struct clients *clients, buffer *found);

connection_type client_connection_type(const struct client *client);
