"""Lapse has the other servers' commands, options, directives and INFO fields, or the docs list them as missing."""

import fnmatch
import re

import pytest

from nodes import LOOPBACK, ROOT
from resp import Error, pairs

SERVERS = ["redis-7.4", "valkey-9.1", "redis-8"]
UNTRIED = ["shutdown", "client|reply", "bgsave"]  # they get no reply, or one that depends on timing
SAMPLE_KEYS = {
    "hash": ["HSET k 1 1"],
    "list": ["RPUSH k 1"],
    "set": ["SADD k 1"],
    "sorted-set": ["ZADD k 1 1"],
    "geo": ["GEOADD k 1 1 1"],
    "stream": ["XADD k 1 1 1", "XGROUP CREATE k 1 0"],
}


def documented(heading):
    """The names and patterns in backquotes under a heading of compatibility.md."""
    section = (ROOT / "docs/compatibility.md").read_text().split(f"# {heading}\n")[1].split("\n#")[0]
    return re.findall("`([^`]+)`", section.lower())


def is_listed(name, patterns):
    """A command stands for its subcommands and options too."""
    name = name.lower().replace("|", " ")
    return any(fnmatch.fnmatch(name, pattern) or name.startswith(f"{pattern} ") for pattern in patterns)


def lacks_of(server):
    return documented("Not supported") + (documented("Only in Redis 8.8") if server == "redis-8" else [])


def commands_in(docs):
    for name, fields in pairs(docs).items():
        yield name.decode(), pairs(fields)
        yield from commands_in(pairs(fields).get(b"subcommands", []))


def spellings(argument, values):
    """Yields (token, words): first the argument's shortest form, with no token, then a form for each token in it."""
    fields = pairs(argument)
    kind, parts = fields[b"type"], fields.get(b"arguments", [])
    if kind == b"block":
        forms = list(sequences(parts, values))
    elif kind == b"oneof":
        forms = [form for part in parts for form in spellings(part, values)]
    else:
        forms = [(None, [] if kind == b"pure-token" else [values.get(fields[b"name"], values.get(kind, 1))])]
    head = [fields[b"token"].decode()] if b"token" in fields else []
    yield None, head + forms[0][1]
    if head:
        yield head[0], head + forms[0][1]
    yield from ((token, head + words) for token, words in forms if token)


def sequences(arguments, values):
    """As `spellings`, for a row of arguments. One that is optional is left out unless it holds the token."""
    forms = [list(spellings(argument, values)) for argument in arguments]
    least = [[] if "optional" in pairs(a).get(b"flags", []) else f[0][1] for a, f in zip(arguments, forms, strict=True)]
    yield None, [word for words in least for word in words]
    for at, each in enumerate(forms):
        for token, words in each[1:]:
            yield token, [word for part in [*least[:at], words, *least[at + 1 :]] for word in part]


def replies_to_options(node, name, fields):
    """Each request gets a key of its type, and a connection of its own, since it may change or close that."""
    values = {b"key": "k", b"host": LOOPBACK, b"port": node.port, b"encoding": "u8", b"protover": 2}
    values[b"timeout"] = 0.001 if fields[b"group"] in (b"list", b"sorted-set") else 1
    setup = ["FLUSHALL", *SAMPLE_KEYS.get(fields[b"group"].decode(), [] if name == "migrate" else ["SET k 1"])]
    for token, words in list(sequences(fields.get(b"arguments", []), values))[1:]:
        with node.connect() as connection:
            connection.pipeline(map(str.split, setup))
            yield token, connection.call(*name.split("|"), *words)


@pytest.mark.parametrize("server", SERVERS)
def test_every_command_and_option_works_or_is_listed_as_missing(primary, start_oracle, server):
    oracle, lacks = start_oracle(server), lacks_of(server)
    known = {name.decode() for name in primary.call("COMMAND", "LIST")}
    missing, tried = [], 0
    for name, fields in commands_in(oracle.call("COMMAND", "DOCS")):
        if name not in known:
            missing.append(name)
        elif name not in UNTRIED:
            both = zip(replies_to_options(primary, name, fields), replies_to_options(oracle, name, fields), strict=True)
            for (token, ours), (_, theirs) in both:
                tried += not isinstance(theirs, Error)
                if isinstance(ours, Error) and not isinstance(theirs, Error):
                    missing.append(f"{name} {token}")
    assert ", ".join(sorted(name for name in missing if not is_listed(name, lacks))) == ""
    assert tried > 300


@pytest.mark.parametrize("server", SERVERS)
def test_a_file_that_gives_every_directive_its_default_starts_a_node(start, start_oracle, tmp_path, server):
    defaults = pairs(start_oracle(server).call("CONFIG", "GET", "*"))
    lines = [b'%s "%s"\n' % pair for pair in defaults.items() if pair not in [(b"replicaof", b""), (b"slaveof", b"")]]
    (tmp_path / "all.conf").write_bytes(b"".join(lines))
    node = start(tmp_path / "all.conf", dir=tmp_path)
    assert defaults.keys() - pairs(node.call("CONFIG", "GET", "*")).keys() == set()


def test_info_has_the_fields_of_redis_in_their_forms_or_they_are_listed_as_missing(primary, start_oracle):
    ours, theirs, lacks = primary.info("default"), start_oracle().info("default"), documented("INFO")
    assert ", ".join(name for name in theirs.keys() - ours.keys() if not is_listed(name, lacks)) == ""

    def form(value):
        return re.sub(r"^-?\d+(\.\d+)?[BKMGT]?", "", str(value))

    numbers = [name for name in theirs.keys() & ours.keys() if form(theirs[name]) in ("", "%")]
    assert {name: form(ours[name]) for name in numbers} == {name: form(theirs[name]) for name in numbers}
