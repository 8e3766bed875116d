"""INFO, CONFIG, COMMAND, MEMORY and the logs of slow commands."""

from shape import Shape, chunked

SECTIONS = (
    "server clients memory persistence stats replication cpu commandstats errorstats latencystats cluster keyspace"
)
# The statistics of a server that has seen some use, the same whatever ran before.
USE = [
    "CONFIG RESETSTAT", "SET text 1", "GET text", "INCR text", "EXPIRE text 10000", "TTL text", "HSET hash a b",
    "HGET hash a", "HGETALL hash", "LPUSH list a b", "RPOP list", "SADD set a", "SMEMBERS set", "ZADD ranks 1 a",
    "ZRANGE ranks 0 1", "XADD stream * a b", "DEL other", "EXISTS text", "PUBLISH news a", "PING",
]  # fmt: skip


def plain(*requests, **settings):
    return (Shape(request, request, **settings) for request in requests)


def note_a_spike(server):
    server.call("EVAL", "for i = 1, 2000000 do end", 0)
    return {}


def shapes(draw):
    yield from plain("INFO", "INFO everything", *(f"INFO {name}" for name in SECTIONS.split()), setup=USE)
    yield Shape("INFO, one at a time", "INFO", USE, most=1)
    yield Shape("INFO replication, with a replica", "INFO replication", way="primary")
    yield Shape("INFO, on a replica", "INFO", way="replica")
    yield from plain("TIME", "LOLWUT", "MODULE LIST", "MODULE HELP")

    yield from plain(
        "CONFIG GET maxmemory", "CONFIG GET maxmemory timeout save databases", "CONFIG GET max*", "CONFIG GET *",
        "CONFIG RESETSTAT", "CONFIG HELP",
    )  # fmt: skip
    changed = {"timeout": 0, "maxmemory": 0, "maxmemory_policy": "noeviction"}
    yield Shape("CONFIG SET of 1", "CONFIG SET timeout 1000{n}", config=changed)
    three = "CONFIG SET timeout 1000{n} maxmemory 100000000{n} maxmemory-policy allkeys-lru"
    yield Shape("CONFIG SET of 3", three, config=changed)

    yield from plain(
        "COMMAND", "COMMAND COUNT", "COMMAND INFO get", "COMMAND INFO set zadd client config|get", "COMMAND DOCS",
        "COMMAND DOCS set", "COMMAND LIST", "COMMAND LIST FILTERBY ACLCAT read", "COMMAND LIST FILTERBY PATTERN z*",
        "COMMAND GETKEYS MSET a 1 b 2", "COMMAND GETKEYSANDFLAGS LMOVE a b LEFT RIGHT", "COMMAND HELP",
    )  # fmt: skip

    count = draw.size(10_000)

    def data():
        yield "SET text value"
        yield chunked("HSET hash", ((f"field:{i}", i) for i in range(count)))

    yield from plain(
        "MEMORY USAGE text", "MEMORY USAGE hash", "MEMORY USAGE hash SAMPLES 0", "MEMORY STATS", "MEMORY DOCTOR",
        "MEMORY MALLOC-STATS", "MEMORY PURGE", "MEMORY HELP", setup=data, keeps=True,
    )  # fmt: skip
    freed = [("SET", "large", draw.text(draw.size(1_000_000))), "DEL large"]
    yield Shape("MEMORY PURGE, after freeing 1 MB", "MEMORY PURGE", reset=freed, most=1)

    logged = [
        "CONFIG SET slowlog-log-slower-than 0",
        *(("SET", f"key:{i}", draw.text(32)) for i in range(128)),
        "CONFIG SET slowlog-log-slower-than 10000",
    ]
    yield from plain(
        "SLOWLOG GET", "SLOWLOG GET 128", "SLOWLOG LEN", "SLOWLOG HELP", "COMMANDLOG GET 10 SLOW",
        "COMMANDLOG LEN SLOW", "COMMANDLOG HELP", setup=logged,
    )  # fmt: skip
    yield from plain("SLOWLOG RESET", "COMMANDLOG RESET LARGE-REPLY")
    yield Shape("SET, into the slow log", ("SET", "key", draw.text(32)), config={"slowlog_log_slower_than": 0})

    spike = {"config": {"latency_monitor_threshold": 1}, "ask": note_a_spike}
    yield from plain("LATENCY LATEST", "LATENCY HISTORY command", "LATENCY GRAPH command", "LATENCY DOCTOR", **spike)
    yield from plain("LATENCY HISTOGRAM", "LATENCY HISTOGRAM set get", "LATENCY RESET", "LATENCY HELP", setup=USE)
