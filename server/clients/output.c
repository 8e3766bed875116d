/* Queues a client's replies as segments, and writes them to its transport. */
#include "server/clients/output.h"

void output_seal(output *output, reply *reply, memory_account *account) {
    if (!reply->bytes.length) return;
    if (reply->bytes.capacity > 2 * reply->bytes.length) buffer_shrink(&reply->bytes);
    blob *text = blob_from_buffer(account, &reply->bytes);
    buffer parts = {0};
    segments_interleave(&reply->shared, blob_slice(text), &parts);
    for (size_t i = 0; i < BUFFER_COUNT(&parts, segment); i++) {
        const segment *part = BUFFER_ITEMS(&parts, segment) + i;
        uint64_t position = output->sent_bytes + output->queue.bytes;
        segments_append(&output->queue, (segment){part->blob ? part->blob : text, part->bytes, position});
    }
    buffer_free(&parts);
    segments_clear(&reply->shared);
    blob_release(text, reply->bytes.meter);
}

/* Below this size, copying a segment for an I/O thread costs less than waiting for the thread to write it. */
enum { IN_PLACE_BYTES = 128 * KIB };

/* Makes one call of the transport, and returns how many bytes it took. */
static size_t write_segments(const segment_list *queue, transport *transport, uint64_t until) {
    slice parts[PARTS_PER_WRITE];
    size_t count = MIN(segments_count_up_to(queue, until - 1), PARTS_PER_WRITE);
    for (size_t i = 0; i < count; i++) {
        const segment *next = segments_at(queue, i);
        parts[i] = slice_first(next->bytes, until - next->position);
        if (parts[i].length < IN_PLACE_BYTES || !transport->operations->write_in_place) continue;
        return i ? transport_write_parts(transport, parts, i)
                 : transport->operations->write_in_place(transport, (segment){next->blob, parts[i]});
    }
    return transport_write_parts(transport, parts, count);
}

static void write_queue(output *output, transport *transport, uint64_t until) {
    while (output->queue.bytes && output->sent_bytes < until && !transport->congested) {
        size_t written = write_segments(&output->queue, transport, until);
        segments_drop_bytes(&output->queue, written);
        output->sent_bytes += written;
    }
}

size_t output_write(output *output, reply *reply, memory_account *account, transport *transport, uint64_t until) {
    if (reply->bytes.length >= SEALED_REPLY_BYTES) output_seal(output, reply, account);
    if (transport->congested || output->is_dropped) return 0;
    uint64_t start = output->sent_bytes;
    if (output->queue.bytes || reply->shared.bytes) {
        output_seal(output, reply, account);
        write_queue(output, transport, until);
    } else {
        size_t written = transport_write(transport, slice_first(buffer_slice(&reply->bytes), until - start));
        buffer_remove_first(&reply->bytes, written);
        output->sent_bytes += written;
    }
    return output->sent_bytes - start;
}

void output_drop(output *output, reply *reply) {
    segments_clear(&output->queue);
    segments_clear(&reply->shared);
    buffer_free(&reply->bytes);
    output->is_dropped = true;
}
