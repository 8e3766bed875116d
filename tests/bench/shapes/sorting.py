"""SORT and SORT_RO."""

from shape import Shape, chunked


def of_size(draw, nominal):
    ids = draw.sample(range(10**7), draw.size(nominal))

    def setup():
        yield chunked("RPUSH ids", ids)
        yield chunked("SADD set", ids)
        yield chunked("ZADD ranked", ((draw.random(), each) for each in ids))
        yield chunked("RPUSH prices", (f"{draw.random() * 1000:.2f}" for _ in ids))
        yield chunked("RPUSH names", (b"customer:" + draw.text(8) for _ in ids))
        yield chunked("MSET", ((f"weight:{each}", draw.randrange(1000)) for each in ids))
        yield (("HSET", f"user:{each}", "name", draw.text(10), "age", draw.randrange(90)) for each in ids)

    for request in (
        "SORT ids",
        "SORT ids LIMIT 0 10",
        "SORT ids DESC STORE result",
        "SORT_RO set LIMIT 0 10 DESC",
        "SORT_RO prices",
        "SORT_RO names ALPHA",
        "SORT_RO names ALPHA LIMIT 0 10",
        "SORT_RO ids BY weight:* LIMIT 0 10",
        "SORT_RO ids BY absent:* LIMIT 0 10",
        "SORT_RO ids BY user:*->age GET # GET user:*->name",
        "SORT_RO ids BY user:*->name ALPHA LIMIT 0 10",
        "SORT_RO ids BY nosort GET weight:*",
        "SORT_RO ranked BY nosort LIMIT 0 10 GET user:*->name",
    ):
        yield Shape(f"{request}, {nominal:,}", request, setup, keeps=True)


def shapes(draw):
    for nominal in 20, 1000, 20_000:
        yield from of_size(draw, nominal)
