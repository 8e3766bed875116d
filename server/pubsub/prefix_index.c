/* Indexes patterns and prefixes by their literal start, and searches that index. */
#include "server/pubsub/prefix_index.h"

typedef struct prefixed_topic {
    topic topic;
    subscriber prefix;
    size_t prefix_bytes;
} prefixed_topic;

subscription_index prefixed_index_make(const hash_secret *secret, meter *meter) {
    return (subscription_index){dictionary_make(sizeof(prefixed_topic), secret, meter)};
}

void prefix_index_add(prefix_index *prefix_index, const subscription *subscription, slice prefix) {
    if (subscription->topic->count > 1) return;
    prefixed_topic *added = CONTAINER_OF(subscription->topic, prefixed_topic, topic);
    added->prefix_bytes = MIN(prefix.length, INDEXED_PREFIX_BYTES);
    subscriber_init(&added->prefix);
    subscription_add(&prefix_index->index, &added->prefix, slice_first(prefix, added->prefix_bytes));
    prefix_index->counts[added->prefix_bytes]++;
    prefix_index->lengths |= UINT64_C(1) << added->prefix_bytes;
}

void prefix_index_remove(prefix_index *prefix_index, const subscription *subscription) {
    if (subscription->topic->count > 1) return;
    prefixed_topic *ending = CONTAINER_OF(subscription->topic, prefixed_topic, topic);
    subscription_remove_all(&prefix_index->index, &ending->prefix);
    if (--prefix_index->counts[ending->prefix_bytes] == 0) prefix_index->lengths ^= UINT64_C(1) << ending->prefix_bytes;
}

const topic *prefix_index_next(prefix_search *search) {
    for (; !search->left; search->lengths &= search->lengths - 1) {
        size_t length = search->lengths ? (size_t)__builtin_ctzll(search->lengths) : SIZE_MAX;
        if (length > search->name.length) return NULL;
        const topic *prefix = topic_named(&search->prefix_index->index, slice_first(search->name, length));
        if (!prefix) continue;
        search->next = prefix->subscriptions.next;
        search->left = prefix->count;
    }
    const subscription *found = CONTAINER_OF(search->next, subscription, in_topic);
    search->next = search->next->next;
    search->left--;
    return &CONTAINER_OF(found->subscriber, prefixed_topic, prefix)->topic;
}
