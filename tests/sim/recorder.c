#include "tests/sim/recorder.h"

#include "replication/sender.h"

static recorder *own(transport *transport) { return CONTAINER_OF(transport, recorder, transport); }

static size_t take_bytes(transport *transport, slice bytes) {
    buffer_append(&own(transport)->pending, bytes);
    return bytes.length;
}

static void set_reading(transport *transport, bool reading) { (void)transport, (void)reading; }

static void close_link(transport *transport) { own(transport)->is_open = false; }

static const transport_operations operations = {take_bytes, set_reading, close_link};

static void open_link(recorder *recorder, cluster *cluster, int node) {
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    hello.databases = UINT32_MAX;
    hello.id = random_next(&cluster->network.generator);
    Wire__Up message = UP(HELLO, hello, &hello);
    buffer request = {0};
    frame_append(&request, &message.base);
    recorder->is_open = true;
    repl_stream_accept(cluster_node(cluster, node)->stream, &recorder->transport, SLICE(""), buffer_slice(&request));
    buffer_free(&request);

    const sender *link = CONTAINER_OF(recorder->transport.owner, sender, link);
    CLUSTER_AWAIT(cluster, link->state == STREAMING);
    while (recorder->pending.length) recorder_add_block(recorder, 2);
}

recorder *recorder_start(cluster *cluster, int node) {
    recorder *started = memory_allocate(NULL, sizeof *started);
    *started = (recorder){.transport.operations = &operations};
    started->position = format_append_header(&started->file);
    open_link(started, cluster, node);
    return started;
}

void recorder_destroy(recorder *recorder) {
    ck_assert(!recorder->is_open);
    buffer_free(&recorder->file);
    buffer_free(&recorder->pending);
    memory_free(NULL, recorder, sizeof *recorder);
}

void recorder_add_block(recorder *recorder, size_t frame_count) {
    slice pending = buffer_slice(&recorder->pending);
    size_t length = 0;
    for (size_t i = 0; i < frame_count && length < pending.length; i++)
        length += frame_bytes(slice_after(pending, length));
    format_append_block(&recorder->file, &recorder->position, slice_first(pending, length));
    buffer_remove_first(&recorder->pending, length);
}
