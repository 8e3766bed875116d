/* A record is one change to the data. It holds a result and never a command, so applying it consults no clock and
 * draws no random number. A key begins only with a Put, a Create, a Rename or a Copy, and ends only with a Delete, a
 * Rename or a Flush.
 */
#pragma once

#include "common/containers/slice.h"
#include "proto/event.h"
#include "proto/value_types.h"

/* The largest key, value or argument. */
#define STRING_LIMIT_BYTES (512 * MIB)

/* The latest deadline that a hash's field can have, in the year 10889. */
#define FIELD_DEADLINE_LIMIT_MS ((INT64_C(1) << 48) - 1)

/* A script is named by its SHA-1, in hex. */
enum { SHA_TEXT_BYTES = 40 };

/* The numbers are on the wire: add at the end, with a row in `shapes` in batch.c. Each kind takes its strings, then its
 * numbers, in the order given. Those that change a part of a value are applied by the key's type. */
typedef enum record_kind {
    RECORD_SELECT,        /* number: the database of the records that follow. It never leaves the batch's reader. */
    RECORD_PUT,           /* key, value; number: the deadline */
    RECORD_DELETE,        /* key; the event is the reason: EVENT_DEL, EVENT_EXPIRED or EVENT_EVICTED */
    RECORD_DEADLINE,      /* key; number: the deadline. It has no event if a rule for TTLs gave it. */
    RECORD_SPLICE,        /* key, value; number: where the value is written; count: the string's length before */
    RECORD_RENAME,        /* key, value: the new key; number: its database */
    RECORD_FLUSH,         /* nothing */
    RECORD_SWAP,          /* number: the other database */
    RECORD_PUBLISH,       /* key: the channel, value: the message */
    RECORD_SHARD_PUBLISH, /* the same, on a shard channel */
    RECORD_SCRIPT_PUT,    /* key: its SHA-1 in hex, value: its source; number: 1 if SCRIPT LOAD asked to keep it */
    RECORD_SCRIPT_DROP,   /* key */
    RECORD_SCRIPT_FLUSH,  /* nothing */
    RECORD_NOTICE,        /* key; nothing changed, but there is an event to announce */
    RECORD_CREATE,        /* key; number: the deadline; count: the type. It is a Put of an empty value. */
    RECORD_PUT_FIELD,     /* key, member, value */
    RECORD_PUT_MEMBER,    /* key, member */
    RECORD_PUT_SCORE,     /* key, member; number: the bits of the score */
    RECORD_REMOVE_MEMBER, /* key, member */
    RECORD_INSERT,        /* key, member; number: its position in the list */
    RECORD_REMOVE_RANGE,  /* key; number: the first position; count */
    RECORD_PUT_EXPIRING_FIELD, /* key, member, value; number: the field's deadline */
    RECORD_FIELD_DEADLINE,     /* key, member; number: the field's deadline */

    /* In a stream's records, `id` is the number and the count: an ID's two halves. A word is eight bytes, the lowest
     * first. server/store/streams/ has the packed forms, in fields.h and stream_node.h. */
    RECORD_STREAM_ADD,      /* key, member: the packed names, value: the packed values; id */
    RECORD_STREAM_NODE,     /* key, member: a node's names, value: its entries; id: its base. It goes in front. */
    RECORD_STREAM_DELETE,   /* key; id */
    RECORD_STREAM_REMOVE,   /* the same, but it leaves the greatest deleted ID as it is */
    RECORD_STREAM_TRIM,     /* key; id: the entries up to this one are removed */
    RECORD_STREAM_COUNTERS, /* key, value: words of the greatest deleted ID and the entries added; id: the last */
    RECORD_GROUP_PUT,       /* key, member: the group, value: a word of its entries read; id: the last delivered */
    RECORD_GROUP_REMOVE,    /* key, member: the group */
    RECORD_CONSUMER_PUT,    /* key, member: the group, value: the consumer; number: when seen; count: when active */
    RECORD_CONSUMER_REMOVE, /* key, member: the group, value: the consumer */
    RECORD_PENDING_PUT,     /* key, member: the group, value: words of the time and count, then the consumer; id */
    RECORD_PENDING_REMOVE,  /* key, member: the group; id */

    /* A library is replaced whole: it has no functions until their records follow its own. */
    RECORD_LIBRARY_PUT,      /* key: its name, value: its code */
    RECORD_LIBRARY_FUNCTION, /* key, member: its name, value: a description, if count is 1; number: its flags */
    RECORD_LIBRARY_DROP,     /* key */

    /* Like the kinds without SHORT, but with the short names of server/store/streams/groups.h: for the group, and for
     * a pending entry's consumer. */
    RECORD_SHORT_CONSUMER_PUT,
    RECORD_SHORT_PENDING_PUT,
    RECORD_SHORT_PENDING_REMOVE,

    RECORD_COPY, /* key, value: the copy's key; number: its database; count: about what it would take as records */

    /* server/store/compression/ has the compressed form. */
    RECORD_DICTIONARY_PUT,  /* value; number: when it was made; count: its id */
    RECORD_DICTIONARY_DROP, /* number: its id */
    RECORD_PUT_COMPRESSED,  /* like a Put */
    RECORD_RECODE, /* key, value: the same string in another form; number: the deadline; count: 1 if it is compressed */
    RECORD_PUT_COMPRESSED_FIELD, /* key, member, value; number: the field's deadline */
    RECORD_RECODE_FIELD,         /* the same for a value in another form; count: 1 if it is compressed */
    RECORD_KIND_COUNT,
} record_kind;

/* Whether a chunk says how the key of such a record was used: these are the kinds with which a value begins. */
static inline bool record_has_usage(unsigned kind) {
    return kind == RECORD_PUT || kind == RECORD_CREATE || kind == RECORD_PUT_COMPRESSED;
}

/* Whether such a record changes only how a value is held, which is neither a write nor a use. */
static inline bool record_is_recode(unsigned kind) { return kind == RECORD_RECODE || kind == RECORD_RECODE_FIELD; }

/* Deadlines are milliseconds on the cluster clock, or NEVER, which travels as 0. */
typedef struct record {
    record_kind kind;
    event event;
    int database;
    slice key, member, value;
    int64_t number, count;
    struct blob *blob; /* the blob that holds `value`, or NULL */
} record;

static inline int64_t number_of_score(double score) {
    int64_t number;
    memcpy(&number, &score, sizeof number);
    return number;
}

static inline double score_of_number(int64_t number) {
    double score;
    memcpy(&score, &number, sizeof score);
    return score;
}
