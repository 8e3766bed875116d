/* Walks the keys of another server, to find those that Lapse cannot hold, and the memory that it needs for the rest.
 *
 * A sample would miss the one key of a module, or the one hash that is half of the data. So every key is asked for its
 * type and its size there, as `redis-cli --memkeys` does. Keys are grouped by type and by size, in powers of two. The
 * first few of each group are dumped and put into a real store, which gives the ratio for the group. */
#pragma once

#include "server/check/conversation.h"
#include "server/config/findings.h"
#include "server/store/store.h"

/* Set the first three fields, and zero the rest. */
typedef struct key_survey {
    conversation *server;
    store *store; /* empty, and left so */
    findings *findings;

    uint64_t keys, measured_keys;
    double lapse_bytes;
    double unmeasured_bytes; /* the part of that which is counted at the server's size, for want of a ratio */
    bool is_incomplete;      /* the findings say why */
} key_survey;

/* Adds a database. `stated_keys` is what INFO says of it. */
void key_survey_add(key_survey *survey, int64_t database, int64_t stated_keys);
