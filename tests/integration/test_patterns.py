"""LAPSE PATTERNS."""

import random
import string
import uuid

import pytest

from data import fill, names
from nodes import wait_until
from resp import error_code, pairs


def rows_of(connection):
    rows = [
        {name.decode(): value for name, value in pairs(row).items()} for row in connection.call("LAPSE", "PATTERNS")
    ]
    assert [row["bytes"] for row in rows] == sorted((row["bytes"] for row in rows), reverse=True)
    return {row["pattern"].decode(): row for row in rows}


def settled_rows(node):
    wait_until(lambda: node.info("stats")["patterns_age_ms"] == 0, "a pass over the unchanged keys")
    return rows_of(node)


def key_counts(rows):
    return {pattern: row["keys"] for pattern, row in rows.items()}


def word(draw):
    return "".join(draw.choices(string.ascii_lowercase[6:], k=draw.randint(5, 9)))


def bytes_of(node, keys):
    return sum(node.pipeline(("MEMORY", "USAGE", key) for key in keys))


def test_variable_parts_are_found(primary):
    draw = random.Random(1)
    makers = {
        "page:*:html": lambda n: f"page:{n}:html",
        "session:*": lambda n: f"session:{uuid.UUID(int=draw.getrandbits(128))}",
        "etag/*/body": lambda n: f"etag/{draw.randbytes(20).hex()}/body",
        "job-*": lambda n: f"job-{uuid.UUID(int=draw.getrandbits(128))}",
        "rate:*:*": lambda n: f"rate:10.0.{n}.7:2026-01-{n}",
        "player*": lambda n: f"player{n}",
        "user:*:cart": lambda n: f"user:{word(draw)}:cart",
        "url:*:gzip": lambda n: f"url:/{word(draw)}/{word(draw)}?q={n}:gzip",
        "raw:*": lambda n: b"raw:\xff" + draw.randbytes(16),
        "long:*": lambda n: f"long:{'x' * 5000}{n}",
        "größe:*": lambda n: f"größe:{n - 50}",
        r"odd\[\*]:*": lambda n: f"odd[*]:{n}",
    }
    assert rows_of(primary) == {}
    for make in makers.values():
        primary.pipeline(("SET", make(n), "v") for n in range(100))
    primary.call("SET", "settings", "v")
    rows = rows_of(primary)
    assert key_counts(rows) == dict.fromkeys(makers, 100) | {"settings": 1}
    for pattern, row in rows.items():
        assert row["bytes"] == bytes_of(primary, primary.call("KEYS", pattern)), pattern
    primary.call("FLUSHALL")
    assert not any(key_counts(rows_of(primary)).values())


def test_ttls_and_reads_are_counted_by_pattern(primary):
    pages = names("page", 40)
    fill(primary, pages[:10])
    fill(primary, pages[10:], "EX", 1000)
    fill(primary, names("other", 5))
    primary.pipeline(("GET", key) for key in [*pages[:20], *pages[:5], *names("absent", 7)])
    rows = rows_of(primary)
    page = rows["page:*"]
    assert (float(page["no_ttl_share"]), float(page["never_read_share"]), page["hits"]) == (0.25, 0.5, 25)
    assert (float(rows["other:*"]["never_read_share"]), rows["other:*"]["hits"]) == (1, 0)
    assert (rows["absent:*"]["keys"], rows["absent:*"]["misses"]) == (0, 7)

    primary.call("DEL", *pages[:10])
    fill(primary, pages[:10])
    primary.call("CONFIG", "RESETSTAT")
    rows = rows_of(primary)
    assert (float(rows["page:*"]["never_read_share"]), rows["page:*"]["hits"]) == (0.75, 0)
    assert "absent:*" not in rows


def test_reads_on_a_replica_count(primary, replica):
    fill(primary, names("page", 20))
    replica.catch_up(primary)

    def is_counted():
        # A replica reports only once its primary has told it which keys are sampled.
        replica.pipeline(("GET", key) for key in names("page", 30)[10:])
        row = rows_of(primary)["page:*"]
        return row["hits"] and row["misses"] and float(row["never_read_share"]) == 0.5

    wait_until(is_counted, "the replica's report")


def test_evictions_are_counted(start):
    node = start(maxmemory=2 << 20, maxmemory_policy="volatile-lru")
    fill(node, names("kept", 100))
    fill(node, names("page", 1500), "EX", 1000, value_bytes=4000)
    rows = rows_of(node)
    assert rows["kept:*"]["evictions"] == 0
    assert rows["page:*"]["evictions"] == pytest.approx(node.info()["evicted_keys"], rel=0.25)


def test_large_patterns_are_measured_among_countless_small_ones(primary):
    draw = random.Random(2)
    groups = {
        "page:*:html": [(f"page:{n}:html", int(min(draw.paretovariate(1.2) * 20, 50_000))) for n in range(15_000)],
        "user:*:cart": [(f"user:{word(draw)}:cart", 10) for _ in range(15_000)] + [("user:ann:cart", 400_000)],
        "flag:*": [(f"flag:{n}", 1) for n in range(25_000)],
        "report:*": [(f"report:{n}", 250_000) for n in range(3)],
        "leaderboard": [("leaderboard", 700_000)],
    }
    noise = [(":".join(word(draw) for _ in range(draw.randint(1, 12))), 1) for _ in range(10_000)]
    for group in [noise, *groups.values()]:
        primary.pipeline(("SET", key, "v" * size) for key, size in group)
    rows = settled_rows(primary)
    for pattern, group in groups.items():
        assert rows[pattern]["bytes"] == pytest.approx(bytes_of(primary, {key for key, _ in group}), rel=0.1), pattern
        assert rows[pattern]["keys"] == pytest.approx(len(group), rel=0.1), pattern
    info = primary.info()
    assert info["patterns_sampled_keys"] < info["patterns_scanned_keys"] == primary.call("DBSIZE")


def test_combinations_of_words_that_do_not_fit_keep_their_starts(primary):
    draw = random.Random(3)
    words = [word(draw) for _ in range(12)]
    fill(primary, [f"mix:{a}:{b}:{c}".encode() for a in words for b in words for c in words])
    fill(primary, names("page", 200))
    rows = rows_of(primary)
    assert len(rows) <= 100 and rows.pop("page:*")["keys"] == 200
    assert rows and all(pattern.startswith("mix:") for pattern in rows)


@pytest.mark.parametrize(
    ("rules", "shown"),
    [
        (["~*"], {"page:*", "secret:*"}),
        (["%R~page:*", "%W~secret:*"], {"page:*"}),
        (["~page:?", "~secret:1*"], set()),
        (["~page:", "~secret:[^2]*"], set()),
    ],
)
def test_a_user_sees_only_patterns_of_which_it_may_read_every_key(primary, rules, shown):
    fill(primary, names("page", 30) + names("secret", 30))
    primary.call("ACL", "SETUSER", "ann", "on", ">pw", "+@all", *rules)
    ann = primary.connect()
    ann.call("AUTH", "ann", "pw")
    assert set(rows_of(ann)) == shown
    primary.call("ACL", "SETUSER", "ann", "-@admin")
    assert error_code(ann.call("LAPSE", "PATTERNS")) == "NOPERM"


def test_a_rule_that_excludes_some_bytes_shows_no_pattern_with_a_star_there(primary):
    fill(primary, names("secret", 30))
    primary.call("ACL", "SETUSER", "ann", "on", ">pw", "+@all", "~*[^0-9]")
    ann = primary.connect()
    ann.call("AUTH", "ann", "pw")
    assert rows_of(primary) and not rows_of(ann)
