#include "replication/roll.h"

#include <stdlib.h>

#include "replication/sender.h"

/* Heartbeats keep a replica fresher than this, unless something is wrong above it. */
enum { OVERDUE_US = 250 * 1000 };

#define LAG_LIMIT_US (INT64_C(1) << 58)

/* Acknowledgements are spaced out, which is no lag: until the next is due, the last one's delay stands. And a node that
 * is overdue itself has not seen the latest writes, so those below it are as far behind as it is stale. */
static int64_t lag_of(const feed *feed, progress progress) {
    int64_t since_us = MIN(progress.unsynced_since_us, feed_written_us(feed, progress.offset));
    int64_t lag_us = since_us == NEVER ? 0 : MAX(0, feed_now_us(feed) - since_us);
    if (feed->host.clock->local_ms <= progress.due_ms) lag_us = MIN(lag_us, progress.delay_us);
    return feed_staleness_us(feed) > OVERDUE_US ? MAX(lag_us, feed_staleness_us(feed)) : lag_us;
}

int64_t roll_lag_us(const sender *sender) { return lag_of(sender->feed, sender->progress); }

static void remove_follower(feed *feed, follower *follower) {
    list_remove(&follower->node);
    buffer_free(&follower->below);
    memory_free(feed->host.meter, follower, sizeof *follower);
}

static follower *enrol(feed *feed, const char name[static REPLICA_NAME_BYTES]) {
    size_t count = 0;
    follower *first_to_leave = NULL;
    list_each (each, &feed->roll, follower, node) {
        if (strcmp(each->name, name) == 0) return each;
        if (!each->links && (!first_to_leave || each->left_ms < first_to_leave->left_ms)) first_to_leave = each;
        count++;
    }
    if (count >= ROLL_LIMIT && first_to_leave) remove_follower(feed, first_to_leave);

    follower *added = memory_allocate(feed->host.meter, sizeof *added);
    *added = (follower){.below.meter = feed->host.meter, .progress = {feed_offset(feed), NEVER}};
    memcpy(added->name, name, sizeof added->name);
    list_append(&feed->roll, &added->node);
    return added;
}

/* How far the replica was before this link. Its last one may have broken without this end hearing of it. */
static progress earlier_progress(const sender *newest) {
    const follower *follower = newest->follower;
    progress found = follower->links ? (progress){feed_offset(newest->feed), NEVER} : follower->progress;
    list_each (each, &newest->feed->senders, sender, node)
        if (sender_supersedes(newest, each)) found = each->progress;
    return found;
}

/* A replica that needs a full sync has been behind since it first lacked a write, however often it starts over. */
void roll_join(sender *sender) {
    feed *feed = sender->feed;
    follower *follower = sender->follower = enrol(feed, endpoint_named(&sender->replica).text);
    sender->progress = (progress){sender->acknowledged_offset, NEVER};
    if (!sender->is_synced)
        sender->progress.unsynced_since_us = feed_now_us(feed) - lag_of(feed, earlier_progress(sender));
    follower->below.length = 0;
    follower->links++;
    follower->resumes += sender->is_synced;
    follower->full_syncs += !sender->is_synced;
}

void roll_leave(sender *sender) {
    follower *follower = sender->follower;
    follower->links--;
    follower->left_ms = sender->feed->host.clock->local_ms;
    follower->progress = sender->progress;
}

void roll_forget(feed *feed, int64_t before_ms) {
    list_each (each, &feed->roll, follower, node)
        if (!each->links && each->left_ms < before_ms) remove_follower(feed, each);
}

static bool copy_name(char name[static REPLICA_NAME_BYTES], const char *text) {
    size_t length = 0;
    while (length < REPLICA_NAME_BYTES && text[length] >= ' ' && text[length] <= '~') length++;
    if (!length || length == REPLICA_NAME_BYTES || text[length]) return false;
    memcpy(name, text, length + 1);
    return true;
}

/* What cannot be shown is left out: a link must not break over it. */
static void take_roll(follower *follower, const Wire__Roll *report) {
    follower->below.length = 0;
    for (size_t i = 0; i < MIN(report->n_replicas, ROLL_LIMIT); i++) {
        const Wire__ReplicaStatus *message = report->replicas[i];
        replica_status status = {
            .state = MIN(message->state, REPLICA_HAS_LEFT),
            .lag_us = (int64_t)MIN(message->lag_us, (uint64_t)LAG_LIMIT_US),
            .behind_bytes = message->behind_bytes,
            .sync_percent = MIN(message->sync_percent, 100),
            .resumes = message->resumes,
            .full_syncs = message->full_syncs,
        };
        if (copy_name(status.name, message->name) &&
            copy_name(status.via, *message->via ? message->via : follower->name))
            *BUFFER_PUSH(&follower->below, replica_status) = status;
    }
}

void roll_note_acknowledgement(sender *sender, const Wire__Acknowledgement *acknowledgement) {
    const feed *feed = sender->feed;
    progress *progress = &sender->progress;
    if (progress->unsynced_since_us == NEVER && acknowledgement->offset > progress->offset) {
        int64_t age_us = feed_now_us(feed) - feed_written_us(feed, progress->offset);
        progress->delay_us = MAX(0, age_us - (int64_t)acknowledgement->held_us);
        progress->due_ms = feed->host.clock->local_ms + ACKNOWLEDGE_EVERY_MS + 1;
        histogram_add(&sender->follower->delays_us, (uint64_t)progress->delay_us, 1);
    }
    progress->offset = acknowledgement->offset;
    if (acknowledgement->synced) progress->unsynced_since_us = NEVER;
    if (acknowledgement->roll) take_roll(sender->follower, acknowledgement->roll);
}

/* Those below a replica are at least as far behind as it is. */
static void add_statuses(const feed *feed, const follower *follower, const sender *link, buffer *statuses) {
    progress progress = link ? link->progress : follower->progress;
    replica_status own = {
        .state = !link             ? REPLICA_HAS_LEFT
                 : link->is_synced ? REPLICA_STREAMS
                                   : REPLICA_SYNCS,
        .lag_us = lag_of(feed, progress),
        .behind_bytes = feed_offset(feed) - MIN(progress.offset, feed_offset(feed)),
        .sync_percent = link ? sender_sync_percent(link) : 0,
        .resumes = follower->resumes,
        .full_syncs = follower->full_syncs,
        .delays_us = &follower->delays_us,
    };
    memcpy(own.name, follower->name, sizeof own.name);
    *BUFFER_PUSH(statuses, replica_status) = own;
    for (size_t i = 0; i < BUFFER_COUNT(&follower->below, replica_status); i++) {
        replica_status below = BUFFER_ITEMS(&follower->below, replica_status)[i];
        if (!link) below.state = REPLICA_HAS_LEFT;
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
 * one with the most lag is listed. */
void roll_call(const feed *feed, buffer *statuses) {
    list_each (each, &feed->senders, sender, node)
        if (each->follower) add_statuses(feed, each->follower, each, statuses);
    list_each (each, &feed->roll, follower, node)
        if (!each->links) add_statuses(feed, each, NULL, statuses);
    size_t count = BUFFER_COUNT(statuses, replica_status);
    if (!count) return;

    replica_status *all = BUFFER_ITEMS(statuses, replica_status), *kept = all;
    qsort(all, count, sizeof *all, compare_statuses);
    for (const replica_status *each = all + 1; each < all + count; each++)
        if (strcmp(each->name, kept->name) != 0 || (!has_left(each) && strcmp(each->via, kept->via) != 0))
            *++kept = *each;
    statuses->length = (size_t)(kept + 1 - all) * sizeof *all;
}

Wire__Roll *roll_describe(const feed *feed, roll_message *room) {
    roll_call(feed, &room->statuses);
    wire__roll__init(&room->roll);
    room->roll.n_replicas = MIN(BUFFER_COUNT(&room->statuses, replica_status), ROLL_LIMIT);
    buffer_reserve(&room->replicas, room->roll.n_replicas * sizeof(Wire__ReplicaStatus));
    for (size_t i = 0; i < room->roll.n_replicas; i++) {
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
        *BUFFER_PUSH(&room->pointers, Wire__ReplicaStatus *) = message;
    }
    room->roll.replicas = BUFFER_ITEMS(&room->pointers, Wire__ReplicaStatus *);
    return &room->roll;
}

void roll_message_free(roll_message *room) {
    buffer_free(&room->statuses);
    buffer_free(&room->replicas);
    buffer_free(&room->pointers);
}
