/* What a server answers to `--preflight`, a few bytes at a time. The report must be printable lines, and a server that
 * stops answering must leave something unknown. */
#include "server/check/preflight.h"

#include "server/rdb/footer.h"
#include "tests/fuzz/nodes.h"

static void exchange(void *context, buffer *output, buffer *input, buffer *problem) {
    slice *answers = context;
    buffer_clear(output);
    if (!answers->length) buffer_print(problem, "closed");
    buffer_append(input, take_bytes(answers, 1 + answers->length % 23));
}

void fuzz_try(slice input) {
    cluster *cluster = nodes_start(0);
    node *node = cluster_node(cluster, PRIMARY);
    conversation server = {exchange, &input};
    findings findings = {0};
    buffer report = {0};
    preflight_run(&server, node->settings, node->dispatcher, &findings, &report);
    findings_print(&findings, &report);
    for (size_t i = 0; i < report.length; i++)
        EXPECT(report.data[i] == '\n' || (report.data[i] >= ' ' && report.data[i] <= '~'));
    EXPECT(!server.problem.length || findings.counts[FINDING_UNKNOWN]);
    ck_assert_uint_eq(cluster_keys_held(cluster, PRIMARY), 0);
    buffer_free(&report);
    findings_free(&findings);
    conversation_free(&server);
    nodes_stop(cluster);
}

void fuzz_prepare(void) {
    fuzz_offer_words("\r\n -ERR\r\n *0\r\n *2\r\n $-1\r\n :1\r\n +hash\r\n +none\r\n valkey_version: maxmemory: db1:");
    buffer seed = {0};
    buffer_append(&seed, SLICE("+redis_version:8.0\nrole:master\nmaxmemory:9\r\n"
                               "+cmdstat_client|x:calls=2,failed_calls=1\r\n"
                               "*4\r\n+maxmemory-policy\r\n+noeviction\r\n+save\r\n+1 1\r\n"
                               "*1\r\n*2\r\n+name\r\n+json\r\n"
                               "*1\r\n+user ann on ~a +get\r\n"
                               "*1\r\n*4\r\n+library_name\r\n+a\r\n+library_code\r\n+#!lua name=a\nreturn\r\n"
                               "*2\r\n+__sentinel__:hello\r\n:3\r\n"
                               "+# Keyspace\ndb0:keys=2\r\n"
                               "*2\r\n+0\r\n*2\r\n+a\r\n+b\r\n+string\r\n:50\r\n+array\r\n:9\r\n"
                               ":-1\r\n$13\r\n\0\1x"));
    rdb_append_footer(&seed, seed.length - 3, 9);
    buffer_append(&seed, SLICE("\r\n"));
    fuzz_offer_seed(buffer_slice(&seed));
    buffer_free(&seed);
}
