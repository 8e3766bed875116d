"""Subscribing, publishing and MONITOR."""

from shape import Shape, chunked


def shapes(draw):
    names = [f"news:{i}" for i in range(draw.size(1000))]
    some = names[:100]
    small, medium, large = (draw.text(draw.size(size)) for size in (32, 4000, 100_000))
    crowd = draw.size(50)

    for kind, end in [("", ""), ("P", ":*"), ("S", "")]:
        subscribe, unsubscribe = f"{kind}SUBSCRIBE", f"{kind}UNSUBSCRIBE"
        name = f"{subscribe} and {unsubscribe}"
        yield Shape(name, [f"{subscribe} news:{{n}}{end}", f"{unsubscribe} news:{{n}}{end}"])
        many = [(subscribe, *(each + end for each in some)), unsubscribe]
        yield Shape(f"{name}, 100", many, replies=2 * len(some))

    for publish, subscribe in [("PUBLISH", "SUBSCRIBE news"), ("SPUBLISH", "SSUBSCRIBE news")]:
        yield Shape(f"{publish} to nobody", (publish, "news", small))
        yield Shape(f"{publish} to 1", (publish, "news", small), listeners=[subscribe])
        yield Shape(f"{publish} to 50", (publish, "news", small), listeners=[subscribe] * crowd)
    for size, message in [("4 KB", medium), ("100 KB", large)]:
        request = "PUBLISH", "news", message
        yield Shape(f"PUBLISH of {size} to nobody", request)
        yield Shape(f"PUBLISH of {size} to 1", request, listeners=["SUBSCRIBE news"])
        yield Shape(f"PUBLISH of {size} to 10", request, listeners=["SUBSCRIBE news"] * 10, most=32)
    request = "PUBLISH", "news:7:sport", small
    yield Shape("PUBLISH to 50, RESP3", request, listeners=[["HELLO 3", "SUBSCRIBE news:7:sport"]] * crowd)
    yield Shape("PUBLISH to 50 by a pattern", request, listeners=["PSUBSCRIBE news:*"] * crowd)
    prefixed = list(chunked("PSUBSCRIBE", (f"{name}:*" for name in names)))
    yield Shape("PUBLISH past 1,000 patterns", request, listeners=[prefixed])
    starred = list(chunked("PSUBSCRIBE", (f"*:{i}:sport" for i in range(len(names)))))
    yield Shape("PUBLISH past 1,000 patterns that start with *", request, listeners=[starred])
    yield Shape("PUBLISH, with a replica", request, way="primary")

    listeners = [list(chunked("SUBSCRIBE", names)), list(chunked("SSUBSCRIBE", names)), prefixed]
    for words in [
        "CHANNELS", "CHANNELS news:7*", "SHARDCHANNELS", "SHARDCHANNELS *7", "NUMSUB news:1 news:2",
        "SHARDNUMSUB news:1 news:2", "NUMPAT", "HELP",
    ]:  # fmt: skip
        yield Shape(f"PUBSUB {words}, 1,000 channels", f"PUBSUB {words}", listeners=listeners)
    yield Shape("PUBSUB NUMSUB of 100", ("PUBSUB", "NUMSUB", *some), listeners=listeners)

    yield Shape("MONITOR and RESET", ["MONITOR", "RESET"], most=32)
    yield Shape("SET of 4 KB of text, with MONITOR", ("SET", "key", medium), listeners=["MONITOR"])
    yield Shape(
        "SET of 4 KB of bytes, with MONITOR", ("SET", "key", draw.randbytes(len(medium))), listeners=["MONITOR"]
    )
    yield Shape("SET, with 10 MONITORs", ("SET", "key", small), listeners=["MONITOR"] * 10)
