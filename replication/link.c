#include "replication/link.h"

#include <stdio.h>

/* With this much in hand, and a whole frame in it, the rest can wait in the socket. */
enum { READ_AHEAD_BYTES = 128 * KIB, SMALLEST_READ_BYTES = 2 * KIB, LARGE_FRAME_BYTES = 2 * MIB };

bool link_has_frame(const frame_link *link) { return frame_bytes(link_unread(link)) <= link_unread(link).length; }

bool link_is_overrun(const frame_link *link) { return frame_bytes(link_unread(link)) > link->frame_limit_bytes; }

static bool is_large(slice frame_start) { return frame_bytes(frame_start) > LARGE_FRAME_BYTES; }

/* The buffer grows with what comes. Only once a frame has proved large does it get all the room that its header
 * claims, and nothing is read behind it, so that the buffer can become a blob. */
static char *reserve(void *owner, size_t *capacity) {
    frame_link *link = owner;
    slice unread = link_unread(link);
    bool has_enough = unread.length >= READ_AHEAD_BYTES + (is_large(unread) ? 0 : link->extra_read_bytes);
    *capacity = 0;
    if (has_enough && (link_has_frame(link) || link_is_overrun(link))) return NULL;
    size_t missing_bytes = has_enough && is_large(unread) ? frame_bytes(unread) - unread.length : 0;
    buffer_remove_first(&link->input, link->taken);
    link->taken = 0;
    char *room = buffer_reserve(&link->input, missing_bytes ? missing_bytes : SMALLEST_READ_BYTES);
    *capacity = missing_bytes ? missing_bytes : link->input.capacity - link->input.length;
    return room;
}

static void received(void *owner, size_t count) {
    frame_link *link = owner;
    link->input.length += count;
    link->has_news |= count != 0;
}

static void writable(void *owner) { (void)owner; }

static void ended(void *owner, const char *reason) {
    frame_link *link = owner;
    snprintf(link->ended, sizeof link->ended, "%s", reason);
}

static const transport_handler handler = {reserve, received, writable, ended};

void link_open(frame_link *link, transport *transport, size_t frame_limit_bytes, meter *meter) {
    *link = (frame_link){transport, {.meter = meter}, {.meter = meter}, .frame_limit_bytes = frame_limit_bytes};
    transport_attach(transport, &handler, link);
}

void link_move(frame_link *link, frame_link *from, size_t frame_limit_bytes) {
    *link = *from;
    *from = (frame_link){.ended = "the link has been turned around"};
    link->frame_limit_bytes = frame_limit_bytes;
    transport_attach(link->transport, &handler, link);
}

void link_close(frame_link *link) {
    if (link->transport) transport_close(link->transport);
    buffer_free(&link->input);
    buffer_free(&link->output);
    *link = (frame_link){0};
}

slice link_take_frame(frame_link *link) {
    if (link->taken == link->input.length) {
        buffer_clear(&link->input);
        link->taken = 0;
    }
    if (!link_has_frame(link) || link_is_overrun(link)) return SLICE("");
    slice frame = slice_first(link_unread(link), frame_bytes(link_unread(link)));
    link->taken += frame.length;
    return frame;
}

blob *link_take_large_frame(frame_link *link, memory_account *account) {
    slice input = buffer_slice(&link->input);
    if (link->taken || !is_large(input) || frame_bytes(input) != input.length || link_is_overrun(link)) return NULL;
    return blob_from_buffer(account, &link->input);
}

bool link_flush(frame_link *link) {
    link->written += transport_write(link->transport, slice_after(buffer_slice(&link->output), link->written));
    if (link->written < link->output.length) return false;
    buffer_clear(&link->output);
    link->written = 0;
    return true;
}
