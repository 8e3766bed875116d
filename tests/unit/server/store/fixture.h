/* A store with all that it takes from a node. */
#pragma once

#include "server/store/change.h"
#include "tests/unit/runner.h"

enum { FIXTURE_DATABASES = 3 };

typedef struct fixture {
    store_options options;
    moment now;
    hash_secret secret;
    memory_account account;
    store *store;
    role role;
    hash_secret data_secret;
} fixture;

/* Fills in the options that are left at 0 and may not be. */
fixture *fixture_create(generator *random, store_options options);

/* Fails unless every meter is back at zero. */
void fixture_destroy(fixture *fixture);

/* Valid for ever. Every seventh is long. */
enum { NUMBERED_KEYS = 4096 };
slice numbered_key(size_t number);

hash_secret random_secret(generator *random);

/* For a host's `offload`. */
void run_at_once(void *context, void (*work)(void *argument), void *argument);

/* Makes one change of any kind to the key's stream, which it creates if need be. Most make the stream larger. */
void change_stream_at_random(key_ref *ref, generator *random);

/* Of every library, and every key, dead or alive, with its database, value and deadline. It does not depend on the
 * tables' layout, or on what is compressed. It fails if a database's totals of compressed values are wrong. */
uint64_t store_digest(const store *store);
