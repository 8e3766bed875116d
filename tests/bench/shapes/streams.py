"""Streams: adding, reading, trimming, and consumer groups."""

from shape import Shape

WAVE = 512


def adding(key, count, fields, first=1):
    """The IDs are 1-0, 2-0 and so on."""
    return (("XADD", key, number, *fields) for number in range(first, first + count))


def filling(key, count, fields):
    """The same as one command, for a `reset`."""
    return "EVAL", "for i = 1, ARGV[1] do redis.call('XADD', KEYS[1], i, unpack(ARGV, 2)) end", 1, key, count, *fields


def reading(count, consumer="ann", key="s", group="g"):
    return f"XREADGROUP GROUP {group} {consumer} COUNT {count} STREAMS {key} >"


def entry_shapes(draw, label, fields, length):
    def data():
        yield adding("s", length, fields)

    def near(count):
        return lambda: draw.randrange(1, max(2, length - count))

    yield Shape(f"XADD, {label}", ("XADD", "s", "*", *fields), reset="DEL s")
    yield Shape(f"XADD MAXLEN ~, {label}", ("XADD", "s", "MAXLEN", "~", length, "*", *fields), data)
    yield Shape(f"XADD MAXLEN, {label}", ("XADD", "s", "MAXLEN", length, "*", *fields), data)
    for count in [1, 10, 100]:
        yield Shape(f"XRANGE of {count}, {label}", f"XRANGE s {{id}} + COUNT {count}", data, id=near(count))
    for count in [1, 100]:
        yield Shape(f"XREVRANGE of the last {count}, {label}", f"XREVRANGE s + - COUNT {count}", data)
    yield Shape(f"XREAD of 10, {label}", "XREAD COUNT 10 STREAMS s {id}", data, id=near(11))
    yield Shape(f"XINFO STREAM, {label}", "XINFO STREAM s", data)
    yield Shape(f"COPY of a stream, {label}", "COPY s copy REPLACE", data, keeps=True)
    regroup = ["XGROUP DESTROY s g", "XGROUP CREATE s g 0"]
    yield Shape(f"XREADGROUP of 10, {label}", reading(10), data, reset=regroup, most=min(WAVE, length // 10))


def removal_shapes(draw, fields):
    def refill(count):
        return ["DEL s", filling("s", count, fields)]

    def ids(count):
        return " ".join(f"{{n}}{digit}" for digit in range(count))

    def delivered(count):
        return [*refill(count), "XGROUP CREATE s g 0", "XGROUP CREATE s other 0", reading(count)]

    batch = {"most": 128, "reset": refill(1300)}
    yield Shape("XDEL", "XDEL s {n}1", **batch)
    yield Shape("XDEL of 10", f"XDEL s {ids(10)}", **batch)
    batch = {"most": 32, "reset": delivered(330)}
    for rule in ["KEEPREF", "DELREF", "ACKED"]:
        yield Shape(f"XDELEX {rule} of 10", f"XDELEX s {rule} IDS 10 {ids(10)}", **batch)
        yield Shape(f"XACKDEL {rule} of 10", f"XACKDEL s g {rule} IDS 10 {ids(10)}", **batch)
    yield Shape("XACK", "XACK s g {n}1", most=128, reset=delivered(1300))
    yield Shape("XACK of 10", f"XACK s g {ids(10)}", **batch)

    batch = {"most": 32, "reset": refill(3300)}
    yield Shape("XTRIM MINID, of 100", "XTRIM s MINID {n}50", **batch)
    yield Shape("XTRIM MINID ~, of 100", "XTRIM s MINID ~ {n}50", **batch)
    length = draw.size(5000)
    yield Shape("XTRIM MAXLEN, of 5,000", "XTRIM s MAXLEN 10", most=1, reset=refill(length))
    yield Shape("XTRIM DELREF, of 5,000 pending", "XTRIM s MAXLEN 10 DELREF", most=1, reset=delivered(length))
    yield Shape("XGROUP DESTROY, 5,000 pending", "XGROUP DESTROY s g", most=1, reset=delivered(length))
    yield Shape("XGROUP DELCONSUMER, 5,000 pending", "XGROUP DELCONSUMER s g ann", most=1, reset=delivered(length))
    yield Shape("DEL of a stream of 5,000", "DEL s", most=1, reset=refill(length))


def group_shapes(draw, fields):
    length, consumers = draw.size(10_000), 10

    def data():
        yield adding("s", length, fields)
        yield from (adding(f"s{number}", 10, fields) for number in range(10))
        yield from (f"XGROUP CREATE s {group} 0" for group in ["g", "second", "third"])
        yield from (reading(10, f"consumer{number % consumers}") for number in range(length // 10))

    def shape(name, request, **settings):
        return Shape(name, request, data, **{"keeps": True, "id": lambda: draw.randrange(1, length - 200)} | settings)

    def some_ids():
        first = draw.randrange(1, length - 10)
        return list(range(first, first + 10))

    yield shape("XLEN", "XLEN s")
    yield shape("XRANGE of all 10,000", "XRANGE s - +")
    yield shape("XREAD of nothing new", "XREAD STREAMS s $", null=True)
    yield shape("XREAD of the last", "XREAD STREAMS s +")
    yield shape("XREAD from 10 streams", "XREAD STREAMS" + "".join(f" s{i}" for i in range(10)) + " 9" * 10)
    yield shape("XREADGROUP of nothing new", reading(1, "consumer0"), null=True)
    yield shape("XREADGROUP of 10 again", "XREADGROUP GROUP g consumer0 COUNT 10 STREAMS s {id}")
    yield shape("XPENDING, the summary", "XPENDING s g")
    yield shape("XPENDING of 100", "XPENDING s g {id} + 100")
    yield shape("XPENDING of 100 of a consumer", "XPENDING s g - + 100 consumer1")
    yield shape("XPENDING IDLE, none of 10,000", "XPENDING s g IDLE 100000000 - + 10")
    yield shape("XINFO GROUPS", "XINFO GROUPS s")
    yield shape("XINFO CONSUMERS", "XINFO CONSUMERS s g")
    yield shape("XINFO STREAM FULL", "XINFO STREAM s FULL")
    yield shape("XINFO HELP", "XINFO HELP")
    yield shape("XGROUP HELP", "XGROUP HELP")
    yield shape("XSETID", f"XSETID s {length}")
    yield shape("XTRIM of nothing", f"XTRIM s MAXLEN {length}")
    yield shape("XGROUP SETID", "XGROUP SETID s second {id}")
    yield shape("XGROUP CREATE and DESTROY", ["XGROUP CREATE s new{n} $", "XGROUP DESTROY s new{n}"])
    pair = ["XGROUP CREATECONSUMER s g new{n}", "XGROUP DELCONSUMER s g new{n}"]
    yield shape("XGROUP CREATECONSUMER and DELCONSUMER", pair)
    yield shape("COPY of a stream, 10,000 pending", "COPY s copy REPLACE")
    claimant = {"to": consumers}
    yield shape("XCLAIM", "XCLAIM s g consumer{to} 0 {id}", **claimant)
    yield shape("XCLAIM of 10", "XCLAIM s g consumer{to} 0 {ids}", ids=some_ids, **claimant)
    yield shape("XCLAIM of 10 JUSTID", "XCLAIM s g consumer{to} 0 {ids} JUSTID", ids=some_ids, **claimant)
    yield shape("XAUTOCLAIM of 100", "XAUTOCLAIM s g consumer{to} 0 {id}", **claimant)
    yield shape("XAUTOCLAIM of 100 JUSTID", "XAUTOCLAIM s g consumer{to} 0 {id} JUSTID", **claimant)
    yield shape("XAUTOCLAIM, none idle", "XAUTOCLAIM s g consumer{to} 100000000 {id}", **claimant)
    rewind = ["XGROUP DESTROY s second", "XGROUP CREATE s second 0"]
    yield shape("XREADGROUP of 1", reading(1, group="second"), reset=rewind)
    request = "XREADGROUP GROUP second ann COUNT 100 NOACK STREAMS s >"
    yield shape("XREADGROUP of 100 NOACK", request, reset=rewind, most=length // 100)

    pending = draw.size(1000)
    held = [filling("s", pending, fields), "XGROUP CREATE s g 0", reading(pending)]
    request = ("XADD", "s", "MAXLEN", 100, "ACKED", "*", *fields)
    yield Shape("XADD MAXLEN ACKED, 1,000 pending", request, reset=["DEL s", *held], most=32)


def shapes(draw):
    small = ["sensor", draw.text(draw.size(12)), "reading", draw.randrange(10_000)]
    wide = [word for number in range(20) for word in (f"field{number}", draw.text(draw.size(10)))]
    yield from entry_shapes(draw, "2 fields", small, draw.size(10_000))
    yield from entry_shapes(draw, "20 fields", wide, draw.size(2000))
    yield from entry_shapes(draw, "1,000 bytes", ["payload", draw.text(draw.size(1000))], draw.size(2000))
    yield from removal_shapes(draw, small)
    yield from group_shapes(draw, small)
