"""Sets of integers and of text, in the sizes at which the servers' encodings change."""

from shape import Shape, chunked


def shapes(draw):
    for nominal, kind in [(10, "names"), (100, "integers"), (100, "names"), (500, "integers"), (1000, "names"),
                          (50_000, "integers"), (50_000, "names")]:  # fmt: skip
        yield from shapes_of(draw, draw.size(nominal), kind, f"{nominal:,} {kind}", is_large=nominal > 2000)


def shapes_of(draw, count, kind, label, is_large):
    """The sets a, b and c each share about half of their members with each other. `few` is a part of a."""
    numbers = draw.sample(range(1_000_000), 2 * count)
    pool = numbers if kind == "integers" else [f"user:{number}" for number in numbers]
    sets = {key: draw.sample(pool, count) for key in "abc"}
    sets["few"] = sets["a"][:5]
    absent = sorted(set(pool) - set(sets["a"]))
    tenth = max(count // 10, 2)

    def data():
        return [chunked(f"SADD {key}", members) for key, members in sets.items()]

    def shape(name, request, **settings):
        values = {"member": lambda: draw.choice(sets["a"]), "new": lambda: draw.choice(absent)}
        return Shape(f"{name}, {label}", request, data, **{"keeps": True} | values | settings)

    yield shape("SISMEMBER", "SISMEMBER a {any}", any=lambda: draw.choice(pool))
    yield shape("SMISMEMBER of 10", "SMISMEMBER a {some}", some=lambda: draw.choices(pool, k=10))
    yield shape("SMISMEMBER of 100", "SMISMEMBER a {some}", some=lambda: draw.choices(pool, k=100))
    yield shape("SMEMBERS", "SMEMBERS a")
    yield shape("SSCAN", "SSCAN a 0 COUNT 100")
    yield shape("SRANDMEMBER", "SRANDMEMBER a")
    yield shape("SRANDMEMBER of a tenth", f"SRANDMEMBER a {tenth}")
    yield shape("SRANDMEMBER of 100 with repeats", "SRANDMEMBER a -100")
    for command in "SINTER", "SUNION", "SDIFF":
        yield shape(command, f"{command} a b")
        yield shape(f"{command}STORE", f"{command}STORE result a b")
    yield shape("SINTER of three", "SINTER a b c")
    yield shape("SINTER with a set of 5", "SINTER a few")
    yield shape("SDIFF of a set of 5", "SDIFF a few")
    yield shape("SINTERCARD", "SINTERCARD 2 a b")
    yield shape("SINTERCARD with LIMIT", "SINTERCARD 2 a b LIMIT 10")
    yield shape("SADD of a member that is there", "SADD a {member}")
    yield shape("SADD and SREM", ["SADD a {new}", "SREM a {new}"])
    yield shape("SMOVE and back", ["SMOVE a other {member}", "SMOVE other a {member}"])
    if is_large:
        yield shape("SSCAN with MATCH", "SSCAN a 0 MATCH *99* COUNT 1000")
        yield shape("SCARD", "SCARD a")

    # Each request of these has a set of its own.
    most = max(1, min(512, 20_000 // count))
    copy = {"before": "SUNIONSTORE own:{n} a", "most": most}
    yield shape("SADD of all", "SADD own:{n} {all}", all=sets["a"], before="DEL own:{n}", most=most)
    yield shape("SADD of a tenth", "SADD own:{n} {some}", some=draw.sample(absent, tenth), **copy)
    yield shape("SREM of a tenth", "SREM own:{n} {some}", some=sets["a"][:tenth], **copy)
    yield shape("SPOP of a tenth", f"SPOP own:{{n}} {tenth}", **copy)
    if is_large:
        yield shape("SPOP", "SPOP a", before="SADD a {fresh}", fresh=2**40, keeps=False)
    else:
        yield shape("SPOP of nine tenths", f"SPOP own:{{n}} {count - tenth}", **copy)
        yield shape("SPOP", "SPOP own:{n}", **copy)
