/* Which databases are in use, and when each may have a dead key. With it, an empty database costs no time in a turn.
 *
 * Both answers err to the safe side: a database stays listed after it has been emptied, and its bound stays low after
 * its keys have gone, until background work visits it. */
#pragma once

#include "server/store/deadlines.h"

typedef struct occupancy {
    int database_count, count;
    int *databases;      /* the first `count` include all that have keys, in no order */
    bool *is_listed;     /* by database */
    deadlines deadlines; /* indexed by database, not by bucket */
} occupancy;

occupancy occupancy_make(int database_count);
void occupancy_free(occupancy *occupancy);

/* Lists the database, unless it is listed. */
void occupancy_add(occupancy *occupancy, int database);

/* Unlists the database at this index. The last of `databases` moves into the gap. */
void occupancy_remove_at(occupancy *occupancy, int index);
