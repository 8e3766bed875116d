"""Strings, whole and in part, and counters."""

from shape import Shape, chunked


def fill(count, value):
    return lambda: chunked("MSET", ((f"key:{i}", value) for i in range(count)))


def small_values(draw):
    keys, value = draw.size(20_000), draw.text(draw.size(32))
    data = fill(keys, value)

    def shape(name, request, **settings):
        return Shape(name, request, data, keeps=True, key=keys, value=value, **settings)

    yield shape("GET", "GET key:{key}")
    yield shape("GET, absent", "GET absent:{key}", null=True)
    yield shape("STRLEN", "STRLEN key:{key}")
    yield shape("GETRANGE", "GETRANGE key:{key} 4 19")
    yield shape("SUBSTR", "SUBSTR key:{key} 4 -4")
    yield shape("DIGEST", "DIGEST key:{key}")
    for count in 10, 100:
        some = {"some": lambda count=count: [f"key:{draw.randrange(keys)}" for _ in range(count)]}
        pairs = {"pairs": lambda some=some["some"]: [word for key in some() for word in (key, value)]}
        yield shape(f"MGET of {count}", "MGET {some}", **some)
        yield shape(f"MSET of {count}", "MSET {pairs}", **pairs)
        yield shape(f"MSETEX of {count}", f"MSETEX {count} {{pairs}} EX 1000", **pairs)
    new = [f"new:{{n}}:{i}" for i in range(10)]
    yield shape("MSETNX of 10", "MSETNX " + " ".join(f"{key} {{value}}" for key in new), before=("DEL", *new))
    yield shape("SET", "SET key:{key} {value}")
    yield shape("SET, new", "SET new:{n} {value}", before="DEL new:{n}")
    yield shape("SET NX PX, new", "SET new:{n} {value} NX PX 100000", before="DEL new:{n}")
    yield shape("SET XX GET KEEPTTL", "SET key:{key} {value} XX GET KEEPTTL")
    yield shape("SET IFEQ", "SET key:{key} {value} IFEQ {value}")
    yield shape("SET IFDNE", "SET key:{key} {value} IFDNE 0123456789abcdef")
    yield shape("SET EX", "SET key:{key} {value} EX 1000")
    yield shape("SETEX", "SETEX key:{key} 1000 {value}")
    yield shape("PSETEX", "PSETEX key:{key} 1000000 {value}")
    yield shape("SETNX, new", "SETNX new:{n} {value}", before="DEL new:{n}")
    yield shape("GETSET", "GETSET key:{key} {value}")
    yield shape("GETEX EX", "GETEX key:{key} EX 1000")
    yield shape("SETRANGE", "SETRANGE key:{key} 4 abcd")
    fresh = {"before": "SET new:{n} {value}"}
    yield shape("APPEND", "APPEND new:{n} {value}", **fresh)
    yield shape("GETDEL", "GETDEL new:{n}", **fresh)
    yield shape("DELEX IFEQ", "DELEX new:{n} IFEQ {value}", **fresh)
    yield shape("DELIFEQ", "DELIFEQ new:{n} {value}", **fresh)


def counters(draw):
    keys = draw.size(10_000)
    data = fill(keys, draw.size(100_000))
    for command in "INCR", "DECR", "INCRBY 17", "DECRBY 17", "INCREX BYINT 2 EX 1000", "INCRBYFLOAT 1.37":
        name, _, rest = command.partition(" ")
        yield Shape(name, f"{name} key:{{key}} {rest}", data, keeps=True, key=keys)
    yield Shape("INCREX BYFLOAT", "INCREX key:{key} BYFLOAT 1.37 UBOUND 1000000000", data, key=keys)


def large_values(draw):
    for name, nominal, keys in ("1 KB", 1000, 1000), ("10 KB", 10_000, 200), ("100 KB", 10**5, 30), ("1 MB", 10**6, 4):
        value = draw.text(draw.size(nominal))
        data = fill(keys, value)
        settings = {"keeps": True, "key": keys, "value": value, "offset": len(value) - 100}
        yield Shape(f"GET, {name}", "GET key:{key}", data, **settings)
        yield Shape(f"SET, {name}", "SET key:{key} {value}", data, **settings)
        yield Shape(f"DIGEST, {name}", "DIGEST key:{key}", data, **settings)
        if nominal != 10**5:
            continue
        yield Shape(f"MGET of 4, {name}", "MGET key:0 key:1 key:2 key:{key}", data, **settings)
        yield Shape(f"GETRANGE of a fifth, {name}", f"GETRANGE key:{{key}} 0 {len(value) // 5}", data, **settings)
        yield Shape(f"GETSET, {name}", "GETSET key:{key} {value}", data, **settings)
        yield Shape(f"SET IFEQ, {name}", "SET key:{key} {value} IFEQ {value}", data, **settings)
        yield Shape(f"SETRANGE of 100, {name}", "SETRANGE key:{key} {offset} " + "x" * 100, data, **settings)
        yield Shape(f"APPEND of 100, {name}", "APPEND log " + "x" * 100, reset=("SET", "log", value))


def subsequences(draw):
    for name, nominal in ("20", 20), ("1,000", 1000):
        data = "MSET", "first", draw.text(draw.size(nominal)), "second", draw.text(draw.size(nominal))
        for options in "", " LEN", " IDX WITHMATCHLEN":
            yield Shape(f"LCS{options}, {name}", "LCS first second" + options, data, most=512 if nominal < 100 else 4)


def shapes(draw):
    for part in small_values, counters, large_values, subsequences:
        yield from part(draw)
