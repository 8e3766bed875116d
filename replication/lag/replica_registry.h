/* The replicas below a node, for those who watch it: the ones on its own links, the ones that those report below
 * themselves, and for five minutes the ones that have left. A replica is known by the address that it announces. */
#pragma once

#include "common/containers/buffer.h"
#include "common/containers/histogram.h"
#include "common/containers/list.h"
#include "common/net/endpoint.h"
#include "proto/replication.pb-c.h"

/* With so many on the replica registry, one that has left makes way for a new one. No more are reported upwards. */
enum { REPLICA_REGISTRY_LIMIT = 1024 };

enum { REPLICA_NAME_BYTES = sizeof(endpoint_name) };

struct repl_stream;
struct sender;

typedef enum replica_state { REPLICA_STREAMS, REPLICA_SYNCS, REPLICA_HAS_LEFT } replica_state;

typedef struct replica_status {
    char name[REPLICA_NAME_BYTES]; /* host:port */
    char via[REPLICA_NAME_BYTES];  /* the replica that it follows, or "" for this node */
    replica_state state;
    int64_t lag_us;
    uint64_t behind_bytes;
    uint32_t sync_percent; /* of the keys; 100 once it streams */
    uint64_t resumes, full_syncs;
    unsigned feature_level;
    bool is_long_gone; /* it left more than `repl-timeout` ago */
    /* A sample for each acknowledgement: how long the oldest write in it took to be applied there, with the way back.
     * NULL unless `via` is empty. */
    const histogram *delays_us;
} replica_status;

/* How far a replica is. */
typedef struct progress {
    uint64_t offset;
    int64_t unsynced_since_us; /* since when it has needed a full sync; NEVER if it holds that offset */
    int64_t delay_us, due_ms;  /* the latest sample, and when the next should come, on the local clock */
} progress;

/* A replica of this node's own. It outlasts its links. */
typedef struct replica_record {
    list_node node;
    char name[REPLICA_NAME_BYTES];
    size_t links; /* more than one if replicas share an address */
    uint64_t resumes, full_syncs;
    unsigned feature_level; /* of its latest link */
    histogram delays_us;
    buffer below; /* replica_status, as it last reported them */

    /* When its last link ended. */
    int64_t left_ms;
    progress progress;
} replica_record;

/* Fills an empty buffer with a replica_status for each replica, by name. They are good until the node's next turn. */
void replica_registry_list(const struct repl_stream *stream, buffer *statuses);

/* The age of the oldest write that the link's replica has not acknowledged. */
int64_t replica_lag_us(const struct sender *sender);

/* For the sender: a replica has been welcomed, has acknowledged, or is being dropped. */
void replica_registry_join(struct sender *sender);
void replica_registry_note_acknowledgement(struct sender *sender, const Wire__Acknowledgement *acknowledgement);
void replica_registry_leave(struct sender *sender);

/* Forgets those who left before this time on the local clock. */
void replica_registry_forget(struct repl_stream *stream, int64_t before_ms);

/* What a replica reports of those below it. The room starts zeroed, and the message points into it. */
typedef struct replica_list_message {
    Wire__ReplicaList list;
    buffer statuses, replicas, pointers;
} replica_list_message;

Wire__ReplicaList *replica_registry_describe(const struct repl_stream *stream, replica_list_message *room);
void replica_list_message_free(replica_list_message *room);
