/* What a Redis sends to a node that follows it or takes over from it, in parts that are separated by `@@` and a letter,
 * which `act` explains. The node's replica has to hold what the node does, and the node may lead only if its takeover
 * says so. */
#include "common/invariant.h"
#include "tests/fuzz/nodes.h"

#define MARK "@@"
#define SOURCE_ID "0123456789012345678901234567890123456789"
#define SETTINGS_TAKEN "+OK\r\n+OK\r\n+OK\r\n-ERR\r\n"
#define FULL_SYNC SETTINGS_TAKEN "\n+FULLRESYNC " SOURCE_ID " 0\r\n"
#define END_WITHOUT_CHECKSUM "\xff\0\0\0\0\0\0\0\0"
#define EMPTY_SYNC FULL_SYNC "$18\r\nREDIS0009" END_WITHOUT_CHECKSUM
#define INFO_AT_START(role) role "\r\nmaster_repl_offset:0\r\nmaster_replid:" SOURCE_ID "\r\n"
#define PRIMARY_INFO "$89\r\n" INFO_AT_START("role:master")
#define DEMOTED_INFO "$95\r\n" INFO_AT_START("slave_read_only:1")

enum { TAKEOVER_MS = 50, REDIAL_MS = 110 };

typedef struct source {
    cluster *cluster;
    caller *speaker; /* the connection that the next part goes to */
    caller *link, *requester;
} source;

/* The simulator hands a connection to Sentinel's port to the test. */
static caller *await_connection(cluster *cluster) {
    CLUSTER_AWAIT(cluster, cluster->sentinel_call);
    caller *accepted = cluster->sentinel_call;
    cluster->sentinel_call = NULL;
    return accepted;
}

static void follow(source *source) {
    cluster *cluster = source->cluster;
    cluster->sentinel_call = NULL;
    if (!starts_with(cluster_run(cluster, PRIMARY, "REPLICAOF 127.0.0.1 %d FORCE", SENTINEL_PORT), "OK")) return;
    buffer_append(&await_connection(cluster)->output, SLICE("+OK\r\n"));
    source->speaker = source->link = await_connection(cluster);
}

static void take_over(source *source) {
    buffer command = {0};
    buffer_print(&command, "LAPSE TAKEOVER TIMEOUT %d", TAKEOVER_MS);
    source->cluster->sentinel_call = NULL;
    source->requester = cluster_connect(source->cluster, PRIMARY);
    caller_queue(source->requester, buffer_slice(&command));
    buffer_free(&command);
    nodes_rest(source->cluster);
    if (source->cluster->sentinel_call) source->speaker = source->cluster->sentinel_call;
}

static void act(source *source, uint8_t letter) {
    if (letter == 'w') cluster_advance_ms(source->cluster, REDIAL_MS);
    if (letter == 'l') source->speaker = source->link;
    if (letter == 'n' && source->cluster->sentinel_call) source->speaker = source->cluster->sentinel_call;
    if (letter == 'r' && !source->requester) follow(source);
    if (letter == 't' && !source->requester) take_over(source);
}

void fuzz_try(slice input) {
    cluster *cluster = nodes_start(1);
    source source = {cluster};
    nodes_fill(cluster, PRIMARY);
    cluster->has_sentinel = true;
    follow(&source);
    INVARIANT(source.speaker);
    while (input.length) {
        buffer_append(&source.speaker->output, take_until(&input, SLICE(MARK)));
        nodes_rest(cluster);
        act(&source, take_byte(&input));
    }
    bool has_taken_over = source.requester && strcmp(cluster_await_reply(cluster, source.requester), "OK") == 0;
    EXPECT(has_taken_over == !cluster_receiver(cluster, PRIMARY));
    cluster_advance_ms(cluster, REDIAL_MS);
    nodes_expect_agreement(cluster, REPLICA(0), PRIMARY);
    nodes_exercise(cluster, PRIMARY);
    nodes_stop(cluster);
}

void fuzz_prepare(void) {
    fuzz_offer_words("\r\n *1\r\n *2\r\n *3\r\n $1\r\n $3\r\n $-1\r\n :1\r\n +OK\r\n -ERR\r\n +CONTINUE\r\n $EOF: #\n "
                     "$5\r\nMULTI\r\n $4\r\nEXEC\r\n $4\r\nPING\r\n $6\r\nSELECT\r\n $8\r\nFLUSHALL\r\n $4\r\nEVAL\r\n "
                     "repl-stream-db lua Lapse @@w @@l @@n @@r @@t @@.");
    fuzz_offer_seed(SLICE(FULL_SYNC "$EOF:" SOURCE_ID "\r\nREDIS0011\xfa\x03lua\x08return 1\xfe\x01\xfb\x02\0"
                                    "\xfc\x01\0\0\0\0\0\0\0\0\x01k\x01v\x04\x01h\x02\x01x\x01y@@.\x01y\x01z"
                                    "\x01\x01l\x02\x01x@@.\x01y" END_WITHOUT_CHECKSUM SOURCE_ID
                                    "@@w*2\r\n$6\r\nSELECT\r\n$1\r\n1\r\n*2\r\n$7\r\nPERSIST\r\n$1\r\nk\r\n"));
    fuzz_offer_seed(SLICE(EMPTY_SYNC "@@w*1\r\n$5\r\nMULTI\r\n*2\r\n$4\r\nINCR\r\n$1\r\na\r\n@@."
                                     "*3\r\n$5\r\nRPUSH\r\n$1\r\nb\r\n$1\r\nx\r\n*1\r\n$4\r\nEXEC\r\n#TS:1\r\n"
                                     "*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n@@r" SETTINGS_TAKEN
                                     "+CONTINUE\r\n*3\r\n$4\r\nEVAL\r\n$22\r\nredis.call('INCR','a')\r\n$1\r\n0\r\n"));
    fuzz_offer_seed(SLICE(EMPTY_SYNC "@@t:7\r\n+OK\r\n$25\r\nid=7 name=lapse-takeover \r\n" PRIMARY_INFO
                                     "@@.*2\r\n$1\r\nx\r\n:0\r\n" PRIMARY_INFO "@@.+OK\r\n" PRIMARY_INFO
                                     "@@.+OK\r\n+QUEUED\r\n+QUEUED\r\n+QUEUED\r\n*3\r\n" PRIMARY_INFO
                                     "+OK\r\n" DEMOTED_INFO "@@.+OK\r\n" DEMOTED_INFO));
}
