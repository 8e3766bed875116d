/* Items on a forwarding link, to either end, and the scanner of replies. An input is a byte for the direction, and then
 * items: a byte each for the kind, the channel and the length, and the bytes. Both nodes must serve on afterwards. */
#include "server/forward/downlink.h"
#include "server/forward/uplink.h"
#include "tests/fuzz/nodes.h"

/* However the bytes are cut, a reply ends at the same place. */
static void try_scanner(slice input) {
    reply_scanner whole = {0}, bytewise = {0};
    slice rest = input, unread = input;
    scan_status expected = reply_scan(&whole, &rest), status = REPLY_INCOMPLETE;
    while (unread.length && status == REPLY_INCOMPLETE) {
        slice byte = take_bytes(&unread, 1);
        status = reply_scan(&bytewise, &byte);
    }
    EXPECT(status == expected && (status == REPLY_MALFORMED || unread.length == rest.length));
}

/* NULL once the link has closed. */
static frame_link *end_at(cluster *cluster, int node) {
    const forwarding *forwarding = &cluster_node(cluster, node)->forwarding;
    if (node != PRIMARY) return forwarding->current ? &forwarding->current->link.frames : NULL;
    downlink *first = list_first(&forwarding->downlinks, downlink, node);
    return first ? &first->link.frames : NULL;
}

/* A kind beyond the last stands for bytes that are not framed at all. */
static void dictate_item(buffer *output, slice *input) {
    uint8_t kind = take_byte(input) % (ITEM_KINDS + 2);
    uint32_t channel = take_byte(input) % 4;
    slice bytes = take_bytes(input, take_byte(input));
    Wire__Forwarded message = WIRE__FORWARDED__INIT;
    uint32_t length = (uint32_t)bytes.length;
    message.kinds = (ProtobufCBinaryData){1, &kind};
    message.n_channels = message.n_lengths = 1;
    message.channels = &channel;
    message.lengths = &length;
    message.data = field_of_slice(bytes);
    if (kind > ITEM_KINDS)
        buffer_append(output, bytes);
    else
        frame_append(output, &message.base);
}

void fuzz_try(slice input) {
    try_scanner(input);
    cluster *cluster = nodes_start(1);
    cluster_run(cluster, REPLICA(0), "CONFIG SET replica-writes forward\nSET warm 1");
    caller_queue(cluster_connect(cluster, REPLICA(0)), SLICE("BLPOP list 0"));
    nodes_rest(cluster);
    int node = take_byte(&input) % 2 ? REPLICA(0) : PRIMARY;
    for (frame_link *end; input.length && (end = end_at(cluster, node)); nodes_rest(cluster)) {
        dictate_item(&end->input, &input);
        cluster->machines[node].wake_us = 0;
    }
    for (int each = PRIMARY; each <= REPLICA(0); each++) {
        caller *checker = cluster_connect(cluster, each);
        caller_queue(checker, SLICE("PING"));
        EXPECT(starts_with(cluster_await_reply(cluster, checker), "PONG"));
    }
    nodes_stop(cluster);
}

static void offer_item(int node, item_kind kind, uint8_t channel, slice bytes) {
    buffer seed = {0};
    buffer_append(&seed, (slice){(char[]){(char)node, (char)kind, (char)channel, (char)bytes.length}, 4});
    buffer_append(&seed, bytes);
    fuzz_offer_seed(buffer_slice(&seed));
    buffer_free(&seed);
}

void fuzz_prepare(void) {
    fuzz_offer_words("MULTI\r\n EXEC\r\n WATCH BLPOP *-1\r\n $-1\r\n %1\r\n -ERR");
    for (item_kind kind = 0; kind < ITEM_KINDS; kind++) {
        offer_item(PRIMARY, kind, kind % 3, SLICE("INCR n\r\nWAIT 2 0\r\n"));
        offer_item(REPLICA(0), kind, 1, SLICE("*2\r\n$4\r\nlist\r\n$1\r\nx\r\n"));
    }
    Wire__Caller caller = WIRE__CALLER__INIT;
    caller.user = field_of_slice(DEFAULT_USER_NAME);
    caller.protocol = 3;
    caller.hops = 1;
    buffer frame = {0};
    frame_append(&frame, &caller.base);
    offer_item(PRIMARY, ITEM_CALLER, 0, buffer_slice(&frame));
    buffer_free(&frame);
}
