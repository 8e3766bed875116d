#include "replication/feature_level.h"

#include "replication/sender.h"

/* A replica that is refused comes back ten times a second. */
enum { WARN_EVERY_MS = 10 * 1000 };

bool feature_level_find_older(const repl_stream *stream, unsigned level, char name[static REPLICA_NAME_BYTES]) {
    const voter_set *voters = &stream->vote_state.voter_set;
    name[0] = '\0';
    for (const voter *each = voters->voters; each < voters->voters + voters->count; each++)
        if (each->feature_level < level && each->id != stream->vote_state.id)
            snprintf(name, REPLICA_NAME_BYTES, "%s", endpoint_named(&each->address).text);

    buffer statuses = {0};
    replica_registry_list(stream, &statuses);
    for (size_t i = 0; i < BUFFER_COUNT(&statuses, replica_status); i++) {
        const replica_status *each = BUFFER_ITEMS(&statuses, replica_status) + i;
        if (each->feature_level < level && !each->is_long_gone) memcpy(name, each->name, REPLICA_NAME_BYTES);
    }
    buffer_free(&statuses);
    return name[0];
}

bool feature_level_refuse_old(sender *sender) {
    repl_stream *stream = sender->stream;
    if (sender->feature_level >= stream->data_level) return false;
    bool warns = stream->host.clock->local_ms >= stream->old_replica_warning_due_ms;
    if (warns) stream->old_replica_warning_due_ms = stream->host.clock->local_ms + WARN_EVERY_MS;
    char reason[128];
    snprintf(reason, sizeof reason,
             "the replica has feature level %u, and the data needs level %u. Upgrade the replica",
             sender->feature_level, stream->data_level);
    sender_refuse(sender, warns ? LOG_WARNING : LOG_DEBUG, reason);
    return true;
}

void feature_level_raise_data(repl_stream *stream, unsigned level) {
    if (level <= stream->data_level) return;
    stream->data_level = level;
    list_each (each, &stream->senders, sender, node)
        if (sender_is_replicating(each)) feature_level_refuse_old(each);
}
