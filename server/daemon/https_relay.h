/* Carries an HTTPS connection's plain text to and from libmicrohttpd, over a pair of Unix sockets.
 *
 * The library's own TLS would know nothing of the tls- options, of renewed certificates, or of the limits on
 * handshakes. So HTTPS uses the same transport as clients do. */
#pragma once

#include "common/containers/buffer.h"
#include "common/containers/list.h"
#include "common/net/transport.h"

typedef struct https_relay {
    list_node node;
    int64_t opened_us;

    transport *browser;
    int socket; /* this end of the pair */
    buffer request, response;
    bool has_browser_ended, has_response;
    int64_t *due_us;
} https_relay;

/* Takes over both connections. `*due_us` is set to 0 whenever there is something to pass on. */
https_relay *https_relay_open(transport *browser, int socket, int64_t *due_us);

void https_relay_pass_request(https_relay *relay);

/* Returns false once the relay is to be closed. */
bool https_relay_pass_response(https_relay *relay);

/* Also takes it out of its list. */
void https_relay_close(https_relay *relay);
