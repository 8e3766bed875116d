/* The arguments of GEOSEARCH, GEORADIUS and their kin. */
#pragma once

#include "server/commands/geo/search.h"
#include "server/dispatch/dispatcher.h"

/* Where a command takes its center and shape: GEORADIUS and GEORADIUSBYMEMBER in front, and GEOSEARCH as options. */
typedef enum query_form { AROUND_POINT, AROUND_MEMBER, IN_OPTIONS } query_form;

/* Where the options begin in the first two forms. */
enum { OPTIONS_AFTER_POINT = 6, OPTIONS_AFTER_MEMBER = 5 };

typedef struct geo_query {
    geo_search search;
    bool with_distance, with_hash, with_point;
    const slice *target; /* the key to store the result in, or NULL */
    bool stores_distance;
    buffer vertices; /* geo_point */
    buffer problem;  /* for geo_reply_problem */
} geo_query;

/* The key to search. A command may store its result if its row has WRITES. */
static inline slice geo_query_source(const call *call, query_form form) {
    return call->args[form == IN_OPTIONS && call->known->row->flags & WRITES ? 2 : 1];
}

/* `set` is what that key holds, or NULL. It never replies, because `growth_bytes` calls it too. Whatever it returns,
 * the query must be freed. */
bool geo_query_read(geo_query *query, const call *call, query_form form, const entry *set);
void geo_query_free(geo_query *query);
