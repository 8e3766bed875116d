"""Hashes, and the TTLs of their fields."""

from shape import Shape, chunked

FAR_SECONDS = 4_000_000_000


def of_size(draw, nominal):
    count = draw.size(nominal)
    names = [b"%s:%d" % (draw.text(draw.randrange(3, 9)), i) for i in range(count)]
    value = lambda: draw.text(draw.randrange(4, 24))
    pairs = [(name, value()) for name in names]
    plain = lambda: [chunked("HSET hash", pairs), "HSET hash count 1 sum 1.5"]
    values = {"field": lambda: draw.choice(names), "ten": lambda: draw.choices(names, k=10), "value": value}
    setup = plain
    shape = lambda name, request, **rest: Shape(f"{name}, {nominal:,}", request, setup, keeps=True, **values, **rest)
    ten_pairs = lambda: [word for name in draw.choices(names, k=10) for word in (name, value())]
    yield shape("HLEN", "HLEN hash")
    for command in "HGET", "HEXISTS", "HSTRLEN":
        yield shape(command, f"{command} hash {{field}}")
    yield shape("HGET of an absent field", "HGET hash {value}", null=True)
    yield shape("HMGET of 10", "HMGET hash {ten}")
    for command in "HGETALL", "HKEYS", "HVALS":
        yield shape(command, f"{command} hash")
    for options in "", " COUNT 1000", " COUNT 1000 MATCH *:7*", " COUNT 1000 NOVALUES":
        yield shape(f"HSCAN{options}", f"HSCAN hash 0{options}")
    for options in "", " 5", " 50 WITHVALUES", " -50 WITHVALUES", " 10000":
        yield shape(f"HRANDFIELD{options}", f"HRANDFIELD hash{options}")
    yield shape("HSET", "HSET hash {field} {value}")
    yield shape("HMSET of 10", "HMSET hash {pairs}", pairs=ten_pairs)
    yield shape("HSETNX and HDEL", ["HSETNX hash new:{n} {value}", "HDEL hash new:{n}"])
    yield shape("HINCRBY", "HINCRBY hash count 3")
    yield shape("HINCRBYFLOAT", "HINCRBYFLOAT hash sum 0.25")
    yield shape("HSET and HGETDEL", ["HSET hash new:{n} {value}", "HGETDEL hash FIELDS 1 new:{n}"])

    def expiring():
        yield plain
        for first in range(0, count, 10):
            some = names[first : first + 10]
            yield ("HEXPIRE", "hash", 10_000 + first * 7919 % 10_000, "FIELDS", len(some), *some)

    setup = expiring
    values["ttl"] = lambda: draw.randrange(10_000_000, 20_000_000)
    values["at"] = lambda: FAR_SECONDS + draw.randrange(10_000)
    for command in "HTTL", "HPTTL", "HEXPIRETIME", "HPEXPIRETIME":
        yield shape(command, f"{command} hash FIELDS 1 {{field}}")
    yield shape("HGET with TTLs", "HGET hash {field}")
    yield shape("HGETALL with TTLs", "HGETALL hash")
    yield shape("HEXPIRE", "HEXPIRE hash {ttl} FIELDS 1 {field}")
    yield shape("HPEXPIRE of 10", "HPEXPIRE hash {ttl} FIELDS 10 {ten}")
    yield shape("HEXPIREAT GT", "HEXPIREAT hash {at} GT FIELDS 1 {field}")
    yield shape(
        "HPERSIST and HPEXPIREAT", ["HPERSIST hash FIELDS 1 {field}", "HPEXPIREAT hash {at}000 FIELDS 1 {field}"]
    )
    yield shape("HGETEX EX", "HGETEX hash EX {ttl} FIELDS 1 {field}")
    yield shape("HSETEX EX", "HSETEX hash EX {ttl} FIELDS 1 {field} {value}")
    yield shape("HSETEX FXX KEEPTTL of 10", "HSETEX hash FXX KEEPTTL FIELDS 10 {pairs}", pairs=ten_pairs)


def shapes(draw):
    for nominal in 10, 200, 400, 50_000:
        yield from of_size(draw, nominal)
    for nominal in 10, 100, 1000:
        pairs = [word for i in range(draw.size(nominal)) for word in (f"field:{i}", draw.text(16))]
        yield Shape(f"HSET of {nominal:,} to a new hash", "HSET hash:{n} {pairs}", before="DEL hash:{n}", pairs=pairs)
    for length in 100, 1000:
        count, text = draw.size(50), lambda: draw.text(length)  # noqa: B023
        setup = lambda: chunked("HSET hash", ((f"field:{i}", text()) for i in range(count)))  # noqa: B023
        yield Shape(f"HGET, 50 of {length} B", "HGET hash field:{i}", setup, i=count)
        yield Shape(f"HGETALL, 50 of {length} B", "HGETALL hash", setup)
        yield Shape(f"HSET, 50 of {length} B", "HSET hash field:{i} {text}", setup, i=count, text=text)
