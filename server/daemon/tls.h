/* Transports that speak TLS over a stream. */
#pragma once

#include <uv.h>

#include "common/log.h"
#include "common/net/tls_context.h"
#include "common/net/transport.h"

/* What a loop's TLS connections share. It lasts as long as the loop. */
typedef struct tls tls;

/* Comes before any other use of OpenSSL. */
tls *tls_create(uv_loop_t *loop, const tls_options *options, const logger *logger);

/* From here on, what OpenSSL and the connections hold is charged to `account`. While that is over `*limit_bytes`,
 * clients' handshakes fail. Both have to last as long as the process. */
void tls_charge(tls *tls, meter *account, const size_t *limit_bytes);

/* For new connections. As tls_contexts_load. */
bool tls_load(tls *tls, buffer *problem);

/* Both take the stream over, and need the option for their direction to have been loaded. The transport is congested
 * until the handshake is done, and ends if that fails or takes too long. */
transport *tls_accept(tls *tls, transport *stream);

/* The peer's certificate has to be for `host`, which is a name or an IP address. */
transport *tls_connect(tls *tls, transport *stream, const char *host);
