#include "server/store/subscription_index.h"

static subscription *subscription_of(const topic *topic, const subscriber *subscriber) {
    if (topic->count < subscriber->count) {
        list_each (each, &topic->subscriptions, subscription, in_topic)
            if (each->subscriber == subscriber) return each;
    } else {
        list_each (each, &subscriber->subscriptions, subscription, in_subscriber)
            if (each->topic == topic) return each;
    }
    return NULL;
}

subscription *subscription_find(const subscription_index *index, const subscriber *subscriber, slice name) {
    topic *topic = topic_named(index, name);
    return topic ? subscription_of(topic, subscriber) : NULL;
}

subscription *subscription_add(subscription_index *index, subscriber *subscriber, slice name) {
    topic *topic = dictionary_add(&index->topics, name);
    if (!topic->count) list_init(&topic->subscriptions);
    if (subscription_of(topic, subscriber)) return NULL;

    subscription *added = memory_allocate(index->topics.table.meter, sizeof *added);
    *added = (subscription){.topic = topic, .subscriber = subscriber};
    list_append(&topic->subscriptions, &added->in_topic);
    list_append(&subscriber->subscriptions, &added->in_subscriber);
    topic->count++;
    subscriber->count++;
    return added;
}

void subscription_remove(subscription_index *index, subscription *subscription) {
    list_remove(&subscription->in_topic);
    list_remove(&subscription->in_subscriber);
    subscription->subscriber->count--;
    if (--subscription->topic->count == 0) dictionary_remove(&index->topics, subscription->topic);
    memory_free(index->topics.table.meter, subscription, sizeof *subscription);
}

void subscription_remove_all(subscription_index *index, subscriber *subscriber) {
    list_each (each, &subscriber->subscriptions, subscription, in_subscriber) subscription_remove(index, each);
}

static slice name_of_key(key_index *keys, int database, slice key) {
    buffer_clear(&keys->name);
    *BUFFER_PUSH(&keys->name, int) = database;
    buffer_append(&keys->name, key);
    return buffer_slice(&keys->name);
}

subscription *key_index_subscribe(key_index *keys, subscriber *subscriber, int database, slice key) {
    return subscription_add(&keys->index, subscriber, name_of_key(keys, database, key));
}

topic *key_index_topic(key_index *keys, int database, slice key) {
    return topic_named(&keys->index, name_of_key(keys, database, key));
}

database_key key_index_key(const key_index *keys, const topic *topic) {
    slice name = topic_name(&keys->index, topic);
    database_key found = {.key = slice_after(name, sizeof found.database)};
    memcpy(&found.database, name.data, sizeof found.database);
    return found;
}
