#include "server/forward/uplink.h"

#include "replication/handshake.h"

enum { REDIAL_MS = 20, HANDSHAKE_MS = 3000, REPLY_LIMIT_BYTES = 4 * KIB };

static size_t slot_count(const uplink *uplink) { return BUFFER_COUNT(&uplink->channels, channel *); }

static channel *channel_at(const uplink *uplink, size_t number) {
    return number < slot_count(uplink) ? BUFFER_ITEMS(&uplink->channels, channel *)[number] : NULL;
}

static bool has_channels(const uplink *uplink) {
    return BUFFER_COUNT(&uplink->free_numbers, uint32_t) < slot_count(uplink);
}

bool uplink_find_free_number(uplink *uplink, uint32_t *number) {
    if (uplink->free_numbers.length) {
        uplink->free_numbers.length -= sizeof *number;
        *number = BUFFER_ITEMS(&uplink->free_numbers, uint32_t)[BUFFER_COUNT(&uplink->free_numbers, uint32_t)];
        return true;
    }
    *number = (uint32_t)slot_count(uplink);
    if (*number < CHANNEL_LIMIT) *BUFFER_PUSH(&uplink->channels, channel *) = NULL;
    return *number < CHANNEL_LIMIT;
}

void uplink_set_channel(uplink *uplink, uint32_t number, channel *channel) {
    BUFFER_ITEMS(&uplink->channels, struct channel *)[number] = channel;
    if (!channel) *BUFFER_PUSH(&uplink->free_numbers, uint32_t) = number;
}

void uplink_create(forwarding *forwarding) {
    const failover *failover = forwarding->failover;
    const replication_host *host = &failover->stream->host;
    int64_t now_ms = forwarding_now_ms(forwarding);
    uplink *created = forwarding->current = memory_allocate(host->meter, sizeof *created);
    *created = (uplink){.forwarding = forwarding,
                        .primary = failover->primary,
                        .channels.meter = host->meter,
                        .free_numbers.meter = host->meter,
                        .followed_ms = now_ms};
    list_init(&created->unsent);
    list_init(&created->stopped);
    list_append(&forwarding->uplinks, &created->node);
    forwarding->dial_at_ms = now_ms + REDIAL_MS;

    frame_link *frames = &created->link.frames;
    forward_link_open(&created->link, failover->host.dial(failover->host.context, &failover->primary), host->meter,
                      now_ms);
    created->awaited_replies = 1 + handshake_queue_auth(frames, &host->options->user, &host->options->password);
    handshake_queue_command(frames, (slice[]){SLICE("LAPSE"), SLICE("FORWARD")}, 2);
}

void uplink_destroy(uplink *uplink, const char *problem) {
    forwarding *forwarding = uplink->forwarding;
    if (problem)
        log_write(forwarding->failover->logger, has_channels(uplink) ? LOG_WARNING : LOG_DEBUG,
                  "The forwarding link to %s is closed: %s", endpoint_named(&uplink->primary).text, problem);
    for (size_t i = 0; i < slot_count(uplink); i++)
        if (channel_at(uplink, i)) channel_destroy(channel_at(uplink, i), false);
    if (forwarding->current == uplink) forwarding->current = NULL;
    list_remove(&uplink->node);
    frame_release(uplink->held);
    forward_link_close(&uplink->link);
    buffer_free(&uplink->channels);
    buffer_free(&uplink->free_numbers);
    memory_free(uplink->channels.meter, uplink, sizeof *uplink);
}

static bool is_to_primary(const uplink *uplink) {
    const failover *failover = uplink->forwarding->failover;
    return failover->receiver && endpoint_equals(&failover->primary, &uplink->primary);
}

static bool is_following(const uplink *uplink) {
    const receiver *receiver = uplink->forwarding->failover->receiver;
    return receiver && receiver->state == FOLLOWING;
}

bool uplink_is_usable(const uplink *uplink) {
    return uplink && !uplink->awaited_replies && !*uplink->link.frames.ended && is_following(uplink) &&
           forwarding_now_ms(uplink->forwarding) - uplink->link.heard_ms < LINK_SILENCE_MS && is_to_primary(uplink);
}

static void leave(uplink *uplink) {
    if (uplink->forwarding->current != uplink) return;
    uplink->forwarding->current = NULL;
    if (!is_to_primary(uplink)) uplink->forwarding->dial_at_ms = 0;
    for (size_t i = 0; i < slot_count(uplink); i++)
        if (channel_at(uplink, i)) channel_recall(channel_at(uplink, i));
}

/* Only the error's code is passed on, since a server that does not know AUTH quotes the password. */
static const char *note_refusal(forwarding *forwarding, slice line) {
    slice rest = slice_after(line, MIN(1, line.length)), code = slice_take_until(&rest, SLICE(" "));
    if (slice_is(code, "tryagain") || slice_is(code, "loading") || slice_is(code, "busy")) return "it is not ready";
    const char *cause = slice_is(code, "noperm")                    ? "this replica's user lacks +lapse|forward there"
                        : slice_starts_with(rest, SLICE("unknown")) ? "it runs an older release"
                        : slice_starts_with(rest, SLICE("max number"))
                            ? "it has reached maxclients"
                            : "it has refused this replica's connection or password";
    char refusal[sizeof forwarding->refusal];
    snprintf(refusal, sizeof refusal, "%s The primary takes no forwarded commands: %s. The command has not run.",
             slice_is(code, "noperm") ? "NOPERM" : "ERR", cause);
    if (strcmp(refusal, forwarding->refusal) != 0)
        log_write(forwarding->failover->logger, LOG_WARNING, "Writes cannot be forwarded to the primary: %s", cause);
    memcpy(forwarding->refusal, refusal, sizeof refusal);
    forwarding->refused_ms = forwarding_now_ms(forwarding) + 1;
    return cause;
}

/* A primary that has no password objects to AUTH, and still takes the link. */
static const char *take_handshake(uplink *uplink) {
    for (slice line; uplink->awaited_replies && handshake_take_line(&uplink->link.frames, &line);) {
        bool is_excused = uplink->awaited_replies > 1 && slice_starts_with(line, SLICE("-ERR AUTH"));
        if (!is_excused && !slice_equals(line, SLICE("+OK"))) return note_refusal(uplink->forwarding, line);
        if (--uplink->awaited_replies) continue;
        uplink->forwarding->refusal[0] = '\0';
        uplink->forwarding->counters.links++;
    }
    bool is_too_long = uplink->awaited_replies && link_unread(&uplink->link.frames).length > REPLY_LIMIT_BYTES;
    return is_too_long ? "it does not answer as Lapse does" : NULL;
}

static const char *take_items(uplink *uplink, const Wire__Forwarded *message) {
    slice data = slice_of_field(message->data);
    for (size_t i = 0; i < message->kinds.len; i++) {
        item item = forwarded_item(message, i, &data);
        channel *channel = channel_at(uplink, item.channel);
        if (!channel) return "it names a channel that is not open";
        if (item.kind == ITEM_RETURNED || item.kind == ITEM_CLOSED)
            channel_destroy(channel, item.kind == ITEM_RETURNED);
        else if (item.kind != ITEM_DATA || !channel_take_replies(channel, item.bytes))
            return "it has sent something other than replies";
    }
    forwarding *forwarding = uplink->forwarding;
    if (message->position && forwarding->last_writes.offset && message->safe_offset >= forwarding->last_writes.offset)
        forwarding->last_writes.is_safe = true;
    if (message->is_leaving) leave(uplink);
    return NULL;
}

static bool has_applied(const uplink *uplink, const Wire__History *position) {
    const repl_stream *stream = uplink->forwarding->failover->stream;
    return stream->host.dataset->is_whole && lineage_holds(&stream->lineage, repl_stream_offset(stream), position);
}

/* A position in the primary's history is only a matter of time. Any other may be of a primary that this node has yet to
 * hear of, or may have been lost in a failover. */
static const char *await_position(uplink *uplink, int64_t now_ms) {
    const forwarding *forwarding = uplink->forwarding;
    if (is_following(uplink) &&
        lineage_holds(&forwarding->failover->stream->lineage, UINT64_MAX, uplink->held->position))
        uplink->advanced_ms = now_ms;
    uplink->link.heard_ms = now_ms; /* it is this end that does not read */
    bool is_late = now_ms - uplink->advanced_ms > forwarding->clients->host.options->forward_timeout_ms;
    return is_late ? "this node has not received the writes that were answered on it" : NULL;
}

static const char *take_messages(uplink *uplink, int64_t now_ms) {
    const char *problem = NULL;
    while (!problem) {
        if (!uplink->held) {
            uplink->held = forward_link_take(&uplink->link, &problem);
            uplink->advanced_ms = now_ms;
        }
        if (!uplink->held) break;
        if (uplink->held->position && !has_applied(uplink, uplink->held->position))
            return await_position(uplink, now_ms);
        problem = take_items(uplink, uplink->held);
        frame_release(uplink->held);
        uplink->held = NULL;
    }
    return problem;
}

/* A primary may be silent for as long as a script runs, but one that has been replaced is not waited for. */
static int64_t silence_limit_ms(const uplink *uplink) {
    if (uplink->awaited_replies) return HANDSHAKE_MS;
    return uplink == uplink->forwarding->current ? forwarding_link_timeout_ms(uplink->forwarding) : LINK_SILENCE_MS;
}

/* A primary that has restarted may have left this link open, without a word. One that has only stalled speaks on both
 * links again, though not in the same instant. */
static bool is_abandoned(uplink *uplink, int64_t now_ms) {
    bool is_doubted = is_following(uplink) &&
                      uplink->forwarding->failover->receiver->heard_ms - uplink->link.heard_ms > LINK_SILENCE_MS;
    uplink->doubted_ms = !is_doubted ? 0 : uplink->doubted_ms ? uplink->doubted_ms : now_ms;
    return is_doubted && now_ms - uplink->doubted_ms > LINK_SILENCE_MS;
}

void uplink_receive(uplink *uplink) {
    forwarding *forwarding = uplink->forwarding;
    int64_t now_ms = forwarding_now_ms(forwarding);
    forward_link_listen(&uplink->link, now_ms);
    const char *problem = take_handshake(uplink);
    if (!problem && !uplink->awaited_replies) problem = take_messages(uplink, now_ms);
    if (!problem && !uplink->held && *uplink->link.frames.ended) problem = uplink->link.frames.ended;
    if (!problem && now_ms - uplink->link.heard_ms > silence_limit_ms(uplink)) problem = "it has gone silent";

    if (is_following(uplink)) uplink->followed_ms = now_ms;
    bool is_cut_off = now_ms - uplink->followed_ms > forwarding->clients->host.options->forward_timeout_ms;
    if (!is_to_primary(uplink) || is_cut_off || is_abandoned(uplink, now_ms)) leave(uplink);
    if (problem || (uplink != forwarding->current && !has_channels(uplink))) uplink_destroy(uplink, problem);
}

static void fill_frame(uplink *uplink) {
    list_each (each, &uplink->stopped, channel, in_stopped) channel_resume(each);
    for (channel *next;
         forward_link_has_room(&uplink->link) && (next = list_first(&uplink->unsent, channel, in_unsent));) {
        list_remove(&next->in_unsent);
        if (!channel_send(next)) list_append(&uplink->unsent, &next->in_unsent);
    }
}

int64_t uplink_send(uplink *uplink) {
    const forwarding *forwarding = uplink->forwarding;
    int64_t now_ms = forwarding_now_ms(forwarding);
    if (uplink == forwarding->current && !is_to_primary(uplink)) return 0;
    if (link_has_output(&uplink->link.frames)) link_flush(&uplink->link.frames);
    if (uplink->awaited_replies) return uplink->link.heard_ms + HANDSHAKE_MS + 1;

    fill_frame(uplink);
    Wire__Forwarded message = WIRE__FORWARDED__INIT;
    if (uplink_is_usable(uplink)) message.awaited_offset = forwarding->last_writes.offset;
    if (forward_link_is_due(&uplink->link, message.awaited_offset != uplink->asked_offset, now_ms)) {
        uplink->asked_offset = message.awaited_offset;
        forward_link_send(&uplink->link, &message, now_ms);
    }
    bool has_more = !list_is_empty(&uplink->unsent) && forward_link_has_room(&uplink->link);
    return has_more ? 0 : forward_link_heartbeat_ms(&uplink->link);
}
