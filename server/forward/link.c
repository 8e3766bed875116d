#include "server/forward/link.h"

/* Beyond FRAME_BYTES, a frame may hold a last piece, a caller, and a few short items for each channel. */
enum { FRAME_LIMIT_BYTES = 4 * MIB, HEARTBEAT_MS = LINK_SILENCE_MS / 4 };

void forward_link_open(forward_link *link, transport *transport, meter *meter, int64_t now_ms) {
    *link = (forward_link){.heard_ms = now_ms, .sent_ms = now_ms};
    link->kinds = link->channels = link->lengths = link->data = (buffer){.meter = meter};
    link_open(&link->frames, transport, FRAME_LIMIT_BYTES, meter);
}

static void empty_columns(forward_link *link, void (*empty)(buffer *)) {
    buffer *columns[] = {&link->kinds, &link->channels, &link->lengths, &link->data};
    for (size_t i = 0; i < COUNT_OF(columns); i++) empty(columns[i]);
}

void forward_link_close(forward_link *link) {
    link_close(&link->frames);
    empty_columns(link, buffer_free);
}

int64_t forward_link_listen(forward_link *link, int64_t now_ms) {
    if (link->frames.has_news) link->heard_ms = now_ms;
    link->frames.has_news = false;
    return now_ms - link->heard_ms;
}

static bool is_well_formed(const Wire__Forwarded *message) {
    size_t count = message->kinds.len, bytes = 0;
    if (message->n_channels != count || message->n_lengths != count) return false;
    for (size_t i = 0; i < count; i++) {
        if (message->kinds.data[i] >= ITEM_KINDS || message->channels[i] >= CHANNEL_LIMIT) return false;
        bytes += message->lengths[i];
    }
    return bytes == message->data.len;
}

Wire__Forwarded *forward_link_take(forward_link *link, const char **problem) {
    slice frame = link_take_frame(&link->frames);
    if (!frame.length) {
        if (link_is_overrun(&link->frames)) *problem = "a frame is over 4 MB";
        return NULL;
    }
    Wire__Forwarded *message = frame_unpack(&wire__forwarded__descriptor, frame);
    if (message && is_well_formed(message)) return message;
    frame_release(message);
    *problem = "a frame is malformed";
    return NULL;
}

void forward_link_add(forward_link *link, item item) {
    buffer_append_byte(&link->kinds, (char)item.kind);
    *BUFFER_PUSH(&link->channels, uint32_t) = item.channel;
    *BUFFER_PUSH(&link->lengths, uint32_t) = (uint32_t)item.bytes.length;
    if (item.bytes.length) buffer_append(&link->data, item.bytes);
}

int64_t forward_link_heartbeat_ms(const forward_link *link) {
    return link_has_output(&link->frames) ? NEVER : link->sent_ms + HEARTBEAT_MS;
}

bool forward_link_is_due(forward_link *link, bool has_news, int64_t now_ms) {
    if (link_has_output(&link->frames) && !link_flush(&link->frames)) return false;
    return has_news || link->kinds.length || now_ms >= forward_link_heartbeat_ms(link);
}

void forward_link_send(forward_link *link, Wire__Forwarded *message, int64_t now_ms) {
    message->kinds = field_of_slice(buffer_slice(&link->kinds));
    message->n_channels = message->n_lengths = link->kinds.length;
    message->channels = BUFFER_ITEMS(&link->channels, uint32_t);
    message->lengths = BUFFER_ITEMS(&link->lengths, uint32_t);
    message->data = field_of_slice(buffer_slice(&link->data));
    frame_append(&link->frames.output, &message->base);
    empty_columns(link, buffer_clear);
    link->sent_ms = now_ms;
    link_flush(&link->frames);
}
