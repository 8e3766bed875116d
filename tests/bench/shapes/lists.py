"""Lists, with the blocking forms where they need not wait."""

from shape import Shape, chunked


def elements(draw, count):
    """Of mixed lengths, as real ones are."""
    return [b"e:%d:%s" % (i, draw.text(draw.randrange(8))) for i in range(count)]


def of_size(draw, nominal):
    count = draw.size(nominal)
    items = elements(draw, count)
    setup = lambda: chunked("RPUSH list", items)
    shape = lambda name, request, **rest: Shape(f"{name}, {nominal:,}", request, setup, keeps=True, **rest)
    new, known = lambda: draw.text(12), lambda: draw.choice(items)
    yield shape("LLEN", "LLEN list")
    yield shape("LINDEX", "LINDEX list {at}", at=count)
    yield shape("LINDEX -1", "LINDEX list -1")
    yield shape("LRANGE of the first 10", "LRANGE list 0 9")
    yield shape("LRANGE of the last 100", "LRANGE list -100 -1")
    yield shape("LRANGE of all", "LRANGE list 0 -1")
    yield shape("LPOS", "LPOS list {known}", known=known)
    yield shape("LPOS RANK -1", "LPOS list {known} RANK -1", known=known)
    yield shape("LPOS COUNT 0 MAXLEN", "LPOS list {known} COUNT 0 MAXLEN 1000", known=known)
    yield shape("LINSERT and LREM", ["LINSERT list BEFORE {known} {new}", "LREM list 1 {new}"], known=known, new=new)
    yield shape("RPUSH and LREM -1", ["RPUSH list {new}", "LREM list -1 {new}"], new=new)
    yield shape("LREM of an absent element", "LREM list 0 {new}", new=new)
    yield shape("LPUSH and LPOP", ["LPUSH list {new}", "LPOP list"], new=new)
    yield shape("RPUSH and RPOP", ["RPUSH list {new}", "RPOP list"], new=new)
    yield shape("LPUSHX and RPOP", ["LPUSHX list {new}", "RPOP list"], new=known)
    yield shape("RPUSHX and LPOP", ["RPUSHX list {new}", "LPOP list"], new=known)
    yield shape("RPUSH and BLPOP", ["RPUSH list {new}", "BLPOP none list 0"], new=known)
    yield shape("LPUSH and BRPOP", ["LPUSH list {new}", "BRPOP none list 0"], new=known)
    yield shape("LPUSH and LTRIM", ["LPUSH list {new}", f"LTRIM list 0 {count - 1}"], new=known)
    yield shape("LSET", "LSET list {at} {new}", at=count, new=known)
    yield shape("RPOPLPUSH", "RPOPLPUSH list list")
    yield shape("BRPOPLPUSH", "BRPOPLPUSH list list 0")
    yield shape("LMOVE there and back", ["LMOVE list other LEFT RIGHT", "LMOVE other list LEFT RIGHT"])
    yield shape("BLMOVE", "BLMOVE list list LEFT RIGHT 0")
    many = lambda: elements(draw, 100)
    yield shape("RPUSH and LPOP of 100", ["RPUSH list {many}", "LPOP list 100"], many=many)
    yield shape("LPUSH and RPOP of 100", ["LPUSH list {many}", "RPOP list 100"], many=many)
    few = lambda: elements(draw, 10)
    yield shape("RPUSH and LMPOP of 10", ["RPUSH list {few}", "LMPOP 2 none list LEFT COUNT 10"], few=few)
    yield shape("LPUSH and BLMPOP of 10", ["LPUSH list {few}", "BLMPOP 0 2 none list RIGHT COUNT 10"], few=few)


def removals(draw):
    count = draw.size(1_000_000)
    setup = lambda: chunked("RPUSH source", (f"e:{i}" for i in range(count)))
    fresh = {"keeps": True, "before": "COPY source list REPLACE", "most": 1}
    yield Shape("LTRIM to 10, 1,000,000", "LTRIM list 0 9", setup, **fresh)
    script = "return redis.call('LTRIM', KEYS[1], 0, 9)"
    yield Shape("LTRIM to 10 in a script, 1,000,000", ("EVAL", script, 1, "list"), setup, **fresh)
    yield Shape("LTRIM by half in MULTI, 1,000,000", ["MULTI", f"LTRIM list {count // 2} -1", "EXEC"], setup, **fresh)

    length = draw.size(10_000)
    mixed = lambda: chunked("RPUSH source", (f"e:{draw.randrange(10)}" for _ in range(length)))
    fresh = {"keeps": True, "before": "COPY source list:{n} REPLACE", "most": 8}
    yield Shape("LREM of a tenth, 10,000", "LREM list:{n} 0 e:3", mixed, **fresh)
    yield Shape("LREM of 500 from the end, 10,000", "LREM list:{n} -500 e:3", mixed, **fresh)


def shapes(draw):
    for nominal in 10, 100, 50_000:
        yield from of_size(draw, nominal)
    yield from removals(draw)

    count = draw.size(1000)
    numbers = lambda: chunked("RPUSH list", (draw.randrange(10**9) for _ in range(count)))
    yield Shape("LRANGE of all, 1,000 integers", "LRANGE list 0 -1", numbers)
    yield Shape("LPOS of an absent one, 1,000 integers", "LPOS list 7", numbers, null=True)
    for length in 200, 2000:
        text = lambda: draw.text(length)  # noqa: B023
        long = lambda: chunked("RPUSH list", (text() for _ in range(count)))  # noqa: B023
        yield Shape(f"LRANGE of 100, 1,000 of {length} B", "LRANGE list 400 499", long)
        yield Shape(f"LPOS of an absent one, 1,000 of {length} B", "LPOS list {text}", long, null=True, text=text)
        yield Shape(f"LPUSH and RPOP, 1,000 of {length} B", ["LPUSH list {text}", "RPOP list"], long, text=text)
    yield Shape(
        "RPUSH of 1,000 to a new list", "RPUSH list:{n} {many}", before="DEL list:{n}", many=elements(draw, count)
    )
