/* The table of the tls-* options. */
#include "common/net/tls_context.h"

static const char *const client_check_names[] = {
    [CHECKS_NO_CLIENT] = "no",
    [CHECKS_EVERY_CLIENT] = "yes",
    [CHECKS_CLIENTS_THAT_OFFER] = "optional",
    NULL,
};

#define AT(field) offsetof(tls_options, field)

const option tls_option_table[] = {
    {"tls-port", OPTION_INTEGER, AT(port), "0", 0, 65535, .help = "The TCP port for TLS. 0 is none."},
    {"tls-replication", OPTION_BOOLEAN, AT(secures_replication), "no",
     .help = "Whether a replica connects to its primary with TLS, and announces its tls-port."},
    {"tls-cluster", OPTION_BOOLEAN, AT(secures_migration), "no",
     .help = "Whether `MIGRATE` connects to its target with TLS."},
    {"tls-cert-file", OPTION_TEXT, AT(server.certificate_path), "",
     .help = "The node's certificate and then any intermediate ones, in PEM."},
    {"tls-key-file", OPTION_TEXT, AT(server.key_path), "", .help = "Its private key, in PEM."},
    {"tls-key-file-pass", OPTION_TEXT, AT(server.key_password), "", .flags = OPTION_SECRET,
     .help = "The password of that key, if it is encrypted."},
    {"tls-client-cert-file", OPTION_TEXT, AT(client.certificate_path), "",
     .help = "The certificate that a replica shows its primary, if not tls-cert-file."},
    {"tls-client-key-file", OPTION_TEXT, AT(client.key_path), "", .help = "Its private key, in PEM."},
    {"tls-client-key-file-pass", OPTION_TEXT, AT(client.key_password), "", .flags = OPTION_SECRET,
     .help = "The password of that key, if it is encrypted."},
    {"tls-ca-cert-file", OPTION_TEXT, AT(authority_path), "",
     .help = "The authorities that are trusted to sign the certificates of clients and primaries, in PEM."},
    {"tls-ca-cert-dir", OPTION_TEXT, AT(authority_directory), "",
     .help = "A directory of such authorities, prepared with `openssl rehash`."},
    {"tls-auth-clients", OPTION_CHOICE, AT(client_check), "yes", .choices = client_check_names,
     .help = "Whether clients need a certificate. With optional, one that is shown must be valid."},
    {"tls-protocols", OPTION_TEXT, AT(protocols), "", .flags = OPTION_MANY_WORDS,
     .help = "TLSv1.2, TLSv1.3 or both. Empty is both. Older versions beside them are skipped."},
    {"tls-ciphers", OPTION_TEXT, AT(ciphers), "", .help = "The ciphers for TLS 1.2, in OpenSSL's syntax."},
    {"tls-ciphersuites", OPTION_TEXT, AT(cipher_suites), "", .help = "The cipher suites for TLS 1.3, likewise."},
    {"tls-prefer-server-ciphers", OPTION_BOOLEAN, AT(prefers_server_ciphers), "no",
     .help = "Whether the node's order of ciphers decides, rather than the client's."},
    {"tls-dh-params-file", OPTION_TEXT, AT(dh_path), "",
     .help = "Parameters for the DHE ciphers of TLS 1.2, in PEM, if not OpenSSL's own."},
    {"tls-session-caching", OPTION_BOOLEAN, AT(caches_sessions), "yes",
     .help = "Whether clients may resume a session, by its id or with a ticket."},
    {"tls-session-cache-size", OPTION_INTEGER, AT(cached_sessions), "20480", 0, INT32_MAX,
     .help = "How many sessions are kept for resuming by id. 0 is no limit."},
    {"tls-session-cache-timeout", OPTION_INTEGER, AT(session_seconds), "300", 0, INT32_MAX,
     .help = "The seconds for which a session can be resumed."},
    {"tls-handshake-timeout-ms", OPTION_INTEGER, AT(handshake_timeout_ms), "10000", 1, INT32_MAX,
     .help = "A connection that has not finished its handshake in this time is closed."},
    {0},
};
