#include "server/forward/downlink.h"

#include "server/forward/proxy.h"

static size_t slot_count(const downlink *downlink) { return BUFFER_COUNT(&downlink->proxies, proxy *); }

static proxy *proxy_at(const downlink *downlink, size_t number) {
    return number < slot_count(downlink) ? BUFFER_ITEMS(&downlink->proxies, proxy *)[number] : NULL;
}

void downlink_create(forwarding *forwarding, transport *transport, slice unsent, slice unread) {
    meter *meter = forwarding->failover->stream->host.meter;
    downlink *created = memory_allocate(meter, sizeof *created);
    *created = (downlink){.forwarding = forwarding, .user.meter = meter, .proxies.meter = meter};
    buffer_append(&created->user, buffer_slice(&transport->user->name));
    created->gave_password = !transport->user->takes_any_password;
    transport->user = NULL;
    list_init(&created->starved);
    list_init(&created->full);
    list_init(&created->unserved);
    list_append(&forwarding->downlinks, &created->node);
    forward_link_open(&created->link, transport, meter, forwarding_now_ms(forwarding));
    buffer_append(&created->link.frames.output, unsent);
    buffer_append(&created->link.frames.input, unread);
}

void downlink_destroy(downlink *downlink, const char *problem) {
    if (problem)
        log_write(downlink->forwarding->failover->logger, LOG_WARNING, "The forwarding link from %s is closed: %s",
                  endpoint_named(&downlink->link.frames.transport->peer).text, problem);
    for (size_t i = 0; i < slot_count(downlink); i++)
        if (proxy_at(downlink, i)) proxy_abandon(proxy_at(downlink, i));
    list_remove(&downlink->node);
    forward_link_close(&downlink->link);
    buffer_free(&downlink->user);
    buffer_free(&downlink->proxies);
    memory_free(downlink->user.meter, downlink, sizeof *downlink);
}

/* Items for a channel that this end has closed were on their way by then. */
static const char *take_item(downlink *downlink, item item) {
    proxy *found = proxy_at(downlink, item.channel);
    if (item.kind != ITEM_OPEN) return found ? proxy_take(found, item) : NULL;
    if (found || item.channel > slot_count(downlink)) return "it opens a channel out of order";
    if (item.channel == slot_count(downlink)) *BUFFER_PUSH(&downlink->proxies, proxy *) = NULL;
    proxy_create(downlink, item.channel);
    return NULL;
}

static const char *take_messages(downlink *downlink) {
    const char *problem = NULL;
    if (link_has_frame(&downlink->link.frames) &&
        !access_may_forward(downlink->forwarding->clients, buffer_slice(&downlink->user)))
        return "its user may no longer forward commands";
    for (Wire__Forwarded *message; !problem && (message = forward_link_take(&downlink->link, &problem));) {
        slice data = slice_of_field(message->data);
        for (size_t i = 0; !problem && i < message->kinds.len; i++)
            problem = take_item(downlink, forwarded_item(message, i, &data));
        downlink->awaited_offset = message->awaited_offset;
        frame_release(message);
    }
    return problem;
}

/* A blocked command must not take an element for a client that may be gone. If the replica is only slow, it sends the
 * command again. */
static void recall_blocked(downlink *downlink) {
    for (size_t i = 0; i < slot_count(downlink); i++) {
        proxy *each = proxy_at(downlink, i);
        if (each && each->client->wait.kind) proxy_recall(each);
    }
}

void downlink_receive(downlink *downlink) {
    int64_t silent_ms = forward_link_listen(&downlink->link, forwarding_now_ms(downlink->forwarding));
    list_each (each, &downlink->starved, proxy, in_starved) proxy_feed(each);
    const char *problem = take_messages(downlink);
    if (!problem && silent_ms > forwarding_link_timeout_ms(downlink->forwarding))
        problem = "it has been silent for longer than repl-timeout";
    if (problem || *downlink->link.frames.ended) {
        downlink_destroy(downlink, problem);
        return;
    }
    if (silent_ms >= LINK_SILENCE_MS) recall_blocked(downlink);
    downlink->is_silent = silent_ms >= LINK_SILENCE_MS;
}

static uint64_t safe_offset(const downlink *downlink) {
    const forwarding *forwarding = downlink->forwarding;
    if (forwarding->failover->role != ROLE_LEADER) return 0;
    return MIN(forwarding->clients->deferred.safe_offset, repl_stream_offset(forwarding->failover->stream));
}

static void send_frame(downlink *downlink) {
    const forwarding *forwarding = downlink->forwarding;
    const repl_stream *stream = forwarding->failover->stream;
    bool is_safe = downlink->awaited_offset && safe_offset(downlink) >= downlink->awaited_offset;
    bool has_news = is_safe || forwarding->is_draining != downlink->has_said_leaving;
    if (!forward_link_is_due(&downlink->link, has_news, forwarding_now_ms(forwarding))) return;
    Wire__Forwarded message = WIRE__FORWARDED__INIT;
    Wire__History position = lineage_describe(&stream->lineage, 0, repl_stream_offset(stream));
    if (downlink->link.data.length || is_safe) message.position = &position;
    if (is_safe) message.safe_offset = downlink->awaited_offset, downlink->awaited_offset = 0;
    message.is_leaving = downlink->has_said_leaving = forwarding->is_draining;
    forward_link_send(&downlink->link, &message, forwarding_now_ms(forwarding));
}

int64_t downlink_send(downlink *downlink) {
    list_each (each, &downlink->unserved, proxy, in_unserved) proxy_serve(each);
    send_frame(downlink);
    if (forward_link_has_room(&downlink->link))
        list_each (each, &downlink->full, proxy, in_full) proxy_make_writable(each);
    if (!list_is_empty(&downlink->forwarding->clients->touched)) return 0;
    list_each (each, &downlink->starved, proxy, in_starved)
        if (each->client->input.is_reading) return 0;
    int64_t silent_at_ms = downlink->is_silent ? NEVER : downlink->link.heard_ms + LINK_SILENCE_MS;
    return MIN(silent_at_ms, forward_link_heartbeat_ms(&downlink->link));
}
