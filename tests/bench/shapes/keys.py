"""Commands for keys of any type, and for whole databases."""

from shape import Shape, chunked

YEAR_2100 = 4_102_444_800


def shapes(draw):
    keys, value = draw.size(50_000), draw.text(draw.size(32))

    def data(count=keys):
        return chunked("MSET", ((f"key:{i}", value) for i in range(count)))

    def shape(name, request, **settings):
        return Shape(name, request, data, keeps=True, key=keys, value=value, **settings)

    for name in "EXISTS", "TOUCH", "TYPE", "OBJECT ENCODING", "OBJECT REFCOUNT", "OBJECT IDLETIME":
        yield shape(name, name + " key:{key}")
    yield shape("OBJECT FREQ", "OBJECT FREQ key:{key}", config={"maxmemory-policy": "allkeys-lfu"})
    yield shape("OBJECT HELP", "OBJECT HELP")
    for name in "EXISTS", "TOUCH":
        yield shape(
            f"{name} of 100", name + " {some}", some=lambda: [f"key:{draw.randrange(keys)}" for _ in range(100)]
        )
    for request in "RANDOMKEY", "DBSIZE", "SWAPDB 1 2":
        yield shape(request.split()[0], request)
    for pattern in "*", "key:123*", "*123", "*:12*3*", "key:[1-3]?7", "key:123":
        yield shape(f"KEYS {pattern}, 50,000", f"KEYS {pattern}", most=4)
    for options in "", " COUNT 1000", " MATCH key:12* COUNT 1000", " MATCH *12* COUNT 1000", " TYPE hash COUNT 1000":
        yield shape("SCAN" + options, "SCAN {cursor}" + options, cursor=4096)

    fresh = {"before": "SET new:{n} {value}"}
    hundred = [f"new:{{n}}:{i}" for i in range(100)]
    for name in "DEL", "UNLINK":
        yield shape(name, name + " new:{n}", **fresh)
        yield shape(
            f"{name} of 100", (name, *hundred), before="MSET " + " {value} ".join(hundred) + " {value}", most=32
        )
    yield shape("RENAME", "RENAME new:{n} renamed:{n}", **fresh)
    yield shape("RENAMENX", "RENAMENX new:{n} renamed:{n}", before=["DEL renamed:{n}", "SET new:{n} {value}"])
    yield shape("MOVE", "MOVE new:{n} 1", reset=["SELECT 1", "FLUSHDB", "SELECT 0"], **fresh)

    yield shape("EXPIRE, the first", "EXPIRE new:{n} 1000", **fresh)
    yield shape("PERSIST", "PERSIST new:{n}", before="SET new:{n} {value} EX 1000")
    for name, time in ("EXPIRE", 1000), ("PEXPIRE", 10**6), ("EXPIREAT", YEAR_2100), ("PEXPIREAT", YEAR_2100 * 1000):
        yield shape(name, f"{name} key:{{key}} {time}")
    for name in "TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME":
        yield shape(name, name + " new:{n}", before="SET new:{n} {value} EX 1000")

    for name, nominal in ("4 KB", 4000), ("100 KB", 100_000):
        large = {"before": ("SET", "new:{n}", draw.text(draw.size(nominal))), "most": 512 if nominal < 10**4 else 32}
        yield Shape(f"DEL, {name}", "DEL new:{n}", **large)
        yield Shape(f"RENAME, {name}", "RENAME new:{n} renamed:{n}", **large)
        yield Shape(f"EXPIRE, the first, {name}", "EXPIRE new:{n} 1000", **large)

    few = draw.size(100)
    yield Shape("KEYS *, 100", "KEYS *", lambda: data(few))
    for name in "FLUSHDB", "FLUSHALL":
        yield Shape(f"{name}, empty", name)
    for request in "FLUSHDB", "FLUSHALL SYNC":
        yield Shape(f"{request}, 10,000", request, reset=lambda: data(keys // 5), most=1)
