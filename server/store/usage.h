/* What an entry remembers of being used: when, and under an LFU policy roughly how often. */
#pragma once

#include "server/store/store.h"

/* For an entry that has just been inserted. */
void usage_begin(store *store, keyspace *keyspace, entry *entry);

void usage_note(store *store, keyspace *keyspace, entry *entry);

int64_t usage_idle_ms(const store *store, const entry *entry);

/* A logarithmic count of uses, from 0 to 255, which falls by one for each `lfu-decay-time` of idleness. */
unsigned usage_frequency(const store *store, const entry *entry);
