/* The pub/sub commands, and the delivery of messages to subscribers. */
#include "server/pubsub/pubsub.h"

#include "common/glob.h"
#include "server/clients/clients.h"
#include "server/pubsub/notifications.h"

static const struct vocabulary {
    const char *subscribe, *unsubscribe, *message;
} words[SUBSCRIPTION_KINDS] = {
    [TO_CHANNEL] = {"subscribe", "unsubscribe", "message"},
    [TO_PATTERN] = {"psubscribe", "punsubscribe", "pmessage"},
    [TO_SHARD_CHANNEL] = {"ssubscribe", "sunsubscribe", "smessage"},
};

typedef struct delivery {
    clients *clients;
    slice channel, message;
    blob *shared; /* the message as a blob, made when the first subscriber needs it */
} delivery;

/* A large message is kept once for all subscribers. */
static void append_message(delivery *delivery, client *subscriber) {
    enum { SHARED_WHEN_SHORT_BYTES = KIB };
    clients *clients = delivery->clients;
    reply *push = &subscriber->session.reply;
    if (delivery->message.length < (buffers_are_short(clients) ? SHARED_WHEN_SHORT_BYTES : SHARED_REPLY_BYTES)) {
        reply_bulk(push, delivery->message);
        return;
    }
    if (!delivery->shared) {
        delivery->shared = blob_create(client_account(subscriber), clients->host.meter, delivery->message.length);
        slice_copy(delivery->shared->bytes, delivery->message);
        delivery->message = blob_slice(delivery->shared);
    }
    reply_shared_bulk(push, delivery->shared, delivery->message);
    buffers_note_reply(subscriber, delivery->message.length);
}

/* What comes before the message. */
static void append_heading(reply *push, slice word, const slice *pattern, slice channel) {
    size_t text_bytes = word.length + (pattern ? pattern->length : 0) + channel.length;
    char *end = buffer_reserve(&push->bytes, 4 * (REPLY_HEADER_BYTES + (size_t)2) + text_bytes);
    end = reply_put_bulk(reply_put_header(end, push->protocol == 3 ? '>' : '*', pattern ? 4 : 3), word);
    if (pattern) end = reply_put_bulk(end, *pattern);
    reply_advance_to(push, reply_put_bulk(end, channel));
}

static void deliver_to_topic(delivery *delivery, subscription_kind kind, const topic *topic) {
    if (!topic) return;
    slice word = slice_of(words[kind].message), name = topic_name(&delivery->clients->pubsub.indexes[kind], topic);
    list_each (each, &topic->subscriptions, subscription, in_topic) {
        client *subscriber = CONTAINER_OF(each->subscriber - kind, client, subscriptions);
        reply *push = client_push(subscriber);
        if (!push) continue;
        append_heading(push, word, kind == TO_PATTERN ? &name : NULL, delivery->channel);
        append_message(delivery, subscriber);
    }
}

static const topic *next_matching_pattern(const pubsub *pubsub, prefix_search *search) {
    for (const topic *topic; (topic = prefix_index_next(search));)
        if (glob_matches(topic_name(&pubsub->indexes[TO_PATTERN], topic), search->name)) return topic;
    return NULL;
}

void pubsub_deliver(pubsub *pubsub, subscription_kind kind, slice channel, slice message, blob *shared) {
    delivery delivery = {CONTAINER_OF(pubsub, clients, pubsub), channel, message, shared};
    deliver_to_topic(&delivery, kind, topic_named(&pubsub->indexes[kind], channel));
    prefix_search search = prefix_index_search(&pubsub->pattern_prefixes, channel);
    for (const topic *topic; kind == TO_CHANNEL && (topic = next_matching_pattern(pubsub, &search));)
        deliver_to_topic(&delivery, TO_PATTERN, topic);
    if (delivery.shared != shared) blob_release(delivery.shared, delivery.clients->host.meter);
}

static void deliver_record(observer *listener, const record *record) {
    clients *clients = CONTAINER_OF(listener, struct clients, pubsub.listener);
    if (record->kind == RECORD_PUBLISH)
        pubsub_deliver(&clients->pubsub, TO_CHANNEL, record->key, record->value, record->blob);
    if (record->kind == RECORD_SHARD_PUBLISH)
        pubsub_deliver(&clients->pubsub, TO_SHARD_CHANNEL, record->key, record->value, record->blob);
    if (record->kind == RECORD_NOTICE)
        notifications_publish(&clients->pubsub, clients->host.options->notifications, record);
}

void pubsub_init(pubsub *pubsub, const store *store, meter *meter) {
    *pubsub = (struct pubsub){.pattern_prefixes.index = subscription_index_make(store->host.secret, meter),
                              .listener.tell = deliver_record};
    for (int kind = 0; kind < SUBSCRIPTION_KINDS; kind++)
        if (kind == TO_PATTERN)
            pubsub->indexes[kind] = prefixed_index_make(store->host.secret, meter);
        else
            pubsub->indexes[kind] = subscription_index_make(store->host.secret, meter);
}

static void begin_subscription(client *client, subscription_kind kind, slice name) {
    pubsub *pubsub = &client->clients->pubsub;
    subscription *added = subscription_add(&pubsub->indexes[kind], &client->subscriptions[kind], name);
    if (added && kind == TO_PATTERN) prefix_index_add(&pubsub->pattern_prefixes, added, glob_prefix(name));
}

static void end_subscription(pubsub *pubsub, subscription_kind kind, subscription *subscription) {
    if (kind == TO_PATTERN) prefix_index_remove(&pubsub->pattern_prefixes, subscription);
    subscription_remove(&pubsub->indexes[kind], subscription);
}

static void note_subscriptions(client *client) {
    pubsub *pubsub = &client->clients->pubsub;
    bool has_anyone = false;
    pubsub->subscribed_clients -= client->session.is_subscribed;
    client->session.is_subscribed = false;
    for (int kind = 0; kind < SUBSCRIPTION_KINDS; kind++) {
        client->session.is_subscribed |= client->subscriptions[kind].count != 0;
        has_anyone |= !subscription_index_is_empty(&pubsub->indexes[kind]);
    }
    pubsub->subscribed_clients += client->session.is_subscribed;
    store_observe(client->clients->host.dispatcher->store, &pubsub->listener, has_anyone);
}

void pubsub_leave_all(client *client) {
    for (int kind = 0; kind < SUBSCRIPTION_KINDS; kind++)
        list_each (each, &client->subscriptions[kind].subscriptions, subscription, in_subscriber)
            end_subscription(&client->clients->pubsub, kind, each);
    note_subscriptions(client);
}

/* Shard channels are counted apart from the others. */
static void reply_subscription_count(client *client, subscription_kind kind) {
    const subscriber *held = client->subscriptions;
    size_t count = kind == TO_SHARD_CHANNEL ? held[kind].count : held[TO_CHANNEL].count + held[TO_PATTERN].count;
    reply_integer(&client->session.reply, (int64_t)count);
}

static void subscribe_to(call *call, subscription_kind kind) {
    client *client = client_of(call);
    if (!dispatcher_admits_subscriptions(call)) return;
    size_t mark = reply_mark(call->reply);
    for (size_t i = 1; i < call->count; i++) {
        begin_subscription(client, kind, call->args[i]);
        reply_push(call->reply, 3);
        reply_text(call->reply, words[kind].subscribe);
        reply_bulk(call->reply, call->args[i]);
        reply_subscription_count(client, kind);
    }
    call_keep_pushes(call, mark);
    note_subscriptions(client);
}

/* Ends one subscription, and writes the reply for it. `name` and `subscription` may each be NULL. */
static void unsubscribe_one(client *client, subscription_kind kind, const slice *name, subscription *subscription) {
    reply *reply = &client->session.reply;
    reply_push(reply, 3);
    reply_text(reply, words[kind].unsubscribe);
    if (name)
        reply_bulk(reply, *name);
    else
        reply_null(reply);
    if (subscription) end_subscription(&client->clients->pubsub, kind, subscription);
    reply_subscription_count(client, kind);
}

static void unsubscribe_from(call *call, subscription_kind kind) {
    client *client = client_of(call);
    const subscription_index *index = &client->clients->pubsub.indexes[kind];
    subscriber *subscriber = &client->subscriptions[kind];
    size_t mark = reply_mark(call->reply);
    if (call->count > 1) {
        for (size_t i = 1; i < call->count; i++)
            unsubscribe_one(client, kind, &call->args[i], subscription_find(index, subscriber, call->args[i]));
    } else if (subscriber->count) {
        list_each (each, &subscriber->subscriptions, subscription, in_subscriber) {
            slice name = topic_name(index, each->topic);
            unsubscribe_one(client, kind, &name, each);
        }
    } else {
        unsubscribe_one(client, kind, NULL, NULL);
    }
    call_keep_pushes(call, mark);
    note_subscriptions(client);
}

static void subscribe(call *call) { subscribe_to(call, TO_CHANNEL); }
static void psubscribe(call *call) { subscribe_to(call, TO_PATTERN); }
static void ssubscribe(call *call) { subscribe_to(call, TO_SHARD_CHANNEL); }
static void unsubscribe(call *call) { unsubscribe_from(call, TO_CHANNEL); }
static void punsubscribe(call *call) { unsubscribe_from(call, TO_PATTERN); }
static void sunsubscribe(call *call) { unsubscribe_from(call, TO_SHARD_CHANNEL); }

static const pubsub *pubsub_of(const call *call) { return &((const clients *)call->context)->pubsub; }

static int64_t subscriber_count(const call *call, subscription_kind kind, slice channel) {
    const topic *topic = topic_named(&pubsub_of(call)->indexes[kind], channel);
    return topic ? (int64_t)topic->count : 0;
}

static void publish(call *call) {
    int64_t count = subscriber_count(call, TO_CHANNEL, call->args[1]);
    prefix_search search = prefix_index_search(&pubsub_of(call)->pattern_prefixes, call->args[1]);
    for (const topic *topic; (topic = next_matching_pattern(pubsub_of(call), &search));) count += (int64_t)topic->count;
    /* Sentinels publish their hello on every node, also on one that must not add to its replication stream, so it is
     * delivered only locally. */
    sentinel_hello hello;
    if (sentinel_hello_parse(&hello, call->args[1], call->args[2])) {
        known_sentinels_note(&((clients *)call->context)->pubsub.sentinels, &hello);
        journal_tell(&call->store->journal, &(record){RECORD_PUBLISH, .key = call->args[1], .value = call->args[2]});
    } else {
        store_publish(call->store, RECORD_PUBLISH, call->args[1], call->args[2]);
    }
    reply_integer(call->reply, count);
}

static void spublish(call *call) {
    store_publish(call->store, RECORD_SHARD_PUBLISH, call->args[1], call->args[2]);
    reply_integer(call->reply, subscriber_count(call, TO_SHARD_CHANNEL, call->args[1]));
}

static void list_channels(call *call, subscription_kind kind) {
    if (call->count > 3) {
        call_subcommand_error(call);
        return;
    }
    const subscription_index *index = &pubsub_of(call)->indexes[kind];
    size_t mark = reply_mark(call->reply), count = 0;
    dictionary_walk walk = {0};
    for (const topic *topic; (topic = dictionary_next(&index->topics, &walk));) {
        if (call->count == 3 && !glob_matches(call->args[2], topic_name(index, topic))) continue;
        reply_bulk(call->reply, topic_name(index, topic));
        count++;
    }
    reply_header_at(call->reply, mark, reply_array, count);
}

static void count_subscribers(call *call, subscription_kind kind) {
    reply_array(call->reply, 2 * (call->count - 2));
    for (size_t i = 2; i < call->count; i++) {
        reply_bulk(call->reply, call->args[i]);
        reply_integer(call->reply, subscriber_count(call, kind, call->args[i]));
    }
}

static void channels(call *call) { list_channels(call, TO_CHANNEL); }
static void shardchannels(call *call) { list_channels(call, TO_SHARD_CHANNEL); }
static void numsub(call *call) { count_subscribers(call, TO_CHANNEL); }
static void shardnumsub(call *call) { count_subscribers(call, TO_SHARD_CHANNEL); }

static void numpat(call *call) {
    reply_integer(call->reply, (int64_t)dictionary_count(&pubsub_of(call)->indexes[TO_PATTERN].topics));
}

static const command pubsub_rows[] = {
    {"channels", channels, .arity = -2, .flags = WHILE_LOADING, .summary = "List the channels that have subscribers."},
    {"numsub", numsub, .arity = -2, .flags = WHILE_LOADING, .summary = "Count the subscribers of channels."},
    {"numpat", numpat, .arity = 2, .flags = WHILE_LOADING, .summary = "Count the patterns that have subscribers."},
    {"shardchannels", shardchannels, .arity = -2, .flags = WHILE_LOADING,
     .summary = "List the shard channels that have subscribers."},
    {"shardnumsub", shardnumsub, .arity = -2, .flags = WHILE_LOADING,
     .summary = "Count the subscribers of shard channels."},
    {0},
};

enum { SUBSCRIBING = NOT_IN_SCRIPT | WHILE_LOADING | WHILE_SUBSCRIBED };

static const command rows[] = {
    {"subscribe", subscribe, .arity = -2, .flags = SUBSCRIBING, .channels = CHANNELS_ALL,
     .summary = "Listen to channels."},
    {"psubscribe", psubscribe, .arity = -2, .flags = SUBSCRIBING, .channels = CHANNELS_PATTERNS,
     .summary = "Listen to the channels that match patterns."},
    {"ssubscribe", ssubscribe, .arity = -2, .flags = SUBSCRIBING | SHARDED, .channels = CHANNELS_ALL,
     .summary = "Listen to shard channels."},
    {"unsubscribe", unsubscribe, .arity = -1, .flags = SUBSCRIBING, .summary = "Stop listening to channels."},
    {"punsubscribe", punsubscribe, .arity = -1, .flags = SUBSCRIBING, .summary = "Stop listening to patterns."},
    {"sunsubscribe", sunsubscribe, .arity = -1, .flags = SUBSCRIBING | SHARDED,
     .summary = "Stop listening to shard channels."},
    {"publish", publish, .arity = 3, .flags = MAY_REPLICATE | WHILE_LOADING | SENTINEL_HEARTBEAT,
     .categories = ACL_FAST, .channels = CHANNELS_FIRST,
     .summary = "Send a message to a channel, here and on the replicas."},
    {"spublish", spublish, .arity = 3, .flags = MAY_REPLICATE | WHILE_LOADING | SHARDED, .categories = ACL_FAST,
     .channels = CHANNELS_FIRST, .summary = "Send a message to a shard channel."},
    {"pubsub", .arity = -2, .subcommands = pubsub_rows, .summary = "Inspect the subscriptions."},
    {0},
};

const command_family pubsub_commands = {GROUP_PUBSUB, rows};
