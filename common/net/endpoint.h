/* The network address of a node or a client: a host and a port. */
#pragma once

#include "common/containers/slice.h"

enum { HOST_TEXT_BYTES = 256 };

typedef struct endpoint {
    char host[HOST_TEXT_BYTES]; /* a name, an address, or the path of a Unix socket */
    int port;                   /* 0 for a Unix socket */
} endpoint;

/* As people write it: host:port, with an IPv6 address in brackets. */
typedef struct endpoint_name {
    char text[HOST_TEXT_BYTES + sizeof "[]:65535"];
} endpoint_name;

endpoint_name endpoint_named(const endpoint *address);

/* Whether the text could be a host's name or address. Such text is safe in INFO, whose readers split lines at
 * commas. */
bool is_host_name(slice text);

/* Returns NULL, or what is wrong, and then leaves the endpoint alone. */
const char *endpoint_parse(endpoint *parsed, slice host, slice port);

/* From a message or a file. A port of 0 is no address, whatever the host. Returns false if it is malformed. */
bool endpoint_make(endpoint *made, const char *host, uint32_t port);

/* Host names are compared in any letter case. All endpoints with port 0 are equal. */
bool endpoint_equals(const endpoint *one, const endpoint *other);
