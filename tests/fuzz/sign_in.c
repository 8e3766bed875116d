/* The headers of a request for key names over plain HTTP, one on each line. It is let through only if its Host is
 * loopback, and answered only if it has the one user's password. The key and the database add no command. */
#include "server/daemon/sign_in.h"

#include <microhttpd.h>
#include <netinet/in.h>
#include <regex.h>
#include <stdlib.h>

#include "tests/fuzz/nodes.h"

enum { HOST, AUTHORIZATION, KEY, DATABASE, HEADER_COUNT };
static const char *const header_names[] = {"Host", "Authorization", "Lapse-Key", "Lapse-Database"};

/* Stands in for the library's. */
struct MHD_Connection {
    char *headers[HEADER_COUNT]; /* NULL if absent */
    struct sockaddr_in peer;
    union MHD_ConnectionInfo info;
};

/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(MHD_lookup_connection_value) __wrap_MHD_lookup_connection_value;
__typeof__(MHD_get_connection_info) __wrap_MHD_get_connection_info;

const char *__wrap_MHD_lookup_connection_value(struct MHD_Connection *connection, enum MHD_ValueKind kind,
                                               const char *name) {
    EXPECT(kind == MHD_HEADER_KIND);
    for (size_t i = 0; i < HEADER_COUNT; i++)
        if (strcmp(name, header_names[i]) == 0) return connection->headers[i];
    return NULL;
}

const union MHD_ConnectionInfo *__wrap_MHD_get_connection_info(struct MHD_Connection *connection,
                                                               enum MHD_ConnectionInfoType type, ...) {
    if (type == MHD_CONNECTION_INFO_CLIENT_ADDRESS)
        connection->info.client_addr = (struct sockaddr *)&connection->peer;
    else
        connection->info.connect_fd = -1;
    return &connection->info;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static bool matches(const char *text, const char *pattern, int flags) {
    regex_t compiled;
    EXPECT(regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB | flags) == 0);
    bool is_match = text && regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return is_match;
}

static void expect_answer(cluster *cluster, page_client *client, char *const *headers) {
    page_outcome outcome;
    while ((outcome = page_client_advance(client)) == PAGE_WAITS) {
        cluster->machines[PRIMARY].wake_us = 0;
        cluster_step(cluster);
    }
    bool has_password = matches(headers[AUTHORIZATION], "^Lapse (o|%6[fF])(p|%70):(a|%61)(:|%3[aA])(z|%7[aA])$", 0);
    ck_assert_int_eq(outcome, has_password ? PAGE_ANSWERED : PAGE_NOT_SIGNED_IN);
    slice replies = page_client_replies(client);
    if (!has_password) EXPECT(replies.data[0] == '-' && memchr(replies.data, '\n', replies.length - 1) == NULL);
    page_client_close(client);
    nodes_rest(cluster);
    ck_assert_uint_eq(cluster_keys_held(cluster, PRIMARY), 1);
}

void fuzz_try(slice input) {
    static cluster *cluster;
    if (!cluster) {
        cluster = nodes_keep_until_exit(nodes_start(0));
        ck_assert_str_eq(cluster_run(cluster, PRIMARY, "SET k v\nACL SETUSER op on >a:z ~* +@all"), "OK");
    }
    struct MHD_Connection connection = {.peer = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    for (size_t i = 0; i < HEADER_COUNT && input.length; i++) {
        slice value = take_until(&input, SLICE("\n"));
        connection.headers[i] = strndup(value.data, value.length);
    }

    int64_t due_us;
    sign_in begun = sign_in_begin(&connection, route_find("/keys/why"), cluster_node(cluster, PRIMARY), &due_us);
#define OCTET "\\.([1-9]?[0-9]|1[0-9][0-9]|2[0-4][0-9]|25[0-5])"
    bool is_loopback = matches(connection.headers[HOST], "^(localhost|127(" OCTET "){3}|\\[::1])(:|$)", REG_ICASE);
    EXPECT(is_loopback == (begun.status != MHD_HTTP_FORBIDDEN));
    if (begun.client) expect_answer(cluster, begun.client, connection.headers);
    for (size_t i = 0; i < HEADER_COUNT; i++) free(connection.headers[i]);
}

void fuzz_prepare(void) {
    fuzz_offer_words("localhost [::1] 127. 255 256 : % %00 %3a %0d%0a default Basic \rFLUSHALL\r");
    fuzz_offer_seed(SLICE("localhost:9480\nLapse op:a:z\nk\n1"));
    fuzz_offer_seed(SLICE("127.0.0.1\nLapse %6f%70:%61%3a%7a\n%0d%0aFLUSHALL%0d%0a"));
    fuzz_offer_seed(SLICE("[::1]:9480\nLapse default:x"));
}
