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

/* Adds this loop's buffers to the process's count of the memory that TLS holds, and returns that count. */
size_t tls_count_memory(tls *tls);

/* While the count is over `*limit_bytes`, clients' handshakes fail. The number has to last as long as the process. */
void tls_set_limit(tls *tls, const size_t *limit_bytes);

/* For new connections. As tls_contexts_load. */
bool tls_load(tls *tls, buffer *problem);

/* In place of tls_load, for another thread's loop. It has to be called again after each tls_load of `from`. */
void tls_borrow_contexts(tls *tls, const struct tls *from);

bool tls_can_connect(const tls *tls);

/* Both take the stream over, and need the option for their direction to have been loaded. The transport is congested
 * until the handshake is done, and ends if that fails or takes too long. */
transport *tls_accept(tls *tls, transport *stream);

/* The peer's certificate has to be for `host`, which is a name or an IP address. */
transport *tls_connect(tls *tls, transport *stream, const char *host);
