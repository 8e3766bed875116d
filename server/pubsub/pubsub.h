/* Publish and subscribe. Messages go through the store's journal like changes, so a script that is rolled back has
 * published nothing, and the subscribers of replicas get them too. */
#pragma once

#include "server/dispatch/call.h"
#include "server/pubsub/prefix_index.h"
#include "server/pubsub/sentinel_hello.h"

struct client;

typedef enum subscription_kind { TO_CHANNEL, TO_PATTERN, TO_SHARD_CHANNEL, SUBSCRIPTION_KINDS } subscription_kind;

typedef struct pubsub {
    subscription_index indexes[SUBSCRIPTION_KINDS];
    prefix_index pattern_prefixes;
    size_t subscribed_clients;
    observer listener; /* observes only while anyone is subscribed */
    known_sentinels sentinels;
} pubsub;

extern const command_family pubsub_commands;

void pubsub_init(pubsub *pubsub, const store *store, meter *meter);

/* Delivers a message to the channel's subscribers and, unless it is a shard channel, to those of matching patterns.
 * `shared` is the blob that holds the message, or NULL. */
void pubsub_deliver(pubsub *pubsub, subscription_kind kind, slice channel, slice message, blob *shared);

void pubsub_leave_all(struct client *client);
