/* The tls-* options, and the OpenSSL contexts that are made from them and their files. */
#pragma once

#include <openssl/types.h>

#include "common/option.h"

typedef enum client_check { CHECKS_NO_CLIENT, CHECKS_EVERY_CLIENT, CHECKS_CLIENTS_THAT_OFFER } client_check;

typedef struct tls_identity {
    buffer certificate_path, key_path, key_password;
} tls_identity;

typedef struct tls_options {
    int64_t port, handshake_timeout_ms;
    bool secures_replication, secures_migration;
    tls_identity server, client;
    buffer authority_path, authority_directory, dh_path;
    client_check client_check;
    buffer protocols, ciphers, cipher_suites;
    bool prefers_server_ciphers, caches_sessions;
    int64_t cached_sessions, session_seconds;
} tls_options;

extern const option tls_option_table[];

/* Each is NULL while the options have no use for it. A connection holds a reference to the one that it began with. */
typedef struct tls_contexts {
    SSL_CTX *accepting, *connecting;
} tls_contexts;

/* Reads the files again and replaces both contexts. If it cannot, they stay as they are and `problem` says why. */
bool tls_contexts_load(tls_contexts *contexts, const tls_options *options, buffer *problem);

/* Empties the cache of sessions. Tickets stay valid. */
void tls_contexts_forget_sessions(tls_contexts *contexts);

/* The first of the errors that OpenSSL has queued, which is the cause of the rest. Empties the queue. */
const char *tls_take_error(void);
