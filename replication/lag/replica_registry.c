#include "replication/lag/replica_registry.h"

#include <stdlib.h>

#include "replication/full_sync.h"
#include "replication/sender.h"

/* Heartbeats keep a replica fresher than this, unless something is wrong above it. */
enum { OVERDUE_US = 250 * 1000 };

#define LAG_LIMIT_US (INT64_C(1) << 58)

/* Acknowledgements are spaced out, which is no lag: until the next is due, the last one's delay stands. And a node that
 * is overdue itself has not seen the latest writes, so those below it are as far behind as it is stale. */
static int64_t lag_of(const repl_stream *stream, progress progress) {
    int64_t since_us = MIN(progress.unsynced_since_us, repl_stream_written_us(stream, progress.offset));
    int64_t lag_us = since_us == NEVER ? 0 : MAX(0, repl_stream_now_us(stream) - since_us);
    if (stream->host.clock->local_ms <= progress.due_ms) lag_us = MIN(lag_us, progress.delay_us);
    return repl_stream_staleness_us(stream) > OVERDUE_US ? MAX(lag_us, repl_stream_staleness_us(stream)) : lag_us;
}

int64_t replica_lag_us(const sender *sender) { return lag_of(sender->stream, sender->progress); }

static void remove_record(repl_stream *stream, replica_record *registered) {
    list_remove(&registered->node);
    buffer_free(&registered->below);
    memory_free(stream->host.meter, registered, sizeof *registered);
}

static replica_record *find_or_add(repl_stream *stream, const char name[static REPLICA_NAME_BYTES]) {
    size_t count = 0;
    replica_record *first_to_leave = NULL;
    list_each (each, &stream->registry, replica_record, node) {
        if (strcmp(each->name, name) == 0) return each;
        if (!each->links && (!first_to_leave || each->left_ms < first_to_leave->left_ms)) first_to_leave = each;
        count++;
    }
    if (count >= REPLICA_REGISTRY_LIMIT && first_to_leave) remove_record(stream, first_to_leave);

    replica_record *added = memory_allocate(stream->host.meter, sizeof *added);
    *added = (replica_record){.below.meter = stream->host.meter, .progress = {repl_stream_offset(stream), NEVER}};
    memcpy(added->name, name, sizeof added->name);
    list_append(&stream->registry, &added->node);
    return added;
}

/* How far the replica was before this link. Its last one may have broken without this end hearing of it. */
static progress earlier_progress(const sender *newest) {
    const replica_record *registered = newest->registered;
    progress found = registered->links ? (progress){repl_stream_offset(newest->stream), NEVER} : registered->progress;
    list_each (each, &newest->stream->senders, sender, node)
        if (sender_supersedes(newest, each)) found = each->progress;
    return found;
}

/* A replica that needs a full sync has been behind since it first lacked a write, however often it starts over. */
void replica_registry_join(sender *sender) {
    repl_stream *stream = sender->stream;
    replica_record *registered = sender->registered = find_or_add(stream, endpoint_named(&sender->replica).text);
    sender->progress = (progress){sender->acknowledged_offset, NEVER};
    if (!sender->is_synced)
        sender->progress.unsynced_since_us = repl_stream_now_us(stream) - lag_of(stream, earlier_progress(sender));
    registered->below.length = 0;
    registered->links++;
    registered->feature_level = sender->feature_level;
    registered->resumes += sender->is_synced;
    registered->full_syncs += !sender->is_synced;
}

void replica_registry_leave(sender *sender) {
    replica_record *registered = sender->registered;
    registered->links--;
    registered->left_ms = sender->stream->host.clock->local_ms;
    registered->progress = sender->progress;
}

void replica_registry_forget(repl_stream *stream, int64_t before_ms) {
    list_each (each, &stream->registry, replica_record, node)
        if (!each->links && each->left_ms < before_ms) remove_record(stream, each);
}

static bool copy_name(char name[static REPLICA_NAME_BYTES], const char *text) {
    size_t length = 0;
    while (length < REPLICA_NAME_BYTES && text[length] >= ' ' && text[length] <= '~') length++;
    if (!length || length == REPLICA_NAME_BYTES || text[length]) return false;
    memcpy(name, text, length + 1);
    return true;
}

/* What cannot be shown is left out: a link must not break over it. */
static void take_replica_list(replica_record *registered, const Wire__ReplicaList *report) {
    registered->below.length = 0;
    for (size_t i = 0; i < MIN(report->n_replicas, REPLICA_REGISTRY_LIMIT); i++) {
        const Wire__ReplicaStatus *message = report->replicas[i];
        replica_status status = {
            .state = MIN(message->state, REPLICA_HAS_LEFT),
            .lag_us = (int64_t)MIN(message->lag_us, (uint64_t)LAG_LIMIT_US),
            .behind_bytes = message->behind_bytes,
            .sync_percent = MIN(message->sync_percent, 100),
            .resumes = message->resumes,
            .full_syncs = message->full_syncs,
            .feature_level = message->feature_level,
            .is_long_gone = message->is_long_gone,
        };
        if (copy_name(status.name, message->name) &&
            copy_name(status.via, *message->via ? message->via : registered->name))
            *BUFFER_PUSH(&registered->below, replica_status) = status;
    }
}

void replica_registry_note_acknowledgement(sender *sender, const Wire__Acknowledgement *acknowledgement) {
    const repl_stream *stream = sender->stream;
    progress *progress = &sender->progress;
    if (progress->unsynced_since_us == NEVER && acknowledgement->offset > progress->offset) {
        int64_t age_us = repl_stream_now_us(stream) - repl_stream_written_us(stream, progress->offset);
        progress->delay_us = MAX(0, age_us - (int64_t)acknowledgement->held_us);
        progress->due_ms = stream->host.clock->local_ms + acknowledge_every_ms(sender->is_one_of_many) + 1;
        histogram_add(&sender->registered->delays_us, (uint64_t)progress->delay_us, 1);
    }
    progress->offset = acknowledgement->offset;
    if (acknowledgement->synced) progress->unsynced_since_us = NEVER;
    if (acknowledgement->replicas) take_replica_list(sender->registered, acknowledgement->replicas);
}

/* Those below a replica are at least as far behind as it is. */
static void add_statuses(const repl_stream *stream, const replica_record *registered, const sender *link,
                         buffer *statuses) {
    progress progress = link ? link->progress : registered->progress;
    replica_status own = {
        .state = !link             ? REPLICA_HAS_LEFT
                 : link->is_synced ? REPLICA_STREAMS
                                   : REPLICA_SYNCS,
        .lag_us = lag_of(stream, progress),
        .behind_bytes = repl_stream_offset(stream) - MIN(progress.offset, repl_stream_offset(stream)),
        .sync_percent = link ? full_sync_percent(link) : 0,
        .resumes = registered->resumes,
        .full_syncs = registered->full_syncs,
        .feature_level = link ? link->feature_level : registered->feature_level,
        .is_long_gone =
            !link && stream->host.clock->local_ms - registered->left_ms > 1000 * stream->host.options->timeout_seconds,
        .delays_us = &registered->delays_us,
    };
    memcpy(own.name, registered->name, sizeof own.name);
    *BUFFER_PUSH(statuses, replica_status) = own;
    for (size_t i = 0; i < BUFFER_COUNT(&registered->below, replica_status); i++) {
        replica_status below = BUFFER_ITEMS(&registered->below, replica_status)[i];
        if (!link) below.state = REPLICA_HAS_LEFT;
        below.is_long_gone |= own.is_long_gone;
        below.lag_us = MAX(below.lag_us, own.lag_us);
        below.behind_bytes = MAX(below.behind_bytes, own.behind_bytes);
        *BUFFER_PUSH(statuses, replica_status) = below;
    }
}

static bool has_left(const replica_status *status) { return status->state == REPLICA_HAS_LEFT; }

static int compare_statuses(const void *one_status, const void *other_status) {
    const replica_status *one = one_status, *other = other_status;
    int order = strcmp(one->name, other->name);
    if (!order) order = has_left(one) - has_left(other);
    if (!order) order = strcmp(one->via, other->via);
    return order ? order : (one->lag_us < other->lag_us) - (one->lag_us > other->lag_us);
}

/* A replica that has moved is listed only where it is now. Of several that share an address and a primary, only the
 * one with the most lag is listed, with the lowest feature level. */
void replica_registry_list(const repl_stream *stream, buffer *statuses) {
    list_each (each, &stream->senders, sender, node)
        if (each->registered) add_statuses(stream, each->registered, each, statuses);
    list_each (each, &stream->registry, replica_record, node)
        if (!each->links) add_statuses(stream, each, NULL, statuses);
    size_t count = BUFFER_COUNT(statuses, replica_status);
    if (!count) return;

    replica_status *all = BUFFER_ITEMS(statuses, replica_status), *kept = all;
    qsort(all, count, sizeof *all, compare_statuses);
    for (const replica_status *each = all + 1; each < all + count; each++) {
        if (strcmp(each->name, kept->name) != 0 || (!has_left(each) && strcmp(each->via, kept->via) != 0)) {
            *++kept = *each;
        } else if (has_left(each) == has_left(kept) && !each->is_long_gone) {
            kept->feature_level =
                kept->is_long_gone ? each->feature_level : MIN(kept->feature_level, each->feature_level);
            kept->is_long_gone = false;
        }
    }
    statuses->length = (size_t)(kept + 1 - all) * sizeof *all;
}

Wire__ReplicaList *replica_registry_describe(const repl_stream *stream, replica_list_message *room) {
    replica_registry_list(stream, &room->statuses);
    wire__replica_list__init(&room->list);
    room->list.n_replicas = MIN(BUFFER_COUNT(&room->statuses, replica_status), REPLICA_REGISTRY_LIMIT);
    buffer_reserve(&room->replicas, room->list.n_replicas * sizeof(Wire__ReplicaStatus));
    for (size_t i = 0; i < room->list.n_replicas; i++) {
        replica_status *status = &BUFFER_ITEMS(&room->statuses, replica_status)[i];
        Wire__ReplicaStatus *message = BUFFER_PUSH(&room->replicas, Wire__ReplicaStatus);
        wire__replica_status__init(message);
        message->name = status->name;
        message->via = status->via;
        message->state = status->state;
        message->lag_us = (uint64_t)status->lag_us;
        message->behind_bytes = status->behind_bytes;
        message->sync_percent = status->sync_percent;
        message->resumes = status->resumes;
        message->full_syncs = status->full_syncs;
        message->feature_level = status->feature_level;
        message->is_long_gone = status->is_long_gone;
        *BUFFER_PUSH(&room->pointers, Wire__ReplicaStatus *) = message;
    }
    room->list.replicas = BUFFER_ITEMS(&room->pointers, Wire__ReplicaStatus *);
    return &room->list;
}

void replica_list_message_free(replica_list_message *room) {
    buffer_free(&room->statuses);
    buffer_free(&room->replicas);
    buffer_free(&room->pointers);
}
