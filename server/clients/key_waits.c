/* Blocks clients on keys, and runs their commands again when a key gets a value. */
#include "server/clients/key_waits.h"

#include "server/clients/clients.h"

/* A copy of a blocked client's command. The arguments' bytes follow the struct. */
typedef struct waiter {
    client *client;
    subscriber keys;
    wanted_keys wanted; /* without the keys */
    int64_t timeout_ms, until_ms;
    known_command *known;
    size_t size, count;
    slice args[];
} waiter;

static waiter *waiter_create(const call *call, wanted_keys wanted) {
    client *client = client_of(call);
    size_t size = sizeof(waiter) + call->count * sizeof(slice);
    for (size_t i = 0; i < call->count; i++) size += call->args[i].length;
    waiter *created = memory_allocate(client->clients->host.meter, size);
    *created = (waiter){.client = client, .wanted = wanted, .known = call->known, .size = size, .count = call->count};
    created->wanted.keys = NULL;
    subscriber_init(&created->keys);
    char *bytes = (char *)(created->args + call->count);
    for (size_t i = 0; i < call->count; i++) {
        created->args[i] = (slice){bytes, call->args[i].length};
        bytes = slice_copy(bytes, call->args[i]);
    }
    return created;
}

static void waiter_destroy(waiter *waiter) { memory_free(waiter->client->clients->host.meter, waiter, waiter->size); }

static void time_out(client *client) { reply_null_array(&client->session.reply); }

static void release(client *client) {
    key_waits *waits = &client->clients->key_waits;
    waiter *waiter = client->wait.context;
    subscription_remove_all(&waits->wanted.index, &waiter->keys);
    store_observe(client->clients->host.dispatcher->store, &waits->observer, !list_is_empty(&waits->waiting));
    waits->loss_waiter_count -= waiter->wanted.minds_loss;
    if (waiter != waits->woken) waiter_destroy(waiter);
}

static int64_t write_request(const client *client, buffer *request) {
    const waiter *waiter = client->wait.context;
    request_write(request, waiter->args, waiter->count);
    if (waiter->until_ms == NEVER) return 0;
    return MAX(0, waiter->timeout_ms - (waiter->until_ms - client->clients->host.clock->local_ms));
}

static const wait_kind for_keys = {time_out, release, .write_request = write_request};

/* The timeout of a woken command that blocks again, which happens if making room for it has evicted the key. */
static int64_t time_left_ms(const waiter *woken) {
    return woken->until_ms == NEVER ? 0 : MAX(1, woken->until_ms - woken->client->clients->host.clock->local_ms);
}

static void block(call *call, wanted_keys wanted, int64_t timeout_ms) {
    client *client = client_of(call);
    key_waits *waits = &client->clients->key_waits;
    waiter *waiter = waiter_create(call, wanted);
    waits->loss_waiter_count += wanted.minds_loss;
    for (size_t i = 0; i < wanted.count; i++)
        key_index_subscribe(&waits->wanted, &waiter->keys, call->session->database, wanted.keys[i]);
    blocking_begin_call(call, &for_keys, waiter, waits->woken ? time_left_ms(waits->woken) : timeout_ms);
    waiter->timeout_ms = timeout_ms;
    waiter->until_ms = client->wait.timeout.due_ms;
    list_append(&waits->waiting, &client->wait.node);
    store_observe(call->store, &waits->observer, true);
}

static void make_ready(key_waits *waits, database_key wanted) {
    key_index_subscribe(&waits->ready, &waits->ready_queue, wanted.database, wanted.key);
}

/* A value comes to a key by a command of its own family, or by a generic one such as RENAME. Keys are served in the
 * order in which they got one, so losing a value must not put a key into the queue, unless a waiter minds that. */
static bool may_bring_a_value(event event) {
    char class = event_descriptions[event].class;
    bool is_loss = event == EVENT_DEL || event == EVENT_RENAME_FROM || event == EVENT_MOVE_FROM;
    return class == 'l' || class == 'z' || (class == 'g' && !is_loss) || event == EVENT_XADD;
}

/* Whether the event may take a stream from its key, or a group from its stream. */
static bool may_be_a_loss(event event) {
    return event == EVENT_XGROUP_DESTROY || (event != EVENT_NONE && event != EVENT_NEW && event != EVENT_KEYMISS &&
                                             event_descriptions[event].class != 't');
}

static waiter *waiter_of(const subscription *subscription) {
    return CONTAINER_OF(subscription->subscriber, waiter, keys);
}

static bool is_loss_minded(const key_waits *waits, const topic *topic) {
    if (!waits->loss_waiter_count) return false;
    list_each (each, &topic->subscriptions, subscription, in_topic)
        if (waiter_of(each)->wanted.minds_loss) return true;
    return false;
}

static void notice_key(key_waits *waits, const record *notice) {
    bool brings = may_bring_a_value(notice->event);
    if (!brings && !(waits->loss_waiter_count && may_be_a_loss(notice->event))) return;
    const topic *topic = key_index_topic(&waits->wanted, notice->database, notice->key);
    if (topic && (brings || is_loss_minded(waits, topic)))
        make_ready(waits, (database_key){notice->database, notice->key});
}

static void notice_change(observer *observer, const record *notice) {
    key_waits *waits = CONTAINER_OF(observer, key_waits, observer);
    if (notice->kind == RECORD_NOTICE) notice_key(waits, notice);
    bool is_swap = notice->kind == RECORD_SWAP;
    if (!is_swap && notice->kind != RECORD_FLUSH) return;
    dictionary_walk walk = {0};
    for (topic *topic; (topic = dictionary_next(&waits->wanted.index.topics, &walk));) {
        database_key wanted = key_index_key(&waits->wanted, topic);
        bool is_affected = wanted.database == notice->database || (is_swap && wanted.database == notice->number);
        if (is_affected && (is_swap || is_loss_minded(waits, topic))) make_ready(waits, wanted);
    }
}

void key_waits_init(key_waits *waits, dispatcher *dispatcher, meter *meter) {
    const hash_secret *secret = dispatcher->store->host.secret;
    *waits = (key_waits){.wanted = key_index_make(secret, meter),
                         .observer.tell = notice_change,
                         .ready = key_index_make(secret, meter)};
    list_init(&waits->waiting);
    subscriber_init(&waits->ready_queue);
    dispatcher->block = block;
}

void key_waits_free(key_waits *waits) {
    subscription_remove_all(&waits->ready.index, &waits->ready_queue);
    key_index_free(&waits->ready);
    key_index_free(&waits->wanted);
}

static call call_of(const waiter *waiter) {
    client *client = waiter->client;
    call made;
    call_init(&made, client->clients->host.dispatcher, &client->session, waiter->known, waiter->args, waiter->count,
              FROM_CLIENT);
    return made;
}

/* The wait ends first, so that the command runs for a client like any other. */
static void wake(clients *clients, waiter *waiter) {
    client *client = waiter->client;
    clients->key_waits.woken = waiter;
    blocking_end(client);
    clients_take_reply_buffer(clients, &client->session.reply.bytes);
    call call = call_of(waiter);
    request_run_command(clients, client, &call);
    clients->key_waits.woken = NULL;
    waiter_destroy(waiter);
}

/* `entry` is what the ready key holds, or NULL. */
static bool can_be_served(const waiter *waiter, const entry *entry) {
    if (waiter->client->state != CLIENT_OPEN || waiter->client->input.has_ended) return false;
    if (!waiter->wanted.minds_loss && (!entry || entry->type != waiter->wanted.type)) return false;
    if (!waiter->wanted.has_answer) return true;
    call call = call_of(waiter);
    return waiter->wanted.has_answer(&call);
}

/* Waking a client takes only its own subscription off the topic, and the topic away with the last one. */
static void serve_key(clients *clients, database_key ready) {
    store *store = clients->host.dispatcher->store;
    topic *topic = key_index_topic(&clients->key_waits.wanted, ready.database, ready.key);
    bool minds_loss = topic && is_loss_minded(&clients->key_waits, topic);
    list_node *next = topic ? topic->subscriptions.next : NULL;
    for (size_t left = topic ? topic->count : 0; left; left--) {
        const entry *entry = store_locate(store, ready.database, ready.key).entry;
        if (entry && entry_is_dead(entry, store->now->ms)) entry = NULL;
        if (!entry && !minds_loss) return;
        waiter *each = waiter_of(CONTAINER_OF(next, subscription, in_topic));
        next = next->next;
        if (can_be_served(each, entry)) wake(clients, each);
    }
}

void key_waits_serve(clients *clients) {
    key_waits *waits = &clients->key_waits;
    if (clients->pauses.scope || dispatcher_is_busy(clients->host.dispatcher)) return;
    for (subscription *first; (first = list_first(&waits->ready_queue.subscriptions, subscription, in_subscriber));) {
        serve_key(clients, key_index_key(&waits->ready, first->topic));
        subscription_remove(&waits->ready.index, first);
    }
}
