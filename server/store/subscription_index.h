/* A many-to-many map between subscribers and names: clients and their channels, or sessions and the keys that they
 * watch. A *topic* is a name that has subscribers. Listing a topic's subscribers, or a subscriber's topics, takes time
 * in proportion to the answer. */
#pragma once

#include "common/containers/buffer.h"
#include "common/containers/list.h"
#include "server/store/dictionary.h"

/* A subscriber embeds one of these for each subscription index that it may be on. */
typedef struct subscriber {
    list_node subscriptions;
    size_t count;
} subscriber;

typedef struct topic {
    list_node subscriptions; /* oldest first; a topic exists only while it has some */
    size_t count;
} topic;

typedef struct subscription {
    list_node in_topic, in_subscriber;
    topic *topic;
    subscriber *subscriber;
    uint64_t note; /* for the owner of the index to use; starts as 0 */
} subscription;

typedef struct subscription_index {
    dictionary topics;
} subscription_index;

static inline subscription_index subscription_index_make(const hash_secret *secret, meter *meter) {
    return (subscription_index){dictionary_make(sizeof(topic), secret, meter)};
}

static inline void subscriber_init(subscriber *subscriber) {
    subscriber->count = 0;
    list_init(&subscriber->subscriptions);
}

static inline bool subscription_index_is_empty(const subscription_index *index) {
    return dictionary_count(&index->topics) == 0;
}

static inline topic *topic_named(const subscription_index *index, slice name) {
    return dictionary_find(&index->topics, name);
}

static inline slice topic_name(const subscription_index *index, const topic *topic) {
    return dictionary_name(&index->topics, topic);
}

subscription *subscription_find(const subscription_index *index, const subscriber *subscriber, slice name);

/* Returns NULL if the subscriber already has a subscription to that name. */
subscription *subscription_add(subscription_index *index, subscriber *subscriber, slice name);

/* An index without subscriptions holds no memory. */
void subscription_remove(subscription_index *index, subscription *subscription);
void subscription_remove_all(subscription_index *index, subscriber *subscriber);

/* A subscription index whose names are keys in databases. */
typedef struct key_index {
    subscription_index index;
    buffer name; /* scratch space for joining a database and a key into a name */
} key_index;

typedef struct database_key {
    int database;
    slice key;
} database_key;

static inline key_index key_index_make(const hash_secret *secret, meter *meter) {
    return (key_index){subscription_index_make(secret, meter), {.meter = meter}};
}

/* The index must have no subscriptions. */
static inline void key_index_free(key_index *keys) { buffer_free(&keys->name); }

subscription *key_index_subscribe(key_index *keys, subscriber *subscriber, int database, slice key);
topic *key_index_topic(key_index *keys, int database, slice key);
database_key key_index_key(const key_index *keys, const topic *topic);
