"""The filters and fields of CLIENT LIST and CLIENT KILL, CLIENT CAPA, and the availability zone, beside Valkey's."""

import random

import pytest

from nodes import LOOPBACK, wait_until
from resp import Error, encode, error_code, pairs


@pytest.fixture(params=["lapse", "valkey"])
def start_either(request, start, start_oracle):
    return start if request.param == "lapse" else lambda **options: start_oracle("valkey-9.1", **options)


def parse(text):
    return [dict(field.split("=", 1) for field in line.split()) for line in text.decode().splitlines()]


HABITS = [
    ["CLIENT SETNAME ann", "SELECT 1", "CLIENT CAPA redirect"],
    ["CLIENT SETNAME ann", "CLIENT SETINFO LIB-NAME py", "CLIENT SETINFO LIB-VER 1", "CLIENT NO-TOUCH ON"],
    ["AUTH app secret", "CLIENT SETINFO LIB-NAME go", "CLIENT NO-EVICT ON", "CLIENT NO-TOUCH ON"],
    ["CLIENT SETNAME bob", "SUBSCRIBE news"],
    ["READONLY", "CLIENT TRACKING ON BCAST", "MULTI"],
    [],
]
VALUES = {
    "TYPE": ["normal", "pubsub", "primary", "none"],
    "USER": ["default", "app", "nobody"],
    "NAME": ["ann", "bob", "ANN", ""],
    "LIB-NAME": ["py", "go", ""],
    "LIB-VER": ["1", "2"],
    "DB": ["0", "1", "16", "x"],
    "FLAGS": ["N", "T", "eT", "P", "rx", "tB", "A", "", "Z"],
    "CAPA": ["r", "", "x"],
    "IP": [LOOPBACK, "127.0.0"],
    "MAXAGE": ["1000", "0", "x"],
    "IDLE": ["1000", "-1"],
    "SKIPME": ["yes", "no", "maybe"],
}


class Crowd:
    """A node's clients, one for each habit. They go by their place in `ids`, which is the same on both servers."""

    def __init__(self, node):
        self.node = node
        node.call("ACL", "SETUSER", "app", "on", ">secret", "+@all")
        self.ids = [node.call("CLIENT", "ID")]
        for habit in HABITS:
            self.ids.append(node.connect().pipeline(line.split() for line in ["CLIENT ID", *habit])[0])
        self.clients = parse(node.call("CLIENT", "LIST"))

    def words(self, filters):
        for name, value in filters:
            yield name
            if name.endswith("ID"):
                yield from (self.ids[place] for place in value)
            else:
                yield self.clients[value][name.removeprefix("NOT-").lower()] if name.endswith("ADDR") else value

    def select(self, filters):
        reply = self.node.call("CLIENT", "LIST", *self.words(filters))
        return reply if isinstance(reply, Error) else sorted(self.ids.index(int(each["id"])) for each in parse(reply))


def random_filters(chance):
    for name in chance.sample([*VALUES, "ID", "ADDR", "LADDR"], chance.randint(1, 3)):
        places = chance.sample(range(len(HABITS) + 1), chance.randint(1, 4))
        value = places if name == "ID" else places[0] if name.endswith("ADDR") else chance.choice(VALUES[name])
        is_negated = name not in ["MAXAGE", "IDLE", "SKIPME"] and chance.random() < 0.5
        yield "NOT-" * is_negated + name, value


def test_random_filters_select_what_valkey_s_do(primary, start_oracle):
    ours, theirs, chance = Crowd(primary), Crowd(start_oracle("valkey-9.1")), random.Random(1)
    selections = set()
    for _ in range(1000):
        filters = list(random_filters(chance))
        selected = theirs.select(filters)
        assert ours.select(filters) == selected, filters
        selections.add(str(selected))
    assert len(selections) > 40
    shown = ["name", "flags", "capa", "db", "sub", "watch", "user", "lib-name", "lib-ver", "tot-net-in"]
    for one, other in zip(ours.clients[1:], theirs.clients[1:], strict=True):
        assert list(one) == list(other)
        assert [one[field] for field in shown] == [other[field] for field in shown]


def test_kill_takes_the_same_filters(start_either):
    crowd = Crowd(start_either())
    assert crowd.node.call("CLIENT", "KILL", "ID", *crowd.ids[:4], "NOT-FLAGS", "e") == 2
    assert error_code(crowd.node.call("CLIENT", "KILL", "NOT-NAME", "bob", "DB", "x")) == "ERR"
    assert crowd.node.call("CLIENT", "KILL", "NOT-NAME", "bob", "NOT-USER", "app") == 2
    assert crowd.select([]) == [0, 3, 4]


def test_maxage_spares_the_young_and_idle_the_busy(start_either):
    node = start_either()
    idle, busy = node.connect(), node.connect()
    ids = [each.call("CLIENT", "ID") for each in [idle, busy]]
    assert node.call("CLIENT", "KILL", "MAXAGE", 1000) == 0
    wait_until(lambda: busy.call("CLIENT", "KILL", "ID", *ids, "IDLE", 2, "SKIPME", "no"))
    assert idle.read_until_closed() == b""
    wait_until(lambda: node.call("CLIENT", "LIST", "ID", ids[1], "MAXAGE", 2))
    assert node.connect().call("CLIENT", "KILL", "NOT-ID", node.call("CLIENT", "ID"), "MAXAGE", 2, "SKIPME", "no") == 1
    assert busy.read_until_closed() == b""


def test_a_client_s_totals(start_either):
    connection = start_either().connect()
    commands = [["WATCH", "a", "b"], ["EVAL", "return redis.call('INCR', 'c')", 0], ["CLIENT", "INFO"]]
    [info] = parse([connection.call(*command) for command in commands][-1])
    assert int(info["tot-net-in"]) == sum(len(encode(*command)) for command in commands)
    assert (info["tot-net-out"], info["tot-cmds"], info["watch"]) == (str(len("+OK\r\n:1\r\n")), "3", "2")


def test_a_replica_redirects_the_clients_that_ask_for_it(start_either):
    primary, node = start_either(), start_either()
    redirect = f"REDIRECT {LOOPBACK}:{primary.port}"
    waiting, queueing, client = (node.connect() for _ in range(3))
    for each in [waiting, queueing, client]:
        assert each.pipeline([["CLIENT", "CAPA", "unheard-of", "REDIRECT"], ["GET", "a"]]) == ["OK", None]
    waiting.send("BLPOP", "queue", 0)
    queueing.pipeline([["MULTI"], ["SET", "a", 1]])
    wait_until(lambda: node.info()["blocked_clients"])
    primary.configure(repl_diskless_sync_delay=0)
    node.call("REPLICAOF", *primary.address)
    node.wait_until_synced()

    assert [waiting.read(), waiting.call("PING")] == [redirect, "PONG"]
    assert [queueing.call("EXEC"), queueing.call("PING")] == [redirect, "PONG"]
    commands = [["GET", "a"], ["SET", "a", 1], ["EVAL", "return 1", 0]]
    assert client.pipeline(commands) == [redirect, redirect, 1]
    assert client.pipeline([["READONLY"], *commands]) == ["OK", None, redirect, 1]
    assert client.call("EVAL", "#!lua\nreturn 1", 0) == redirect
    assert client.pipeline([["READWRITE"], ["GET", "a"]]) == ["OK", redirect]
    assert error_code(client.pipeline([["MULTI"], ["GET", "a"], ["EXEC"]])[-1]) == "EXECABORT"
    assert error_code(node.call("SET", "a", 1)) == "READONLY"


def test_the_availability_zone_is_in_hello_and_info(start_either):
    node = start_either(availability_zone="north 1")
    assert node.info()["availability_zone"] == "north 1"
    assert pairs(node.call("HELLO", 2))[b"availability_zone"] == b"north 1"
    node.configure(availability_zone="")
    assert node.info()["availability_zone"] == ""
    assert b"availability_zone" not in node.call("HELLO", 2)


@pytest.mark.parametrize("zone", ["a\r\nrole:slave", "a\n", "a\0b", "z" * 256])
def test_a_zone_is_one_short_line(primary, zone):
    assert "one line" in primary.call("CONFIG", "SET", "availability-zone", zone)
