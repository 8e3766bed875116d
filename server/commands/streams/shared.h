/* What the families of stream commands share. As in call.h, a helper that returns false has replied with the error. */
#pragma once

#include "server/commands/data.h"
#include "server/commands/streams/entry_replies.h"
#include "server/dispatch/command_memory.h"
#include "server/store/streams/change_stream.h"

/* A stream, and one of its groups. Either may be NULL where that is allowed. */
typedef struct group_ref {
    key_ref key;
    stream *stream;
    consumer_group *group;
} group_ref;

/* Looks up both, which counts as a hit or a miss. It fails only if the key has another type. */
bool call_find_group(call *call, slice key, slice name, group_ref *found);

/* The same, but both must exist. `context` ends the error's text. */
bool call_need_group(call *call, slice key, slice name, const char *context, group_ref *found);

/* The same for a key that has been looked up, into `found->key`. */
bool call_has_group(call *call, slice name, const char *context, group_ref *found);

/* For XGROUP and XINFO, whose third and fourth words are the key and the group. */
void call_no_group_error(call *call);

/* Checks the name of a group or a consumer that may be created. */
bool call_name_fits(call *call, slice name);

/* Notes that the consumer has just tried to read or claim, and whether it got anything. Creates it if need be. */
consumer *call_see_consumer(call *call, group_ref *ref, slice name, bool is_active);

/* Pending entries are added even on a full node, since a queue could not be drained otherwise. This is the error once
 * the overdraft is spent. */
#define PENDING_OOM_ERROR "OOM the data is too far over 'maxmemory' for more pending entries. Acknowledge some first"

/* What deleting an entry does about the groups: nothing; it ends its being pending in them; or the entry stays unless
 * all have read and acknowledged it. */
typedef enum reference_rule { NO_RULE, KEEP_REFERENCES, DELETE_REFERENCES, ONLY_ACKNOWLEDGED } reference_rule;

/* NO_RULE if the word names none. */
reference_rule reference_rule_named(slice word);

/* Does what the rule demands before an entry is deleted, and returns whether it may be. */
bool release_entry(key_ref *key, stream_id id, reference_rule rule);
