/* Keyspace notifications: publishes the event of each changed key on the __keyspace and __keyevent channels. */
#pragma once

#include "server/pubsub/pubsub.h"

/* The option `notify-keyspace-events`, whose value is an unsigned. */
const char *notifications_parse(void *value, slice text);
void notifications_format(const void *value, buffer *text);

void notifications_publish(pubsub *pubsub, unsigned enabled, const record *notice);
