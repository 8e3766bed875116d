/* Denied commands and failed logins: the entries of ACL LOG, and the counts in INFO. */
#pragma once

#include "server/acl/selector.h"

struct clients;

typedef struct denial_log {
    meter meter;       /* counts towards the clients' memory */
    list_node entries; /* oldest first */
    size_t count;
    int64_t next_id;
    uint64_t totals[DENIED_AUTH + 1]; /* by reason */
} denial_log;

void denial_log_init(denial_log *log, meter *meter);

/* Drops all but the newest `count` entries. */
void denial_log_trim(denial_log *log, size_t count);

/* `object` is the denied command, database, key or channel. A repeat of a recent entry only raises that entry's count.
 */
void denial_log_add(struct clients *clients, const call *call, denial_reason reason, slice object, slice user_name);

/* ACL LOG. */
void acl_log_command(call *call);
