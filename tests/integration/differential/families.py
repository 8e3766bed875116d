"""The commands under test, in the syntax of grammar.py. A new family is one more entry in FAMILIES.

Every run mixes in the lines that create each family's values, so that commands also meet keys of the wrong type.
A run draws only on families whose oracle is its own, or is "redis-7".
A new value type also needs its row in data.READERS, and replies that may rightly vary need one in variation.py.
"""

from dataclasses import dataclass, field

from differential import stream_lines


@dataclass
class Family:
    creates: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)  # also sent to a replica
    subscriber: list[str] = field(default_factory=list)  # sent on a connection of their own
    with_families: list[str] = field(default_factory=list)
    oracle: str = "redis-7"  # a name that the fixture start_oracle takes


# Where Redis 7.0 stands in for 7.4, the lines that contain one of these are left out.
UNLIKE_7_0 = ["LPOS", "SCAN 0", "SCAN key", "BITCOUNT", "BITPOS", "LREM", "[WITHSCORE]", "SETINFO"]

EXPIRY = "EX seconds | PX milliseconds | EXAT unix_seconds | PXAT unix_milliseconds"
CONDITION = "[(NX | XX | GT | LT) [NX | XX | GT | LT]]"
ON_FIELDS = "[NX | XX | GT | LT] FIELDS counted_fields"
BIT_FIELD = "width (bit_offset | field_number)"
WHOLE_SCAN = "0 COUNT 100000 [MATCH field_pattern]"
# Never damaged: Redis would try to answer a hugely negative count.
DRAWS = "(small | -1 | -7 | 100 | 100000 | 4611686018427387904 | not_a_count)"
# After any number that was out of range, Redis's SORT refuses good ones too, until it has read an odd cursor.
AFRESH = "SSCAN NOTHING 00 ;"
SORTING = "[BY sort_pattern] [LIMIT index index] [(GET sort_pattern)...] [ASC | DESC]"
SCORED = "[WITHSCORES]"
LIMIT = "[LIMIT index index]"
ARITHMETIC = "[AGGREGATE (SUM | MIN | MAX)]"
SOURCES = "(1 key [WEIGHTS score] | 2 key key [WEIGHTS score score] | 3 key key key [WEIGHTS score score score])"
BARE_SOURCES = "(1 key | 2 key key | 3 key key key | small key...)"
END = "(LEFT | RIGHT)"
COUNTED_PAIRS = "(1 key value | 2 key value key value | 3 key value key value key value)"
COMPARISON = "((IFEQ | IFNE) compared | (IFDEQ | IFDNE) string_digest)"
BOUNDS = "[LBOUND bound] [UBOUND bound] [SATURATE]"
CENTER = "(FROMLONLAT point | FROMLONLAT point | FROMMEMBER place)"
AREA = "(BYRADIUS length unit | BYBOX length length unit)"
RADIUS = "(GEORADIUS atlas point | GEORADIUSBYMEMBER atlas place) length unit"
RADIUS_RO = "(GEORADIUS_RO atlas point | GEORADIUSBYMEMBER_RO atlas place) length unit"
NEAREST = "[ASC | DESC] [COUNT (small | 10 | 1000) [ANY]]"
DETAILS = "[WITHCOORD] [WITHDIST] [WITHHASH]"
COUNTED_KEYS = "(1 key | 2 key key | 3 key key key | integer key...)"

FAMILIES = {
    "strings": Family(
        creates=["SET key value", f"SET key value ({EXPIRY})"],
        writes=[
            f"SET key value [NX | XX] [GET] [{EXPIRY} | KEEPTTL]",
            f"SET key value (NX | XX | GET | KEEPTTL | {EXPIRY} | EX not_positive)...",
            "SETNX key value",
            "SETEX key (seconds | not_positive) value",
            "PSETEX key (milliseconds | not_positive) value",
            "GETSET key value",
            "GETDEL key",
            f"GETEX key [{EXPIRY} | PERSIST | PX not_positive | PXAT past] [PERSIST | EX seconds]",
            "MSET (key value)...",
            "MSETNX (key value)...",
            "APPEND key value",
            "SETRANGE key offset value",
            "DEL key...",
        ],
        reads=[
            "GET key",
            "MGET key...",
            "STRLEN key",
            "(GETRANGE | SUBSTR) key index index",
            "LCS key key [LEN] [IDX] [MINMATCHLEN small] [WITHMATCHLEN]",
        ],
    ),
    # Never damaged: Redis lets a TTL overflow.
    "payloads": Family(
        writes=[
            "RESTORE key (0 | 0 | milliseconds | -1 | X) payload [REPLACE] [IDLETIME small | FREQ small] !",
            "RESTORE key (0 | unix_milliseconds | past) payload ABSTTL [REPLACE] !",
            "RESTORE key 0 (payload | value) (REPLACE | (IDLETIME | FREQ) [integer])... !",
            "EVAL dump_and_restore 2 key key !",
            "DEL key",
        ],
        reads=["DUMP key"],
    ),
    "counters": Family(
        creates=["SET key (integer | float) [EX seconds]"],
        writes=["(INCR | DECR) key", "(INCRBY | DECRBY) key integer", "INCRBYFLOAT key float", "DEL key"],
        reads=["GET key", "TTL key"],
    ),
    "conditions": Family(
        oracle="redis-8",
        writes=[
            *[f"SET key compared [EX seconds] ; SET same value {COMPARISON} [GET] [{EXPIRY} | KEEPTTL]"] * 2,
            # Never damaged: with GET, Redis answers twice to a digest of the wrong length.
            f"SET key value ({COMPARISON} | NX | XX | GET | EX not_positive)... [IFEQ] !",
            "SET key value (IFDEQ | IFDNE | IFNE) (string_digest | value)",
            f"SET key compared ; DELEX same {COMPARISON}",
            f"DELEX key [{COMPARISON}]",
            # With a TTL, Redis announces `expire` before `set`, so that is compared with Valkey.
            f"MSETEX {COUNTED_PAIRS} [NX | XX] [KEEPTTL]",
            f"MSETEX ({COUNTED_PAIRS} | integer key value) (NX | XX | KEEPTTL | GET | PERSIST | EX not_positive)... !",
            "MSET 1 stripes 2 value 3 value ; BITOP (DIFF | DIFF1 | ANDOR | ONE) key (1 | 2 | 3 | 4)... ; GET same",
            "BITOP (DIFF | DIFF1 | ANDOR | ONE) key key...",
            "SET key (stripes | value)",
            "DEL key",
        ],
        reads=["DIGEST key"],
    ),
    "counted_members": Family(
        oracle="redis-8",
        writes=[
            "ZADD key (score ranked)... !",
            "SADD key ranked... !",
            f"(ZUNIONSTORE | ZINTERSTORE) key {SOURCES} AGGREGATE COUNT !",
        ],
        reads=[f"(ZUNION | ZINTER) {SOURCES} {ARITHMETIC} AGGREGATE COUNT {ARITHMETIC} WITHSCORES !"],
    ),
    "bounded_counters": Family(
        oracle="redis-8",
        writes=[
            *[f"INCREX key [BYINT addend] {BOUNDS} [{EXPIRY} | PERSIST | PXAT past] [ENX]"] * 2,
            *[f"SET key (small | integer) [EX seconds] ; INCREX same [BYINT addend] {BOUNDS} [{EXPIRY} | PERSIST]"] * 2,
            f"SET key (float | bound) [EX seconds] ; INCREX same BYFLOAT (float | bound) {BOUNDS} [EX seconds [ENX]]",
            f"INCREX key BYFLOAT float {BOUNDS} [{EXPIRY} | PERSIST]",
            "INCREX key (BYINT float | BYFLOAT float | UBOUND bound | SATURATE | ENX | PERSIST | EX not_positive)... !",
            "DEL key...",
        ],
        reads=["GET key", "TTL key"],
    ),
    # Never damaged: Lapse's errors are those of Redis.
    "valkey_additions": Family(
        oracle="valkey-9.1",
        writes=[
            "SET key compared ; DELIFEQ same compared",
            "DELIFEQ key compared !",
            f"SET key compared ; SET same value [GET] IFEQ compared [{EXPIRY} | KEEPTTL]",
            f"MSETEX {COUNTED_PAIRS} [NX | XX] [{EXPIRY} | KEEPTTL] !",
            "SET key stripes !",
            "DEL key !",
        ],
        reads=["BITCOUNT key (index | not_a_count) !", f"ZSCAN key {WHOLE_SCAN} NOSCORES !"],
    ),
    "bitmaps": Family(
        writes=[
            "SETBIT key bit_offset bit",
            "BITOP (AND | OR | XOR | NOT) key key...",
            f"BITFIELD key (GET {BIT_FIELD} | (SET | INCRBY) {BIT_FIELD} addend | OVERFLOW (WRAP | SAT | FAIL))...",
            f"BITFIELD key OVERFLOW (WRAP | SAT | FAIL) ((SET | INCRBY) {BIT_FIELD} addend)...",
            "SET key stripes",
            "DEL key",
        ],
        reads=[
            "GETBIT key bit_offset",
            "BITCOUNT key [index index [BYTE | BIT]] !",  # damage could leave only a start, as Valkey allows
            "BITCOUNT key (index | not_a_count) (index | not_a_count) [BYTE | BIT | WORD] [BIT] !",
            "BITCOUNT key bit_index bit_index BIT !",
            "BITPOS key bit [index [index [BYTE | BIT]]]",
            "BITPOS key bit bit_index bit_index BIT",
            f"BITFIELD_RO key [(GET {BIT_FIELD})...] [OVERFLOW SAT | SET {BIT_FIELD} small]",
        ],
    ),
    # Only ordinary keys get corrupted, and they take one element at a time: Redis keeps half of a PFADD that fails.
    "hyperloglogs": Family(
        writes=[
            "PFADD sketch [element...]",
            "PFADD key [element] !",
            "EVAL add_many 1 sketch element many !",
            "PFMERGE (sketch | key) [(sketch | sketch | key)...] !",
            "PFMERGE sketch sketch",
            "PFCOUNT (sketch | key)",
            "(DEL sketch | EXPIRE sketch seconds | APPEND key value) !",
        ],
        # On its own a key would keep its estimate on the oracle, which stands in for the replica too.
        reads=["PFCOUNT sketch (sketch | key)... !", "GET sketch"],
    ),
    "hashes": Family(
        creates=["HSET key (field value)..."],
        writes=[
            "(HSET | HMSET) key (field (value | integer | float))...",
            "HSET key crowd_with_values",
            "HSETNX key field value",
            "HINCRBY key field integer",
            "HINCRBYFLOAT key field float",
            "HDEL key (field... | field... | crowd)",
            "(RENAME | COPY) key key | EXPIRE key seconds | DEL key",
        ],
        reads=[
            "(HGET | HEXISTS | HSTRLEN) key field",
            "HMGET key (field... | crowd)",
            "(HLEN | HGETALL | HKEYS | HVALS) key",
            f"HSCAN key ({WHOLE_SCAN} | integer [COUNT integer] [TYPE type]) [NOVALUES]",
            f"HRANDFIELD [key [{DRAWS} [WITHVALUES | WITHVALUES | WITHSCORES]]] !",
        ],
    ),
    "field TTLs": Family(
        creates=["HSET key (field value)... ; HPEXPIREAT same unix_milliseconds FIELDS counted_fields"],
        writes=[
            f"(HEXPIRE key seconds | HPEXPIRE key milliseconds) {ON_FIELDS}",
            f"(HEXPIREAT key unix_seconds | HPEXPIREAT key unix_milliseconds) {ON_FIELDS}",
            f"HSET key crowd_with_values ; HPEXPIREAT same unix_milliseconds {ON_FIELDS}",
            f"((HEXPIRE | HPEXPIRE) key not_positive | (HEXPIREAT | HPEXPIREAT) key past) {ON_FIELDS}",
            "HPERSIST key FIELDS counted_fields",
            "EVAL dump_and_restore 2 key key !",
        ],
        reads=["(HTTL | HPTTL | HEXPIRETIME | HPEXPIRETIME) key FIELDS counted_fields"],
        with_families=["hashes"],
        oracle="redis-7.4",
    ),
    "fields with options": Family(
        writes=[
            f"HSETEX key [FNX | FXX] [{EXPIRY} | KEEPTTL | PXAT past | EX not_positive] FIELDS counted_pairs !",
            f"HSETEX key FIELDS counted_pairs ({EXPIRY}) [FNX | FXX | KEEPTTL] !",
            f"HGETEX key [{EXPIRY} | PERSIST | EXAT past | PX not_positive] FIELDS counted_fields !",
            "HGETDEL key FIELDS counted_fields",
            "HSET key ((field value)... | crowd_with_values) | DEL key",
        ],
        reads=["HPEXPIRETIME key FIELDS counted_fields !", "HGETALL key"],
        oracle="redis-8",
    ),
    "sets": Family(
        creates=["SADD key field..."],
        writes=[
            "SADD key (field... | value... | crowd)",
            "SREM key (field... | field... | crowd)",
            "SMOVE key (key | key | same) field",
            "(SINTERSTORE | SUNIONSTORE | SDIFFSTORE) key [same] key...",
            "SPOP [key (0 | -1 | 100000 | not_a_count | 1 1)] !",
            # What is left after a random choice differs.
            "SPOP key [small | 100] ; SCARD same ; DEL same",
            "(RENAME | COPY) key key | EXPIRE key seconds | DEL key",
        ],
        reads=[
            "(SCARD | SMEMBERS) key",
            "SISMEMBER key field",
            "SMISMEMBER key (field... | crowd)",
            "(SINTER | SUNION | SDIFF) key...",
            "SINTERCARD (1 key | 2 key key | 3 key key key | integer key...) [LIMIT (small | integer)]",
            f"SSCAN key ({WHOLE_SCAN} | integer [COUNT integer] [TYPE type | NOVALUES])",
            f"SRANDMEMBER [key [{DRAWS} [WITHVALUES]]] !",
        ],
    ),
    # Redis compares by its locale unless it stores, and leaves equal weights under ALPHA in no fixed order.
    "sorting": Family(
        writes=[
            f"{AFRESH} DEL key ; (RPUSH same sortable... | SADD same small... | ZADD same (small sortable)...) ; "
            f"(SORT | SORT_RO) same {SORTING} [STORE key]",
            "DEL key ; (RPUSH | SADD) same sortable... ; SORT same ALPHA [LIMIT index index] [DESC] [STORE same]",
            "DEL key ; RPUSH same sortable... ; SORT same ALPHA BY sort_pattern [DESC] GET sort_pattern STORE key",
            f"{AFRESH} DEL key ; (RPUSH | SADD) same (weight... | crowd) ; SORT same [LIMIT index index] [DESC]",
            "SET key weight | DEL key ; HSET same (field weight)...",
            "(RPUSH | SADD | SADD) ids (1 | 22 | small)... | DEL ids",
            f"{AFRESH} SORT ids {SORTING} STORE key",
            "(SORT | SORT_RO) [key (STORE | BY | GET | LIMIT 1 | LIMIT not_a_count 1 | UP)] !",
            "SORT key ALPHA [DESC] STORE key !",
        ],
        reads=[f"{AFRESH} SORT_RO ids [LIMIT index index] [GET sort_pattern] [DESC]"],
    ),
    "objects": Family(
        reads=["OBJECT (ENCODING | REFCOUNT | IDLETIME | FREQ) key", "MEMORY USAGE key [SAMPLES integer]"],
    ),
    "sorted_sets": Family(
        creates=["ZADD key (score ranked)...", "DEL key ; EVAL fill_sorted_set 1 same sorted_set_size small"],
        writes=[
            *["DEL key ; ZADD same (score ranked)..."] * 2,
            *["ZADD key [NX | XX] [GT | LT] [CH] (score ranked)..."] * 3,
            "ZADD key (NX | XX | GT | LT | CH | INCR)... (float ranked)...",
            "ZADD key [NX | XX | GT | LT] INCR score ranked",
            "ZINCRBY key (score | float) ranked",
            "DEL key ; EVAL fill_sorted_set 1 same sorted_set_size small",
            "ZREM key ranked...",
            "(ZPOPMIN | ZPOPMAX) key [index]",
            f"ZMPOP {BARE_SOURCES} (MIN | MAX) [COUNT index]",
            "ZREMRANGEBYRANK key index index",
            "ZREMRANGEBYSCORE key score_bound score_bound",
            f"ZRANGESTORE key key index index [REV] [WITHSCORES | {LIMIT}]",
            f"ZRANGESTORE key key score_bound score_bound BYSCORE [REV] {LIMIT}",
            f"(ZUNIONSTORE | ZINTERSTORE) key {SOURCES} {ARITHMETIC}",
            f"(ZUNIONSTORE | ZINTERSTORE | ZDIFFSTORE) key {BARE_SOURCES} [WITHSCORES | AGGREGATE MAX | LIMIT 1]",
            f"ZDIFFSTORE key {BARE_SOURCES}",
        ],
        reads=[
            "ZCARD key",
            "(ZSCORE | ZRANK | ZREVRANK) key ranked !",
            "(ZSCORE key ranked | ZMSCORE key ranked...)",
            "ZCOUNT key score_bound score_bound",
            f"(ZRANGE | ZREVRANGE) key index index [REV] {SCORED}",
            f"ZRANGE key score_bound score_bound BYSCORE [REV] {LIMIT} {SCORED}",
            "ZRANGE key index index (BYSCORE | REV | WITHSCORES | LIMIT index index)...",
            f"(ZRANGEBYSCORE | ZREVRANGEBYSCORE) key score_bound score_bound {SCORED} {LIMIT}",
            f"(ZUNION | ZINTER) {SOURCES} {ARITHMETIC} {SCORED}",
            f"(ZUNION | ZINTER | ZDIFF) {BARE_SOURCES} {SCORED}",
            f"ZINTERCARD {BARE_SOURCES} [LIMIT index | WITHSCORES]",
            f"ZSCAN key ({WHOLE_SCAN} | integer [COUNT integer] [TYPE type])",
            f"ZRANDMEMBER [key [{DRAWS} [WITHSCORES | WITHSCORES | WITHVALUES]]] !",
            "(ZRANK | ZREVRANK) key ranked [WITHSCORE]",
        ],
    ),
    # A range of names has a meaning only where all scores are equal, so these have keys of their own, and no junk.
    "sorted_names": Family(
        writes=[
            *["ZADD lexicon (0 ranked)... !"] * 2,
            "EVAL fill_sorted_set 1 lexicon sorted_set_size 0 !",
            "ZREMRANGEBYLEX lexicon name_bound name_bound !",
            f"ZRANGESTORE lexicon lexicon name_bound name_bound BYLEX [REV] {LIMIT} !",
            "SET lexicon value ; (ZLEXCOUNT | ZRANGEBYLEX | ZREMRANGEBYLEX) same name_bound name_bound ; DEL same",
        ],
        reads=[
            "ZLEXCOUNT lexicon name_bound name_bound !",
            f"ZRANGE lexicon name_bound name_bound BYLEX [REV] {LIMIT} [WITHSCORES | BYSCORE | REV] !",
            f"(ZRANGEBYLEX | ZREVRANGEBYLEX) lexicon name_bound name_bound {LIMIT} !",
            "(ZLEXCOUNT | ZRANGEBYLEX | ZREVRANGEBYLEX) lexicon name_bound [name_bound name_bound] !",
        ],
    ),
    # Members at one distance come in no fixed order, so these have keys of their own, with no two members in one spot.
    "geo": Family(
        writes=[
            *["GEOADD atlas [NX | XX] [CH] (point place)..."] * 2,
            *["GEOADD atlas many_places !"] * 2,
            "GEOADD key (NX | XX | CH)... (point | float float) place",
            f"GEOSEARCHSTORE (atlas | key) atlas {CENTER} {AREA} {NEAREST}",
            f"GEOSEARCHSTORE key atlas {CENTER} {AREA} {NEAREST} (STOREDIST | STOREDIST | WITHDIST | STORE key) !",
            f"{RADIUS} {NEAREST} {DETAILS}",
            f"{RADIUS} {NEAREST} ((STORE | STOREDIST) key)...",
            "ZREM atlas place...",
        ],
        reads=[
            "(GEOPOS | GEOHASH) (atlas | key) [(place | ranked)...]",
            "GEODIST (atlas | atlas | key) place place [unit]",
            *[f"GEOSEARCH atlas {CENTER} {AREA} {NEAREST} {DETAILS}"] * 4,
            f"GEOSEARCH (atlas | key) ({CENTER} | {AREA} | ANY | STOREDIST)...",
            f"{RADIUS_RO} {NEAREST} {DETAILS} [STORE key]",
        ],
    ),
    "polygons": Family(
        oracle="valkey-9.1",
        writes=[
            "GEOADD atlas many_places !",
            f"GEOSEARCHSTORE key atlas BYPOLYGON polygon {NEAREST} [STOREDIST] !",
        ],
        reads=[
            *[f"GEOSEARCH atlas BYPOLYGON polygon {NEAREST} {DETAILS} !"] * 3,
            "GEOSEARCH atlas BYPOLYGON (small | X) point point point [point] [FROMMEMBER place | BYRADIUS 1 M] !",
        ],
    ),
    "lists": Family(
        creates=["RPUSH key list_item..."],
        writes=[
            "(LPUSH | RPUSH | LPUSHX | RPUSHX) key (list_item | value)...",
            "(LPUSH | RPUSH) key " + "list_item... " * 60,
            "(LPOP | RPOP) key [small | index | integer]",
            f"LMPOP {COUNTED_KEYS} {END} [COUNT (small | index | integer)]",
            f"LMOVE key (key | same) {END} {END}",
            "RPOPLPUSH key (key | same)",
            "LINSERT key (BEFORE | AFTER) list_item value",
            "LSET key (small | small | -1 | -3 | 100 | -100 | 2147483647 | X) [value] !",  # Redis wraps larger ones
            "LREM key index list_item",
            "LTRIM key index index",
            "(RENAME | COPY) key key | EXPIRE key seconds | DEL key",
        ],
        reads=[
            "LLEN key",
            "LINDEX key index",
            "LRANGE key index index",
            "LPOS key list_item [RANK (index | small)] [COUNT (index | small)] [MAXLEN index]",
        ],
    ),
    # In a transaction they answer at once. test_waiters.py lets them block.
    "blocking": Family(
        writes=[
            "MULTI ; (BLPOP | BRPOP | BZPOPMIN | BZPOPMAX) [key...] timeout ; EXEC",
            f"MULTI ; BLMOVE key (key | same) {END} ({END} | {END} | UP) timeout ; EXEC",
            "MULTI ; BRPOPLPUSH key (key | same) timeout ; EXEC",
            f"MULTI ; BLMPOP timeout {COUNTED_KEYS} ({END} | {END} | MIN) [COUNT index] ; EXEC",
            f"MULTI ; BZMPOP timeout {COUNTED_KEYS} (MIN | MAX | LEFT) [COUNT index] ; EXEC",
        ],
        oracle="redis-7.4",
    ),
    "streams": Family(
        creates=["XADD key next_id field value"],
        writes=stream_lines.WRITES,
        reads=stream_lines.READS,
        oracle="redis-7.4",
    ),
    "newer streams": Family(writes=stream_lines.NEWER_WRITES, oracle="redis-8"),
    "keys": Family(
        writes=[
            "(DEL | UNLINK) key...",
            "(RENAME | RENAMENX) key key",
            "COPY key key [DB database] [REPLACE]",
            "MOVE key database",
            "SELECT database",
        ],
        reads=[
            "(EXISTS | TOUCH) key...",
            "TYPE key",
            "KEYS pattern",
            "SCAN 0 COUNT 1000 [MATCH pattern] [TYPE type]",
            "RANDOMKEY",
            "DBSIZE",
        ],
    ),
    "ttls": Family(
        writes=[
            f"EXPIRE key (seconds | seconds | not_positive) {CONDITION}",
            f"PEXPIRE key (milliseconds | milliseconds | not_positive) {CONDITION}",
            f"EXPIREAT key (unix_seconds | unix_seconds | past | not_positive) {CONDITION}",
            f"PEXPIREAT key (unix_milliseconds | unix_milliseconds | past | not_positive) {CONDITION}",
            "PERSIST key",
            # Such a key is dead but held, for a time that varies. A write makes both servers reclaim it now.
            "SET key value (EXAT | PXAT) past [GET] ; PERSIST same",
        ],
        reads=["(TTL | PTTL | EXPIRETIME | PEXPIRETIME) key"],
    ),
    "databases": Family(
        writes=[
            "SELECT database",
            "SWAPDB database database",
            "MOVE key database",
            "(FLUSHDB | FLUSHDB | FLUSHALL) [ASYNC | SYNC]",
        ],
        reads=["DBSIZE", "KEYS pattern", "GET key", "TTL key"],
    ),
    "transactions": Family(
        writes=["MULTI", "EXEC"] * 6 + ["WATCH key..."] * 4 + ["DISCARD", "UNWATCH", "NOSUCHCOMMAND [key]"],
        with_families=["strings", "counters", "keys", "ttls", "databases"],
    ),
    "pubsub": Family(
        writes=[
            "PUBLISH channel value",
            "MULTI ; PUBLISH channel value ; EXEC",
            "PUBSUB (CHANNELS [channel_pattern] | NUMSUB [channel...] | NUMPAT)",
            "SPUBLISH channel value",
            "PUBSUB (SHARDCHANNELS [channel_pattern] | SHARDNUMSUB [channel...])",
        ],
        subscriber=[
            "(SUBSCRIBE | SSUBSCRIBE) channel...",
            "PSUBSCRIBE channel_pattern...",
            "(UNSUBSCRIBE | SUNSUBSCRIBE) [channel...]",
            "PUNSUBSCRIBE [channel_pattern...]",
            "PING [value] | GET key",
        ],
    ),
    "connections": Family(
        writes=["CLIENT SETNAME name", "CLIENT GETNAME", "CLIENT SETINFO (LIB-NAME | LIB-VER) name", "SELECT database"],
        reads=["PING [value]", "ECHO value"],
    ),
    "control": Family(
        writes=[
            "CLIENT PAUSE not_positive [WRITE | ALL] !",
            "CLIENT PAUSE (name | pattern) [WRITE | ALL] !",  # junk could be a long timeout
            "CLIENT UNPAUSE",
            "CLIENT KILL name",
            "CLIENT KILL ADDR name [ID integer | TYPE (NORMAL | SLAVE) | LADDR name | USER name | SKIPME NO] !",
            "SLOWLOG GET (not_positive | name) !",
            "SLOWLOG RESET",
            "LATENCY (LATEST | HISTORY name | RESET [name...])",
            "LATENCY HISTOGRAM name... !",
            "CONFIG RESETSTAT",
        ],
    ),
    "scripts": Family(
        writes=[
            "(EVAL | EVAL | EVAL_RO) write_script 1 key [value] !",
            "EVAL script_one (small | integer) [key...] !",
            "(EVALSHA | EVALSHA_RO) digest 0",
            "SCRIPT (EXISTS digest... | FLUSH [ASYNC | SYNC])",
            "SCRIPT LOAD script_one !",
        ],
        reads=["(EVAL | EVAL_RO) read_script 1 key [value] !"],
    ),
    "functions": Family(
        writes=[
            *["FUNCTION LOAD [REPLACE | REPLACE | NOW] library !"] * 2,
            *["(FCALL | FCALL | FCALL_RO) writing_function 1 key [value] !"] * 4,
            "FUNCTION (DELETE library_name | DELETE library_name | KILL | FLUSH [ASYNC | SYNC | NOW])",
            "FUNCTION RESTORE library_payload [FLUSH | APPEND | REPLACE | REPLACE]",
        ],
        reads=[
            "(FCALL | FCALL_RO) reading_function (1 | 1 | 1 | integer) key [value] !",
            "FUNCTION LIST [WITHCODE] [LIBRARYNAME [library_name] | ALL | WITHCODE]",
            "FUNCTION STATS",
        ],
    ),
    "shown_scripts": Family(
        oracle="valkey-9.1",
        writes=["SCRIPT LOAD script_one !", "EVAL script_one 0 !", "SCRIPT FLUSH"],
        reads=["SCRIPT SHOW digest"],
    ),
}
FAMILIES["everything"] = Family(with_families=list(FAMILIES))
