/* Builds OpenSSL contexts from the tls-* options, and says which file is at fault if that fails. */
#include "common/net/tls_context.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/invariant.h"

const char *tls_take_error(void) {
    unsigned long error = ERR_peek_error();
    const char *reason = ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    ERR_clear_error();
    return reason ? reason : "OpenSSL gives no reason";
}

/* An option's name and value, for a message. */
typedef struct source {
    const char *directive;
    const buffer *value;
} source;

static bool refuse(source source, const char *cause, buffer *problem) {
    buffer_print(problem, "cannot use %s %s: %s", source.directive, source.value->data, cause);
    return false;
}

static bool refuse_contents(source source, const char *expected, buffer *problem) {
    refuse(source, expected, problem);
    buffer_print(problem, " (%s)", tls_take_error());
    return false;
}

/* Opening a pipe or a device could block the node. */
static bool is_readable(source source, mode_t type, buffer *problem) {
    struct stat file;
    if (stat(source.value->data, &file) != 0 || access(source.value->data, type == S_IFDIR ? X_OK : R_OK) != 0)
        return refuse(source, strerror(errno), problem);
    return (file.st_mode & S_IFMT) == type ||
           refuse(source, type == S_IFDIR ? "it is not a directory" : "it is not a regular file", problem);
}

static bool use_certificate(SSL_CTX *context, source source, buffer *problem) {
    if (!is_readable(source, S_IFREG, problem)) return false;
    if (SSL_CTX_use_certificate_chain_file(context, source.value->data) != 1)
        return refuse_contents(source, "it holds no usable certificate in PEM", problem);
    const X509 *certificate = SSL_CTX_get0_certificate(context);
    if (X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0)
        return refuse(source, "the certificate has expired", problem);
    if (X509_cmp_current_time(X509_get0_notBefore(certificate)) > 0)
        return refuse(source, "the certificate is not yet valid", problem);
    return true;
}

typedef struct password_request {
    slice password;
    bool is_made;
} password_request;

/* Without this, OpenSSL would ask at the terminal. */
static int give_password(char *room, int capacity, int is_for_writing, void *context) {
    (void)is_for_writing;
    password_request *request = context;
    if (!request) return -1;
    request->is_made = true;
    if (request->password.length > (size_t)capacity) return -1;
    slice_copy(room, request->password);
    return (int)request->password.length;
}

static bool use_key(SSL_CTX *context, source source, slice password, buffer *problem) {
    if (!is_readable(source, S_IFREG, problem)) return false;
    password_request request = {password};
    BIO *file = BIO_new_file(source.value->data, "r");
    EVP_PKEY *key = file ? PEM_read_bio_PrivateKey(file, NULL, give_password, &request) : NULL;
    BIO_free(file);
    if (!key && request.is_made)
        return refuse(source, password.length ? "its password is wrong" : "it is encrypted, and has no password set",
                      problem);
    if (!key) return refuse_contents(source, "it holds no private key in PEM", problem);
    bool fits = X509_check_private_key(SSL_CTX_get0_certificate(context), key) == 1 &&
                SSL_CTX_use_PrivateKey(context, key) == 1;
    EVP_PKEY_free(key);
    return fits || refuse(source, "it is not the key of the certificate", problem);
}

static bool use_identity(SSL_CTX *context, const tls_options *options, const tls_identity *identity, buffer *problem) {
    bool is_client = identity == &options->client;
    source certificate = {is_client ? "tls-client-cert-file" : "tls-cert-file", &identity->certificate_path};
    source key = {is_client ? "tls-client-key-file" : "tls-key-file", &identity->key_path};
    if (!certificate.value->length || !key.value->length) {
        buffer_print(problem, "TLS needs both %s and %s", certificate.directive, key.directive);
        return false;
    }
    return use_certificate(context, certificate, problem) &&
           use_key(context, key, buffer_slice(&identity->key_password), problem);
}

/* The system's authorities are never trusted unasked: anyone can get a certificate from those. */
static bool use_authorities(SSL_CTX *context, const tls_options *options, const char *needed_by, buffer *problem) {
    source file = {"tls-ca-cert-file", &options->authority_path};
    source directory = {"tls-ca-cert-dir", &options->authority_directory};
    if (needed_by && !file.value->length && !directory.value->length) {
        buffer_print(problem, "%s needs tls-ca-cert-file or tls-ca-cert-dir", needed_by);
        return false;
    }
    if (file.value->length) {
        if (!is_readable(file, S_IFREG, problem)) return false;
        if (SSL_CTX_load_verify_file(context, file.value->data) != 1)
            return refuse_contents(file, "it holds no usable certificate in PEM", problem);
    }
    if (!directory.value->length) return true;
    if (!is_readable(directory, S_IFDIR, problem)) return false;
    return SSL_CTX_load_verify_dir(context, directory.value->data) == 1 || refuse(directory, tls_take_error(), problem);
}

static bool use_protocols(SSL_CTX *context, source source, buffer *problem) {
    static const char supported[] = "only TLSv1.2 and TLSv1.3 are supported";
    bool has_obsolete = false, has_old = false, has_new = false;
    for (const char *next = buffer_slice(source.value).data; *(next += strspn(next, " "));) {
        slice word = {next, strcspn(next, " ")};
        if (slice_is(word, "tlsv1.2"))
            has_old = true;
        else if (slice_is(word, "tlsv1.3"))
            has_new = true;
        else if (slice_is(word, "tlsv1") || slice_is(word, "tlsv1.1"))
            has_obsolete = true;
        else
            return refuse(source, supported, problem);
        next += word.length;
    }
    if (has_obsolete && !has_old && !has_new) return refuse(source, supported, problem);
    SSL_CTX_set_min_proto_version(context, has_new && !has_old ? TLS1_3_VERSION : TLS1_2_VERSION);
    SSL_CTX_set_max_proto_version(context, has_old && !has_new ? TLS1_2_VERSION : 0);
    return true;
}

static bool use_ciphers(SSL_CTX *context, source source, int (*set)(SSL_CTX *, const char *), buffer *problem) {
    return !source.value->length || set(context, source.value->data) == 1 || refuse(source, tls_take_error(), problem);
}

static bool use_dh_parameters(SSL_CTX *context, source source, buffer *problem) {
    if (!source.value->length) return SSL_CTX_set_dh_auto(context, 1);
    if (!is_readable(source, S_IFREG, problem)) return false;
    BIO *file = BIO_new_file(source.value->data, "r");
    EVP_PKEY *parameters = file ? PEM_read_bio_Parameters(file, NULL) : NULL;
    BIO_free(file);
    if (parameters && EVP_PKEY_is_a(parameters, "DH") && SSL_CTX_set0_tmp_dh_pkey(context, parameters) == 1)
        return true;
    EVP_PKEY_free(parameters);
    return refuse_contents(source, "it holds no usable DH parameters in PEM", problem);
}

/* For a certificate that has no chain behind it, OpenSSL would look for one among the authorities, and verify it, in
 * every handshake. The root is left out: a peer has it already, or would not trust it. */
static void complete_chain(SSL_CTX *context) {
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_get0_chain_certs(context, &chain);
    if (!chain && SSL_CTX_get0_certificate(context))
        SSL_CTX_build_cert_chain(context, SSL_BUILD_CHAIN_FLAG_NO_ROOT | SSL_BUILD_CHAIN_FLAG_IGNORE_ERROR);
}

/* What both directions have in common. */
static bool create(SSL_CTX **created, const SSL_METHOD *method, const tls_options *options, buffer *problem) {
    SSL_CTX *context = *created = SSL_CTX_new(method);
    if (!context) {
        buffer_print(problem, "cannot set up OpenSSL: %s", tls_take_error());
        return false;
    }
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_default_passwd_cb(context, give_password);
    return use_protocols(context, (source){"tls-protocols", &options->protocols}, problem) &&
           use_ciphers(context, (source){"tls-ciphers", &options->ciphers}, SSL_CTX_set_cipher_list, problem) &&
           use_ciphers(context, (source){"tls-ciphersuites", &options->cipher_suites}, SSL_CTX_set_ciphersuites,
                       problem);
}

/* A context has its own cache and ticket keys, so no session outlives the authorities that verified it. */
static void set_up_sessions(SSL_CTX *context, const tls_options *options) {
    static const unsigned char name[] = "lapse"; /* without one, resuming fails if clients are checked */
    INVARIANT(SSL_CTX_set_session_id_context(context, name, sizeof name) == 1);
    SSL_CTX_sess_set_cache_size(context, options->cached_sessions);
    SSL_CTX_set_timeout(context, options->session_seconds);
    SSL_CTX_set_num_tickets(context, options->caches_sessions ? 1 : 0); /* a ticket for the client's next connection */
    if (options->caches_sessions) return;
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
}

static bool create_accepting(SSL_CTX **created, const tls_options *options, buffer *problem) {
    static const int modes[] = {
        [CHECKS_NO_CLIENT] = SSL_VERIFY_NONE,
        [CHECKS_EVERY_CLIENT] = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
        [CHECKS_CLIENTS_THAT_OFFER] = SSL_VERIFY_PEER,
    };
    if (!create(created, TLS_server_method(), options, problem)) return false;
    SSL_CTX *context = *created;
    SSL_CTX_set_verify(context, modes[options->client_check], NULL);
    if (options->prefers_server_ciphers) SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
    set_up_sessions(context, options);
    const char *needs_authorities = options->client_check == CHECKS_NO_CLIENT ? NULL : "tls-auth-clients";
    return use_identity(context, options, &options->server, problem) &&
           use_authorities(context, options, needs_authorities, problem) &&
           use_dh_parameters(context, (source){"tls-dh-params-file", &options->dh_path}, problem);
}

static bool is_given(const tls_identity *identity) {
    return identity->certificate_path.length || identity->key_path.length;
}

static bool create_connecting(SSL_CTX **created, const tls_options *options, buffer *problem) {
    if (!create(created, TLS_client_method(), options, problem)) return false;
    SSL_CTX_set_verify(*created, SSL_VERIFY_PEER, NULL);
    const tls_identity *identity = is_given(&options->client) ? &options->client : &options->server;
    return (!is_given(identity) || use_identity(*created, options, identity, problem)) &&
           use_authorities(*created, options, options->secures_replication ? "tls-replication" : "tls-cluster",
                           problem);
}

static void free_contexts(tls_contexts *contexts) {
    SSL_CTX_free(contexts->accepting);
    SSL_CTX_free(contexts->connecting);
    *contexts = (tls_contexts){0};
}

bool tls_contexts_load(tls_contexts *contexts, const tls_options *options, buffer *problem) {
    tls_contexts loaded = {0};
    bool connects = options->secures_replication || options->secures_migration;
    bool is_loaded = (!options->port || create_accepting(&loaded.accepting, options, problem)) &&
                     (!connects || create_connecting(&loaded.connecting, options, problem));
    if (is_loaded && loaded.accepting) complete_chain(loaded.accepting);
    if (is_loaded && loaded.connecting) complete_chain(loaded.connecting);
    ERR_clear_error();
    free_contexts(is_loaded ? contexts : &loaded);
    if (is_loaded) *contexts = loaded;
    return is_loaded;
}

void tls_contexts_forget_sessions(tls_contexts *contexts) {
    if (!contexts->accepting) return;
#if OPENSSL_VERSION_PREREQ(3, 4)
    SSL_CTX_flush_sessions_ex(contexts->accepting, 0);
#else
    SSL_CTX_flush_sessions(contexts->accepting, 0);
#endif
}
