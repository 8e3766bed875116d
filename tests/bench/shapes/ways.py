"""The same few commands, by each of the other ways in."""

import hashlib

from resp import Connection
from shape import Shape, chunked

GET, SET = "GET key:{key}", "SET key:{key} {value}"
RANGE = "ZRANGE ranks 0 19 WITHSCORES"
SCRIPT = "redis.call('SET', KEYS[1], ARGV[1]) return redis.call('GET', KEYS[1])"


def shake_hands(server):
    with Connection(server.address, tls=server.tls) as connection:
        assert connection.call("PING") == "PONG"


def shapes(draw):
    keys, value = draw.size(10_000), draw.text(draw.size(32))

    def data():
        yield chunked("MSET", ((f"key:{i}", value) for i in range(keys)))
        yield chunked("HSET hash", ((f"field:{i}", value) for i in range(10)))
        yield chunked("ZADD ranks", ((draw.uniform(0, 1000), f"member:{i}") for i in range(100)))
        yield "SCRIPT", "LOAD", SCRIPT

    def shape(name, request, **settings):
        return Shape(name, request, data, keeps=True, **{"key": keys, "value": value} | settings)

    def get_and_set(way_in, **settings):
        yield shape(f"GET, {way_in}", GET, **settings)
        yield shape(f"SET, {way_in}", SET, **settings)

    yield from get_and_set("plain")
    yield shape("GET and SET, in MULTI", ["MULTI", GET, SET, "EXEC"])
    yield shape("20 SETs, in MULTI", ["MULTI", *[SET] * 20, "EXEC"])
    yield shape("SET, in MULTI after WATCH", ["WATCH key:{n}", "MULTI", "SET key:{n} {value}", "EXEC"])
    yield shape(
        "SET and GET, in a script", f"EVALSHA {hashlib.sha1(SCRIPT.encode()).hexdigest()} 1 key:{{key}} {{value}}"
    )

    yield from get_and_set("RESP3", greeting="HELLO 3")
    yield shape("HGETALL of 10, RESP3", "HGETALL hash", greeting="HELLO 3")
    yield shape("ZRANGE of 20 WITHSCORES, RESP3", RANGE, greeting="HELLO 3")

    patterns = " ".join(f"~other{i}:*" for i in range(8))
    rights = f"ACL SETUSER app reset on >secret {patterns} ~key:* +@read +@write"
    user = {"greeting": [rights, "AUTH app secret"], "cleanup": "ACL DELUSER app"}
    yield from get_and_set("a user with 9 key patterns", **user)
    yield shape("MGET of 10, a user with 9 key patterns", "MGET" + " key:{key}" * 10, **user)

    tracking = ["HELLO 3", "CLIENT TRACKING ON"]
    yield shape("GET, tracked", GET, greeting=tracking)
    yield shape("GET and SET, tracked", [GET, SET], greeting=tracking)
    yield shape("SET, tracked with BCAST", SET, listeners=[["HELLO 3", "CLIENT TRACKING ON BCAST PREFIX key:"]])

    events = {"notify_keyspace_events": "KEA"}
    yield shape("SET, notifications with no subscriber", SET, config=events)
    yield shape("SET, notifications to a channel", SET, config=events, listeners=["SUBSCRIBE __keyevent@0__:set"])
    yield shape("SET, notifications to a pattern", SET, config=events, listeners=["PSUBSCRIBE __key*"])
    yield shape("SET, with MONITOR", SET, listeners=["MONITOR"])
    yield from get_and_set("maxmemory", config={"maxmemory": "1gb", "maxmemory_policy": "allkeys-lru"})
    yield shape("SET, appendonly", SET, way="own", config={"appendonly": "yes"})

    yield from get_and_set("TLS", way="tls")
    large = draw.text(draw.size(100_000))
    yield Shape("GET of 100 KB, TLS", "GET large", ("SET", "large", large), way="tls")
    yield Shape("SET of 100 KB, TLS", ("SET", "large", large), way="tls")
    yield Shape("a TLS handshake", None, way="tls", run=shake_hands)

    yield shape("GET, on a replica", GET, way="replica")
    yield shape("ZRANGE of 20 WITHSCORES, on a replica", RANGE, way="replica")
    yield shape("SET, with a replica", SET, way="primary")
    yield shape("HSET, with a replica", "HSET hash field:{field} {value}", way="primary", field=10)
    yield shape("GET and SET in MULTI, with a replica", ["MULTI", GET, SET, "EXEC"], way="primary")
    yield Shape("SET of 100 KB, with a replica", ("SET", "large", large), way="primary")
