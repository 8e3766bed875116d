/* The table of tracked keys, and the invalidation messages of client-side caching. */
#include "server/pubsub/tracking.h"

#include "common/number.h"
#include "server/clients/clients.h"

enum { STEPS_PER_TURN = 1024, MESSAGE_BYTES = 64 * KIB };

/* The keys that one client has read. The set is allocated apart from its tracker, so that a client can abandon a
 * million keys in constant time. */
typedef struct read_set {
    subscriber subscriber;
    tracker *tracker; /* NULL once it is abandoned */
    list_node in_abandoned;
} read_set;

typedef struct tracked_key {
    topic topic;
    timer deadline;
} tracked_key;

/* The changed keys under one of a tracker's prefixes. The `note` of the subscription to that prefix is the message's
 * position among the tracker's, counted from 1. */
typedef struct pending_message {
    subscription *prefix;
    reply keys; /* the elements of an array */
    size_t count, last_mark;
} pending_message;

static tracking *tracking_of(const tracker *tracker) { return &tracker->client->clients->tracking; }

static tracked_key *key_of(topic *topic) { return CONTAINER_OF(topic, tracked_key, topic); }

/* Writes a message up to its keys, and returns where they go. NULL if nobody can take it. */
static reply *begin_message(const tracker *tracker) {
    client *recipient = tracker->recipient;
    reply *push;
    if (!recipient) {
        if (tracker->client->session.reply.protocol != 3 || !(push = client_push(tracker->client))) return NULL;
        reply_push(push, 2);
        reply_text(push, "tracking-redir-broken");
        reply_integer(push, (int64_t)tracker->redirect_id);
        return NULL;
    }
    bool takes_pushes = recipient->session.reply.protocol == 3;
    if (!takes_pushes && !(tracker->redirect_id && recipient->session.is_subscribed)) return NULL;
    if (!(push = client_push(recipient))) return NULL;
    reply_push(push, takes_pushes ? 2 : 3);
    if (!takes_pushes) reply_text(push, "message");
    reply_text(push, takes_pushes ? "invalidate" : "__redis__:invalidate");
    return push;
}

static void send_key(const tracker *tracker, slice key) {
    reply *push = begin_message(tracker);
    if (!push) return;
    reply_array(push, 1);
    reply_bulk(push, key);
}

static void clear_pending(tracker *tracker) {
    for (size_t i = 0; i < BUFFER_COUNT(&tracker->pending_messages, pending_message); i++) {
        pending_message *each = BUFFER_ITEMS(&tracker->pending_messages, pending_message) + i;
        each->prefix->note = 0;
        buffer_free(&each->keys.bytes);
    }
    buffer_free(&tracker->pending_messages);
    tracker->pending_bytes = 0;
    tracker->has_pending_flush = false;
    list_remove(&tracker->in_pending);
}

static void send_pending(tracker *tracker) {
    reply *push;
    for (size_t i = 0; i < BUFFER_COUNT(&tracker->pending_messages, pending_message); i++) {
        const pending_message *each = BUFFER_ITEMS(&tracker->pending_messages, pending_message) + i;
        if (!(push = begin_message(tracker))) break;
        reply_array(push, each->count);
        buffer_append(&push->bytes, buffer_slice(&each->keys.bytes));
    }
    if (tracker->has_pending_flush && (push = begin_message(tracker))) reply_null(push);
    clear_pending(tracker);
}

static pending_message *pending_message_for(tracker *tracker, subscription *prefix) {
    buffer *messages = &tracker->pending_messages;
    if (!prefix->note) {
        *BUFFER_PUSH(messages, pending_message) = (pending_message){prefix, .keys.bytes.meter = messages->meter};
        prefix->note = BUFFER_COUNT(messages, pending_message);
        list_append(&tracking_of(tracker)->pending, &tracker->in_pending);
    }
    return BUFFER_ITEMS(messages, pending_message) + prefix->note - 1;
}

/* Queues a key's invalidation for the end of the turn. A repeat of the last key is dropped, since one command often
 * changes a key twice, as SET with EX does. */
static void queue_invalidation(tracker *tracker, subscription *prefix, slice key) {
    pending_message *message = pending_message_for(tracker, prefix);
    buffer *keys = &message->keys.bytes;
    size_t mark = keys->length;
    reply_bulk(&message->keys, key);
    slice last = {keys->data + message->last_mark, mark - message->last_mark};
    if (slice_equals(last, slice_after(buffer_slice(keys), mark))) {
        keys->length = mark;
        return;
    }
    message->last_mark = mark;
    message->count++;
    tracker->pending_bytes += keys->length - mark;
    if (tracker->pending_bytes >= MESSAGE_BYTES) send_pending(tracker);
}

static read_set *read_set_of(tracker *tracker) {
    if (!tracker->read_set) {
        tracker->read_set = memory_allocate(&tracking_of(tracker)->meter, sizeof(read_set));
        *tracker->read_set = (read_set){.tracker = tracker};
        subscriber_init(&tracker->read_set->subscriber);
    }
    return tracker->read_set;
}

static void abandon_read_set(tracker *tracker) {
    if (!tracker->read_set) return;
    tracker->read_set->tracker = NULL;
    list_append(&tracking_of(tracker)->abandoned, &tracker->read_set->in_abandoned);
    tracker->read_set = NULL;
}

void tracking_flush(tracker *tracker) {
    abandon_read_set(tracker);
    tracker->has_pending_flush = true;
    list_append(&tracking_of(tracker)->pending, &tracker->in_pending);
}

static void remove_reader(tracking *tracking, subscription *subscription) {
    if (subscription->topic->count == 1) timers_cancel(&tracking->deadlines, &key_of(subscription->topic)->deadline);
    subscription_remove(&tracking->keys, subscription);
    tracking->subscription_count--;
}

/* When the key, or a field of it, next dies. */
static int64_t next_deadline_ms(const key_ref *found) {
    return found->entry ? entry_next_deadline_ms(found->entry, found->store->now->ms) : NEVER;
}

static void note_deadline(tracking *tracking, tracked_key *key, int64_t deadline_ms) {
    if (deadline_ms < timer_due_ms(&key->deadline)) timers_set(&tracking->deadlines, &key->deadline, deadline_ms);
}

/* Sends an invalidation to each reader of the key, removes it from the table, and returns how many readers there were.
 * `skipped` gets no message, so it may still cache the key, and stays in the table. With `is_broadcast`, BCAST readers
 * get no message here, since broadcast() has queued theirs. */
static size_t invalidate(tracking *tracking, tracked_key *key, const tracker *skipped, bool is_broadcast) {
    size_t count = key->topic.count;
    list_node *next = key->topic.subscriptions.next;
    for (size_t i = 0; i < count; i++) { /* the key goes with its last reader */
        subscription *each = CONTAINER_OF(next, subscription, in_topic);
        next = next->next;
        const tracker *reader = CONTAINER_OF(each->subscriber, read_set, subscriber)->tracker;
        if (reader && reader == skipped) continue;
        if (reader && !(is_broadcast && reader->mode & TRACKS_BY_PREFIX))
            send_key(reader, topic_name(&tracking->keys, &key->topic));
        remove_reader(tracking, each);
    }
    return count;
}

static void broadcast(tracking *tracking, slice key, const tracker *skipped) {
    prefix_search search = prefix_index_search(&tracking->prefix_index, key);
    for (const topic *prefix; (prefix = prefix_index_next(&search));) {
        if (!slice_starts_with(key, topic_name(&tracking->prefixes, prefix))) continue;
        list_each (each, &prefix->subscriptions, subscription, in_topic) {
            tracker *listener = CONTAINER_OF(each->subscriber, tracker, prefixes);
            const session *session = &listener->client->session;
            if (session->is_restricted && !user_allows_key(session->user, key, MAY_READ)) continue;
            if (listener != skipped) queue_invalidation(listener, each, key);
        }
    }
}

/* The tracker of the client that made this change, if it has NOLOOP. Otherwise NULL. */
static const tracker *noloop_writer(const clients *clients, const record *notice) {
    const tracker *writer = clients->running ? clients->running->tracker : NULL;
    bool is_own = notice->event != EVENT_EXPIRED && notice->event != EVENT_HEXPIRED && notice->event != EVENT_EVICTED;
    return writer && is_own && writer->mode & TRACKS_NO_LOOP ? writer : NULL;
}

static void notice_change(observer *observer, const record *notice) {
    clients *clients = CONTAINER_OF(observer, struct clients, tracking.observer);
    tracking *tracking = &clients->tracking;
    if (notice->kind == RECORD_FLUSH || notice->kind == RECORD_SWAP)
        list_each (each, &tracking->trackers, tracker, in_all) tracking_flush(each);
    if (notice->kind != RECORD_NOTICE || event_descriptions[notice->event].is_only_announced) return;

    const tracker *skipped = noloop_writer(clients, notice);
    broadcast(tracking, notice->key, skipped);
    topic *topic = topic_named(&tracking->keys, notice->key);
    if (!topic) return;
    if (skipped) {
        key_ref written = store_locate(clients->host.dispatcher->store, notice->database, notice->key);
        note_deadline(tracking, key_of(topic), next_deadline_ms(&written));
    }
    invalidate(tracking, key_of(topic), skipped, true);
}

bool tracking_would_track(const tracker *tracker) {
    if (tracker->mode & TRACKS_OPT_IN) return tracker->has_opted;
    if (tracker->mode & TRACKS_OPT_OUT) return !tracker->has_opted;
    return !(tracker->mode & TRACKS_BY_PREFIX);
}

/* Whether a read goes into the table. A BCAST client is in the table only for the deadlines of the keys that it has
 * read. */
static bool tracks_read(const tracker *tracker, const key_ref *found) {
    if (!(tracker->mode & TRACKS_BY_PREFIX)) return tracking_would_track(tracker);
    if (next_deadline_ms(found) == NEVER) return false;
    list_each (each, &tracker->prefixes.subscriptions, subscription, in_subscriber)
        if (slice_starts_with(found->key, topic_name(&tracking_of(tracker)->prefixes, each->topic))) return true;
    return false;
}

static void note_read(void *context, const key_ref *found) {
    clients *clients = context;
    tracking *tracking = &clients->tracking;
    tracker *reader = clients->running ? clients->running->tracker : NULL;
    if (!reader || !tracks_read(reader, found)) return;
    /* The table is trimmed between turns, and one script can read a lot. */
    if (tracking->meter.bytes > clients->limits.budget_bytes) {
        tracking_flush(reader);
        return;
    }
    subscription *added = subscription_add(&tracking->keys, &read_set_of(reader)->subscriber, found->key);
    tracking->subscription_count += added != NULL;
    tracking->recent_count += added != NULL;
    int64_t deadline_ms = next_deadline_ms(found);
    if (deadline_ms != NEVER)
        note_deadline(tracking, key_of(added ? added->topic : topic_named(&tracking->keys, found->key)), deadline_ms);
}

static void count_trackers(clients *clients, size_t count) {
    dispatcher *dispatcher = clients->host.dispatcher;
    clients->tracking.tracker_count = count;
    store_observe(dispatcher->store, &clients->tracking.observer, count != 0);
    dispatcher->store->reads = (read_listener){count ? note_read : NULL, clients};
}

void tracking_start(client *client, unsigned mode, struct client *redirect) {
    tracking *tracking = &client->clients->tracking;
    if (!client->tracker) {
        client->tracker = memory_allocate(&tracking->meter, sizeof(tracker));
        *client->tracker = (tracker){client, .pending_messages.meter = &tracking->meter};
        subscriber_init(&client->tracker->prefixes);
        list_append(&tracking->trackers, &client->tracker->in_all);
        count_trackers(client->clients, tracking->tracker_count + 1);
    }
    client->tracker->mode = mode;
    client->tracker->redirect_id = redirect ? redirect->id : 0;
    client->tracker->recipient = redirect ? redirect : client;
    list_remove(&client->tracker->in_recipient);
    if (redirect) list_append(&redirect->redirected, &client->tracker->in_recipient);
}

void tracking_add_prefix(tracker *tracker, slice prefix) {
    tracking *tracking = tracking_of(tracker);
    subscription *added = subscription_add(&tracking->prefixes, &tracker->prefixes, prefix);
    if (added) prefix_index_add(&tracking->prefix_index, added, prefix);
}

void tracking_stop(client *client) {
    tracking *tracking = &client->clients->tracking;
    tracker *tracker = client->tracker;
    if (!tracker) return;
    abandon_read_set(tracker);
    clear_pending(tracker);
    list_each (each, &tracker->prefixes.subscriptions, subscription, in_subscriber)
        prefix_index_remove(&tracking->prefix_index, each);
    subscription_remove_all(&tracking->prefixes, &tracker->prefixes);
    list_remove(&tracker->in_all);
    list_remove(&tracker->in_recipient);
    memory_free(&tracking->meter, tracker, sizeof *tracker);
    client->tracker = NULL;
    count_trackers(client->clients, tracking->tracker_count - 1);
}

void tracking_break_redirects(client *client) {
    list_each (each, &client->redirected, tracker, in_recipient) {
        each->recipient = NULL;
        list_remove(&each->in_recipient);
    }
}

void tracking_end_command(tracker *tracker, const call *call) {
    const known_command *command = call->known && call->known->parent ? call->known->parent : call->known;
    bool keeps_choice = command && command->row->flags & KEEPS_CACHING_CHOICE;
    if (!keeps_choice && !call->session->transaction.is_open) tracker->has_opted = false;
    if (tracker->has_pending_flush) send_pending(tracker);
}

/* Each of these three does a little, and returns how many readers it has dealt with: none if it has nothing to do. */

static size_t invalidate_dead_key(clients *clients) {
    tracking *tracking = &clients->tracking;
    if (timers_next_ms(&tracking->deadlines) > clients->host.clock->now.ms) return 0;
    return invalidate(tracking, CONTAINER_OF(timers_first(&tracking->deadlines), tracked_key, deadline), NULL, false);
}

static size_t clear_abandoned(tracking *tracking) {
    read_set *first = list_first(&tracking->abandoned, read_set, in_abandoned);
    if (!first) return 0;
    if (first->subscriber.count) {
        remove_reader(tracking, CONTAINER_OF(first->subscriber.subscriptions.next, subscription, in_subscriber));
    } else {
        list_remove(&first->in_abandoned);
        memory_free(&tracking->meter, first, sizeof *first);
    }
    return 1;
}

static size_t trim(clients *clients) {
    tracking *tracking = &clients->tracking;
    size_t count = dictionary_count(&tracking->keys.topics), limit = (size_t)clients->host.options->tracked_key_limit;
    bool is_full = (limit && count > limit) || tracking->meter.bytes > clients->limits.budget_bytes / 2;
    if (!count || !is_full) return 0;
    topic *topic;
    while (!(topic = dictionary_next(&tracking->keys.topics, &tracking->trim_cursor)))
        tracking->trim_cursor = (dictionary_walk){0};
    return invalidate(tracking, key_of(topic), NULL, false);
}

int64_t tracking_end_turn(clients *clients) {
    tracking *tracking = &clients->tracking;
    list_each (each, &tracking->pending, tracker, in_pending) send_pending(each);

    size_t allowed = STEPS_PER_TURN + tracking->recent_count;
    tracking->recent_count = 0;
    for (size_t done = 0, step; done < allowed; done += step) {
        if ((step = invalidate_dead_key(clients)) || (step = clear_abandoned(tracking)) || (step = trim(clients)))
            continue;
        const cluster_clock *clock = clients->host.clock;
        return saturating_add(clock->local_ms, timers_next_ms(&tracking->deadlines) - clock->now.ms);
    }
    return 0;
}

void tracking_init(tracking *tracking, const store *store, meter *meter) {
    *tracking = (struct tracking){
        .meter.parent = meter,
        .observer.tell = notice_change,
        .keys = {dictionary_make(sizeof(tracked_key), store->host.secret, &tracking->meter)},
        .prefixes = prefixed_index_make(store->host.secret, &tracking->meter),
        .prefix_index.index = subscription_index_make(store->host.secret, &tracking->meter),
        .deadlines.heap.meter = &tracking->meter,
    };
    list_init(&tracking->trackers);
    list_init(&tracking->pending);
    list_init(&tracking->abandoned);
}

void tracking_free(tracking *tracking) {
    while (clear_abandoned(tracking)) continue;
}
