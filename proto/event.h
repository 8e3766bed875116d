/* What happened to a key, by the name that keyspace notifications give it. Records carry the event, so a replica
 * announces what its primary did. The numbers are on the wire: add at the end. */
#pragma once

#include "common/basics.h"

typedef enum event {
    EVENT_NONE,
    EVENT_NEW,
    EVENT_KEYMISS,
    EVENT_DEL,
    EVENT_EXPIRED,
    EVENT_EVICTED,
    EVENT_EXPIRE,
    EVENT_PERSIST,
    EVENT_RENAME_FROM,
    EVENT_RENAME_TO,
    EVENT_MOVE_FROM,
    EVENT_MOVE_TO,
    EVENT_COPY_TO,
    EVENT_SET,
    EVENT_SET_EXPIRING, /* announced as `set`, then `expire` */
    EVENT_SETRANGE,
    EVENT_APPEND,
    EVENT_INCRBY,
    EVENT_INCRBYFLOAT,
    EVENT_SETBIT,
    EVENT_PFADD,
    EVENT_SORTSTORE,
    EVENT_LPUSH,
    EVENT_RPUSH,
    EVENT_LPOP,
    EVENT_RPOP,
    EVENT_LINSERT,
    EVENT_LSET,
    EVENT_LREM,
    EVENT_LTRIM,
    EVENT_HSET,
    EVENT_HDEL,
    EVENT_HINCRBY,
    EVENT_HINCRBYFLOAT,
    EVENT_SADD,
    EVENT_SREM,
    EVENT_SPOP,
    EVENT_SINTERSTORE,
    EVENT_SUNIONSTORE,
    EVENT_SDIFFSTORE,
    EVENT_ZADD,
    EVENT_ZINCR,
    EVENT_ZREM,
    EVENT_ZREMRANGEBYSCORE,
    EVENT_ZREMRANGEBYRANK,
    EVENT_ZREMRANGEBYLEX,
    EVENT_ZPOPMIN,
    EVENT_ZPOPMAX,
    EVENT_ZINTERSTORE,
    EVENT_ZUNIONSTORE,
    EVENT_ZDIFFSTORE,
    EVENT_ZRANGESTORE,
    EVENT_RESTORE,
    EVENT_HEXPIRE,
    EVENT_HEXPIRED,
    EVENT_HPERSIST,
    EVENT_GEORADIUSSTORE,
    EVENT_GEOSEARCHSTORE,
    EVENT_XADD,
    EVENT_XTRIM,
    EVENT_XDEL,
    EVENT_XSETID,
    EVENT_XGROUP_CREATE,
    EVENT_XGROUP_SETID,
    EVENT_XGROUP_DESTROY,
    EVENT_XGROUP_CREATECONSUMER,
    EVENT_XGROUP_DELCONSUMER,
    EVENT_COUNT,
} event;

typedef struct event_description {
    const char *name;
    char class;             /* its letter in `notify-keyspace-events` */
    bool is_only_announced; /* it fails no WATCH, and invalidates no tracked key */
} event_description;

extern const event_description event_descriptions[EVENT_COUNT];
