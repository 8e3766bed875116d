"""Sorted sets: small and large, with whole and fractional scores, and with one score for ranges of names."""

from shape import Shape, chunked

SCORE_LIMIT = 1_000_000


def shapes(draw):
    for nominal, kind in [(10, "names"), (100, "integers"), (100, "names"), (1000, "long names"), (50_000, "names")]:
        yield from shapes_of(draw, draw.size(nominal), kind, f"{nominal:,} {kind}", is_large=nominal > 2000)
    for nominal in 100, 50_000:
        yield from shapes_by_name(draw, draw.size(nominal), f"{nominal:,} words")


def shapes_of(draw, count, kind, label, is_large):
    """a and b share about half of their members, as does the plain set. Integers also have whole scores."""
    spelling = {"integers": "{}", "names": "user:{}", "long names": "session:{:032x}"}[kind]
    pool = [spelling.format(number) for number in draw.sample(range(1_000_000), 2 * count)]

    def score():
        return draw.randrange(SCORE_LIMIT) if kind == "integers" else round(draw.uniform(0, SCORE_LIMIT), 3)

    sets = {key: [(score(), name) for name in draw.sample(pool, count)] for key in "ab"}
    names, plain = [name for _, name in sets["a"]], draw.sample(pool, count)
    absent = sorted(set(pool) - set(names))
    tenth, most = max(count // 10, 2), max(1, min(512, 20_000 // count))

    def data():
        yield [chunked(f"ZADD {key}", pairs) for key, pairs in sets.items()]
        yield chunked("SADD plain", plain)

    def scores_of_ten():
        low = draw.randrange(SCORE_LIMIT)
        return [low, low + 10 * SCORE_LIMIT // count]

    def ranks_of_ten():
        first = draw.randrange(max(count - 10, 1))
        return [first, first + 9]

    def shape(name, request, **settings):
        values = {"member": lambda: draw.choice(names), "score": score}
        return Shape(f"{name}, {label}", request, data, **{"keeps": True} | values | settings)

    yield shape("ZSCORE", "ZSCORE a {member}")
    yield shape("ZMSCORE of 20", "ZMSCORE a {some}", some=lambda: draw.choices(names, k=20))
    yield shape("ZRANK", "ZRANK a {member}")
    yield shape("ZREVRANK with its score", "ZREVRANK a {member} WITHSCORE")
    yield shape("ZCOUNT", "ZCOUNT a {score} +inf")
    yield shape("ZRANGE of 10", "ZRANGE a {ranks}", ranks=ranks_of_ten)
    yield shape("ZRANGE of all", "ZRANGE a 0 -1")
    yield shape("ZRANGE of all with scores", "ZRANGE a 0 -1 WITHSCORES")
    yield shape("ZREVRANGE of the top 10 with scores", "ZREVRANGE a 0 9 WITHSCORES")
    yield shape("ZRANGEBYSCORE of 10", "ZRANGEBYSCORE a {scores}", scores=scores_of_ten)
    yield shape("ZRANGEBYSCORE of the first", "ZRANGEBYSCORE a -inf {score} LIMIT 0 1")
    yield shape("ZREVRANGEBYSCORE with LIMIT", f"ZREVRANGEBYSCORE a +inf -inf LIMIT {tenth} 10")
    yield shape("ZSCAN", "ZSCAN a 0 COUNT 100")
    yield shape("ZRANDMEMBER", "ZRANDMEMBER a")
    yield shape("ZRANDMEMBER of a tenth with scores", f"ZRANDMEMBER a {tenth} WITHSCORES")
    yield shape("ZRANDMEMBER of 100 with repeats", "ZRANDMEMBER a -100")
    for command in "ZUNION", "ZINTER", "ZDIFF":
        yield shape(command, f"{command} 2 a b")
        yield shape(f"{command}STORE", f"{command}STORE result 2 a b")
    yield shape("ZUNION with weights and scores", "ZUNION 2 a b WEIGHTS 2 0.5 AGGREGATE MAX WITHSCORES")
    yield shape("ZINTERSTORE with a plain set", "ZINTERSTORE result 2 a plain WEIGHTS 0 1")
    yield shape("ZINTERCARD", "ZINTERCARD 2 a b")
    yield shape("ZINTERCARD with LIMIT", "ZINTERCARD 2 a b LIMIT 10")
    yield shape("ZRANGESTORE of half", f"ZRANGESTORE result a 0 {count // 2}")
    if is_large:
        yield shape("ZCARD", "ZCARD a")

    # Each request of these has a sorted set of its own.
    copy = {"before": "ZRANGESTORE own:{n} a 0 -1", "most": most}
    words = [word for pair in sets["a"] for word in pair]
    yield shape("ZADD of all", "ZADD own:{n} {all}", all=words, before="DEL own:{n}", most=most)
    added = [word for name in absent[:tenth] for word in (score(), name)]
    yield shape("ZADD of a tenth", "ZADD own:{n} {some}", some=added, **copy)
    yield shape("ZREM of a tenth", "ZREM own:{n} {some}", some=names[:tenth], **copy)
    yield shape("ZREMRANGEBYRANK of half", f"ZREMRANGEBYRANK own:{{n}} {count // 4} {3 * count // 4}", **copy)
    yield shape("ZREMRANGEBYSCORE of a tenth", f"ZREMRANGEBYSCORE own:{{n}} -inf {SCORE_LIMIT // 10}", **copy)
    yield shape("ZPOPMAX of a tenth", f"ZPOPMAX own:{{n}} {tenth}", **copy)
    yield shape("ZMPOP of a tenth", f"ZMPOP 2 absent own:{{n}} MIN COUNT {tenth}", **copy)

    yield shape("ZADD and ZREM", ["ZADD a {score} {new}", "ZREM a {new}"], new=lambda: draw.choice(absent))
    yield shape("ZADD with GT", "ZADD a GT CH {score} {member}")
    yield shape("ZADD of two new scores", ["ZADD a {score} {member}", "ZADD a {other} {member}"], other=score)
    yield shape("ZINCRBY", "ZINCRBY a 1 {member}")
    lowest, highest = "ZADD a -1 job", f"ZADD a {1000 * SCORE_LIMIT} job"
    yield shape("ZADD and ZPOPMIN", [lowest, "ZPOPMIN a"])
    yield shape("ZADD and BZPOPMAX", [highest, "BZPOPMAX a 1"])
    if is_large:
        yield shape("ZADD and BZPOPMIN", [lowest, "BZPOPMIN a 1"])
        yield shape("ZADD and BZMPOP", [lowest, "BZMPOP 0.5 2 absent a MIN"])


def shapes_by_name(draw, count, label):
    words = sorted({draw.text(draw.randrange(4, 14)) for _ in range(count)})

    def data():
        return chunked("ZADD words", ((0, word) for word in draw.sample(words, len(words))))

    def ten():
        first = draw.randrange(len(words) - 10)
        return [b"[" + words[first], b"(" + words[first + 10]]

    def shape(name, request, **settings):
        return Shape(f"{name}, {label}", request, data, keeps=True, **settings)

    yield shape("ZRANGEBYLEX of 10", "ZRANGEBYLEX words {ends}", ends=ten)
    yield shape("ZREVRANGEBYLEX of 10", "ZREVRANGEBYLEX words {ends}", ends=lambda: ten()[::-1])
    yield shape("ZRANGE BYLEX with LIMIT", "ZRANGE words {start} + BYLEX LIMIT 0 10", start=lambda: ten()[0])
    yield shape("ZLEXCOUNT", "ZLEXCOUNT words {ends}", ends=ten)
    yield shape("ZRANK", "ZRANK words {word}", word=lambda: draw.choice(words))
    yield shape("ZADD and ZREM", ["ZADD words 0 {word}", "ZREM words {word}"], word=lambda: draw.text(15))
    yield shape("ZREMRANGEBYLEX of a quarter", "ZREMRANGEBYLEX own:{n} [a (n",
                before="ZRANGESTORE own:{n} words 0 -1", most=max(1, 20_000 // count))  # fmt: skip
