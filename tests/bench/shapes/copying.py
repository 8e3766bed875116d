"""COPY of every type. The timed request also frees the copy that it replaces."""

from shape import Shape, chunked


def collections(draw, count):
    names = lambda: (f"member:{i}" for i in range(count))
    yield "list", lambda: chunked("RPUSH source", names())
    yield "hash", lambda: chunked("HSET source", ((name, draw.text(16)) for name in names()))
    yield "set", lambda: chunked("SADD source", names())
    yield "set of integers", lambda: chunked("SADD source", range(count))
    yield "sorted set", lambda: chunked("ZADD source", ((draw.random(), name) for name in names()))
    yield "stream", lambda: (f"XADD source * name {name} kind 7" for name in names())


def shapes(draw):
    shape = lambda name, setup: Shape(f"COPY, {name}", "COPY source copy REPLACE", setup)
    for nominal in 100, 50_000:
        for kind, setup in collections(draw, draw.size(nominal)):
            yield shape(f"{kind} of {nominal:,}", setup)
    count = draw.size(1_000_000)
    yield shape("list of 1,000,000", lambda: chunked("RPUSH source", (f"e:{i}" for i in range(count))))
    for kind, setup in collections(draw, draw.size(50_000)):
        yield Shape(f"COPY with a replica, {kind} of 50,000", "COPY source copy REPLACE", setup, way="primary", most=4)
    count = draw.size(5000)
    yield shape("list of 5,000 of 1 KB", lambda: chunked("RPUSH source", (draw.text(1000) for _ in range(count))))
    long_names = lambda: chunked("ZADD source", ((i, draw.text(36)) for i in range(count)))
    yield shape("sorted set of 5,000 of 36 B", long_names)
    expiring = lambda: (f"HSETEX source EX {10_000 + i} FIELDS 1 field:{i} value" for i in range(count))
    yield shape("hash of 5,000 with TTLs", expiring)
    for nominal in 32, 1_000_000:
        yield shape(f"string of {nominal:,} B", ("SET", "source", draw.text(draw.size(nominal))))
    yield Shape("COPY to another database", "COPY source copy DB 1 REPLACE", "HSET source name value")
