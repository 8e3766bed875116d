#include "server/dispatch/key_use.h"

#include "common/number.h"
#include "server/dispatch/traits.h"

const char *const key_flag_names[] = {"RO", "RW", "OW", "RM", "access", "update", "insert", "delete", "variable_flags"};

enum {
    READ = KEY_RO | KEY_ACCESS,
    READ_AND_UPDATED = KEY_RW | KEY_ACCESS | KEY_UPDATE,
    TAKEN_FROM = KEY_RW | KEY_ACCESS | KEY_DELETE,
    ADDED_TO = KEY_RW | KEY_INSERT,
    REPLACED = KEY_OW | KEY_UPDATE,
};

static unsigned narrow_set(const slice *args, size_t count) {
    for (size_t at = 3; at < count; at++)
        if (slice_is(args[at], "get")) return READ_AND_UPDATED;
    return REPLACED;
}

static unsigned narrow_bitfield(const slice *args, size_t count) {
    for (size_t at = 2; at < count;) {
        size_t length = slice_is(args[at], "get") ? 3 : slice_is(args[at], "overflow") ? 2 : 0;
        if (!length || at + length > count) return READ_AND_UPDATED;
        at += length;
    }
    return READ;
}

/* The commands that do less with a key than their rows allow for. */
static const struct {
    key_use use;
    const char *names;
} uses[] = {
    {{KEY_RO},
     "exists hexists hlen hstrlen llen memory|usage object|encoding object|freq object|idletime object|refcount scard "
     "sismember strlen touch type watch zcard"},
    {{KEY_RW | KEY_ACCESS}, "pfcount"},
    {{KEY_RW | KEY_UPDATE}, "expire expireat hmset hset lset persist pexpire pexpireat setrange zadd"},
    {{KEY_RW | KEY_DELETE}, "hdel lrem ltrim srem zrem zremrangebylex zremrangebyrank zremrangebyscore"},
    {{KEY_RM | KEY_DELETE}, "del unlink"},
    {{KEY_OW | KEY_INSERT}, "msetnx setnx"},
    {{ADDED_TO}, "append hsetnx linsert lpush lpushx pfadd rpush rpushx sadd"},
    {{REPLACED}, "mset psetex restore setex"},
    {{TAKEN_FROM}, "blmpop blpop brpop bzmpop bzpopmax bzpopmin getdel lmpop lpop rpop spop zmpop zpopmax zpopmin"},
    {{TAKEN_FROM, ADDED_TO}, "blmove brpoplpush lmove rpoplpush smove"},
    {{TAKEN_FROM, REPLACED}, "rename"},
    {{TAKEN_FROM, KEY_OW | KEY_INSERT}, "renamenx"},
    {{REPLACED, READ}, "bitop sdiffstore sunionstore zdiffstore zinterstore zrangestore zunionstore"},
    {{KEY_RW | KEY_UPDATE, READ}, "sinterstore"},
    {{ADDED_TO | KEY_ACCESS, READ}, "pfmerge"},
    {{READ, REPLACED}, "copy"},
    {{READ, REPLACED, .is_sort = true}, "sort"},
    {{READ, .is_sort = true}, "sort_ro"},
    {{READ_AND_UPDATED | KEY_VARIES, .narrow = narrow_set}, "set"},
    {{READ_AND_UPDATED | KEY_VARIES, .narrow = narrow_bitfield}, "bitfield"},
};

key_use command_key_use(const known_command *known) {
    for (size_t i = 0; i < COUNT_OF(uses); i++)
        if (name_is_among(slice_of(known->name), uses[i].names)) return uses[i].use;
    return (key_use){known->row->flags & READS ? READ : READ_AND_UPDATED};
}

/* The position of the key behind SORT's last STORE, or 0. */
static size_t find_sort_target(const slice *args, size_t count) {
    size_t target = 0;
    for (size_t at = 2; at + 1 < count; at++) {
        if (slice_is(args[at], "store"))
            target = ++at;
        else if (slice_is(args[at], "limit"))
            at += 2;
        else if (slice_is(args[at], "by") || slice_is(args[at], "get"))
            at++;
    }
    return target;
}

static void add_run(request_keys *keys, key_run run) {
    if (run.first && run.first < run.end) keys->runs[keys->run_count++] = run;
}

request_keys request_find_keys(const known_command *known, const slice *args, size_t count) {
    key_positions positions = known->row->keys;
    key_use use = known->key_use;
    size_t first = (uint8_t)positions.first, step = (uint8_t)positions.step, counted_at = (uint8_t)positions.counted_at;
    size_t end = MIN(count, (size_t)((positions.last < 0 ? (int64_t)count : 0) + positions.last + 1));
    request_keys keys = {0};
    add_run(&keys,
            (key_run){first, use.others ? first + 1 : end, step, use.narrow ? use.narrow(args, count) : use.first});

    int64_t counted;
    if (counted_at) {
        if (parse_integer(args[counted_at], &counted) && counted > 0 && (size_t)counted < count - counted_at)
            add_run(&keys, (key_run){counted_at + 1, counted_at + 1 + (size_t)counted, 1,
                                     use.others ? use.others : use.first});
    } else if (use.others) {
        size_t second = use.is_sort ? find_sort_target(args, count) : first + 1;
        add_run(&keys, (key_run){second, use.is_sort ? second + 1 : end, 1, use.others});
    }
    return keys;
}
