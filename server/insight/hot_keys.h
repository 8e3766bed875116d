/* LAPSE HOTKEYS: the keys with the most requests, and the most bytes, from the sample of requests.
 *
 * Each of the two rankings is a small set-associative table under the Space-Saving rule (Metwally and others, 2005): a
 * new key replaces the lowest of its set, and inherits its score, so any key that is often requested gets in and stays.
 * The figures that are shown leave that inheritance out. All of them decay exponentially. */
#pragma once

#include "server/insight/base.h"

enum { HOT_KEY_ROWS = 20 /* of each ranking */, HOT_KEY_LIMIT_BYTES = KIB };

typedef struct hot_keys {
    insight_host *host;
    struct hot_key *slots; /* NULL until the first request */
    meter memory;
    int64_t started_ms, decayed_ms; /* on the local clock */
} hot_keys;

void hot_keys_init(hot_keys *hot, insight_host *host);

/* Forgets all keys, and frees its memory. */
void hot_keys_reset(hot_keys *hot);

void hot_keys_note(hot_keys *hot, const key_event *request);

/* The key's recent requests, or 0 if it is not among the hot ones. */
double hot_keys_requests(hot_keys *hot, int database, slice key);

/* Replies with each key that leads either ranking and that the user may read, most requests first. */
void hot_keys_command(hot_keys *hot, call *call);
