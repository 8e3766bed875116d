#include "tests/sim/workload.h"

#include "tests/unit/runner.h"

/* The first few keys get a good share of the commands, and all of the large values. */
enum { HOT_KEYS = 6 };

/* In a pattern, these stand for something random:
 *
 *     $k a key     $v a value         $t milliseconds     $d a database       $o an offset in a large value
 *     $h a hot key $V a large value   $n a small number   $c another pattern, which is no transaction
 *     $m a member  $i a position       $x 0 or 1
 */
static const struct pattern {
    unsigned weight;
    const char *text;
} patterns[] = {
    {120, "SET $k $v"},
    {60, "SET $k $v PX $t"},
    {10, "SET $k $v KEEPTTL"},
    {10, "SET $k $v NX GET"},
    {20, "MSET $k $v $k $v $k $v"},
    {5, "MSETEX 2 $k $v $k $v PX $t"},
    {3, "MSETEX 2 $k $v $h $v XX KEEPTTL"},
    {4, "SET n$n $n IFEQ $n PX $t"},
    {4, "SET $k $v IFDNE 0123456789abcdef"},
    {3, "DELEX $k IFNE $n"},
    {3, "DELIFEQ n$n $n"},
    {8, "INCREX n$n BYINT $n UBOUND 100 SATURATE PX $t ENX"},
    {3, "INCREX $k BYFLOAT -0.$n PERSIST"},
    {12, "SET $h $V"},
    {3, "SET $h $V PX $t"},
    {40, "APPEND $k $v"},
    {20, "APPEND $h $v"},
    {20, "SETRANGE $k $n $v"},
    {30, "SETRANGE $h $o $v"},
    {2, "SETRANGE $h $o $V"},
    {10, "SETBIT $k $o 1"},
    {10, "BITFIELD $h INCRBY i13 $o $t SET u8 $o $n"},
    {3, "BITOP XOR $k $k $h"},
    {1, "BITOP ONE $k $k $k $h"},
    {1, "BITOP DIFF $k $h $k"},
    {15, "PFADD p$n $v $v $v"},
    {5, "PFCOUNT p$n"},
    {3, "PFMERGE p$n p$n p$n"},
    {1, "EVAL \"for i = 1, 100 * $n do redis.call('PFADD', KEYS[1], i) end\" 1 p$n"},
    {10, "INCRBY n$n $n"},
    {5, "INCRBYFLOAT n$n 0.$n"},
    {20, "HSET $k f$n $v $n $n"},
    {5, "HSET $h f$n $V"},
    {5, "HINCRBY $k $n $n"},
    {10, "HDEL $k f$n $n"},
    {12, "HSETEX $k PX $t FIELDS 2 f$n $v $n $n"},
    {8, "HPEXPIRE $k $t FIELDS 3 f$n $n $n"},
    {3, "HGETEX $k PERSIST FIELDS 2 f$n $n"},
    {2, "HGETDEL $k FIELDS 2 f$n $n"},
    {2, "EVAL \"for i = 1, 600 do redis.pcall('HSETEX', KEYS[1], 'PX', $t + i, 'FIELDS', 1, i, i) end\" 1 $h"},
    {20, "SADD $k $n m$n $v"},
    {3, "EVAL \"for i = 1, 600 do redis.pcall('SADD', KEYS[1], ARGV[1] .. i) end\" 1 $h #$n"},
    {5, "SREM $k $n m$n"},
    {8, "SPOP $k $n"},
    {5, "SMOVE $k $k $n"},
    {5, "SUNIONSTORE $k $h $k"},
    {3, "SINTERSTORE $h $h $h"},
    {3, "SDIFFSTORE $h $h $k"},
    {3, "SORT $h ALPHA LIMIT 0 $n STORE $k"},
    {25, "RPUSH $k $v $n $n"},
    {15, "LPUSH $h $n $v $v $v $v $n"},
    {3, "RPUSH $h $V $n $V"},
    {3, "EVAL \"for i = 1, 600 do redis.pcall('RPUSH', KEYS[1], i % 20) end\" 1 $h"},
    {10, "LPOP $k $n"},
    {10, "RPOP $h"},
    {10, "LMOVE $k $h LEFT RIGHT"},
    {5, "RPOPLPUSH $h $h"},
    {5, "LINSERT $h AFTER $n $v"},
    {5, "LSET $h -$n $v"},
    {5, "LREM $h 0 $n"},
    {5, "LTRIM $k $n -$n"},
    {5, "MULTI\nBLMPOP 0 2 $k $h RIGHT COUNT 3\nEXEC"},
    {20, "DEL $k $k"},
    {5, "GETDEL $k"},
    {10, "GETEX $k PX $t"},
    {30, "PEXPIRE $k $t"},
    {5, "PEXPIRE $k $t GT"},
    {15, "PERSIST $k"},
    {3, "SET $k $v PXAT 1$n"},
    {3, "GETEX $k PXAT 1$n"},
    {3, "PEXPIREAT $k $n"},
    {3, "MSET '' $v $k ''"},
    {3, "RENAME '' $k"},
    {3, "APPEND $k ''"},
    {50, "RENAME $k $k"},
    {15, "RENAME $h $h"},
    {10, "RENAMENX $k $k"},
    {40, "MOVE $k $d"},
    {15, "COPY $k $k DB $d REPLACE"},
    {40, "SELECT $d"},
    {8, "SWAPDB $d $d"},
    {1, "FLUSHDB"},
    {20, "ZADD z$n $n $v $t.5 m$n"},
    {8, "ZADD $k $n $v $n m$n"},
    {5, "ZINCRBY z$n 0.$n m$n"},
    {4, "EVAL \"for i = 1, 400 do redis.call('ZADD', KEYS[1], i % $t, i .. ARGV[1]) end\" 1 z$n #$n"},
    {5, "ZREM z$n m$n m$n"},
    {5, "ZPOPMIN z$n $n"},
    {3, "ZMPOP 2 $k z$n MAX COUNT $n"},
    {4, "ZREMRANGEBYSCORE z$n $n $t"},
    {2, "ZREMRANGEBYRANK z$n 0 -$n"},
    {3, "ZUNIONSTORE z$n 2 z$n z$n"},
    {2, "ZINTERSTORE $k 2 z$n z$n"},
    {3, "ZRANGESTORE $k z$n $n -1"},
    {5, "GEOADD z$n $n.$t $n $v -$n 0.$t m$n"},
    {3, "GEOSEARCHSTORE $k z$n FROMLONLAT $n $n BYBOX $t $t km STOREDIST"},
    {2, "GEORADIUS z$n $n $n $t km COUNT 5 STORE z$n"},
    {3, "RENAME z$n z$n"},
    {30, "XADD x$x * f $v"},
    {8, "XADD $k MAXLEN ~ $t * $n $n f $v"},
    {2, "XADD $h MAXLEN 2 * f $V"},
    {2, "EVAL \"for i = 1, 300 do redis.pcall('XADD', KEYS[1], '$n-*', 'i', i) end\" 1 x$x"},
    {5, "XADD x$x MAXLEN $n ACKED * f $n"},
    {3, "XTRIM x$x MAXLEN $t DELREF"},
    {3, "XDEL x$x $n-$n $n-$n $n-$n"},
    {1, "XSETID x$x $n-$t ENTRIESADDED $t"},
    {8, "XGROUP CREATE x$x g$x 0 MKSTREAM"},
    {1, "XGROUP SETID x$x g$x $n"},
    {1, "XGROUP DESTROY x$x g$x"},
    {2, "XGROUP DELCONSUMER x$x g$x c$x"},
    {20, "XREADGROUP GROUP g$x c$x COUNT $n STREAMS x$x >"},
    {3, "XREADGROUP GROUP g$x c$x COUNT $n STREAMS x$x 0"},
    {8, "EVAL \"for _, each in ipairs(redis.call('XPENDING', KEYS[1], ARGV[1], '-', '+', $n)) do "
        "redis.call('XACKDEL', KEYS[1], ARGV[1], 'ACKED', 'IDS', 1, each[1]) end\" 1 x$x g$x"},
    {5, "XAUTOCLAIM x$x g$x c$x $n 0 COUNT 1$n"},
    {2, "XCLAIM x$x g$x c$x 0 $n-$n $n-$n FORCE IDLE $t"},
    {2, "COPY x$x $k REPLACE"},
    {6, "COPY z$n z$n DB $d REPLACE"},
    {2, "MULTI\nRPUSH l$x $V $v\nCOPY l$x $h DB $d REPLACE\nLTRIM l$x -2 -1\nEXEC"},
    {5, "SCAN $n"},
    {5, "RANDOMKEY"},
    {3, "PUBLISH news $v"},
    {3, "SCRIPT LOAD \"return $n\""},
    {1, "SCRIPT FLUSH"},
    {8, "FUNCTION LOAD REPLACE \"#!lua name=k$d\\nlocal function f(k, a) redis.call('SET', k[1], a[1], 'PX', $t) end "
        "redis.register_function('f$d', f) redis.register_function{function_name = 'G$n', callback = f, "
        "description = '$n', flags = {'allow-oom'}}\""},
    {1, "FUNCTION DELETE k$d"},
    {8, "FCALL f$d 1 $k $v"},
    {15, "EVAL \"redis.call('SET', KEYS[1], ARGV[1], 'PX', $t) redis.pcall('RENAME', KEYS[2], KEYS[1])\" 2 $k $k $v"},
    {5, "EVAL \"redis.call('APPEND', KEYS[1], ARGV[1]) error('its writes stay')\" 1 $k $v"},
    /* This one goes over the simulation's `script-max-memory`, and is undone. */
    {8, "EVAL \"redis.pcall('RENAME', KEYS[1], KEYS[2]) redis.call('APPEND', KEYS[2], ARGV[1]) "
        "redis.call('SWAPDB', $d, $d) redis.call('FLUSHDB') "
        "for i = 1, 9 do redis.call('SETRANGE', i, 300000, 'x') end\" 2 $k $k $v"},
    {30, "MULTI\n$c\n$c\n$c\n$c\nEXEC"},
};

static uint64_t random_key(generator *random) {
    return random_below(random, one_in(random, 8) ? HOT_KEYS : WORKLOAD_KEYS);
}

static const char *random_pattern(generator *random) {
    unsigned total = 0;
    for (size_t i = 0; i < COUNT_OF(patterns); i++) total += patterns[i].weight;
    const struct pattern *chosen = patterns;
    for (uint64_t rest = random_below(random, total); rest >= chosen->weight; chosen++) rest -= chosen->weight;
    return chosen->text;
}

static void append_number(buffer *lines, const char *prefix, uint64_t number) {
    buffer_print(lines, "%s%" PRIu64, prefix, number);
}

static void append_choice(buffer *lines, generator *random, char letter) {
    const char *inner;
    switch (letter) {
    case 'k': append_number(lines, "k", random_key(random)); break;
    case 'h': append_number(lines, "k", random_below(random, HOT_KEYS)); break;
    case 'v': append_number(lines, "#", random_below(random, one_in(random, 2) ? 50 : 10 * KIB)); break;
    case 'V': append_number(lines, "#", 60 * KIB + random_below(random, 340 * KIB)); break;
    case 'o': append_number(lines, "", random_below(random, 300 * KIB)); break;
    case 't': append_number(lines, "", 1 + random_below(random, one_in(random, 2) ? 50 : 5000)); break;
    case 'n': append_number(lines, "", random_below(random, 20)); break;
    case 'x': append_number(lines, "", random_below(random, 2)); break;
    case 'd': append_number(lines, "", random_below(random, WORKLOAD_DATABASES)); break;
    case 'i': append_number(lines, "", random_below(random, WORKLOAD_MEMBERS)); break;
    case 'm': buffer_print(lines, WORKLOAD_MEMBER_FORMAT, (int)random_below(random, WORKLOAD_MEMBERS)); break;
    case 'c':
        do inner = random_pattern(random);
        while (strchr(inner, '\n'));
        workload_expand(lines, random, inner);
        break;
    default: ck_abort_msg("A pattern holds the unknown $%c", letter);
    }
}

void workload_expand(buffer *lines, generator *random, const char *pattern) {
    for (; *pattern; pattern++) {
        if (*pattern == '$')
            append_choice(lines, random, *++pattern);
        else
            buffer_append_byte(lines, *pattern);
    }
}

void workload_append(buffer *lines, generator *random) {
    workload_expand(lines, random, random_pattern(random));
    buffer_append_byte(lines, '\n');
}
