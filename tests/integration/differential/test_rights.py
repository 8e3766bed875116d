"""Users' rules mean what they mean to Redis: the same categories, keys, descriptions and verdicts."""

import itertools
import random

import pytest

from resp import Error, pairs


@pytest.fixture
def oracle(start_oracle):
    return start_oracle()


@pytest.fixture
def oracles(oracle, start_oracle):
    """A command has to be as in the first of these that has it."""
    return [oracle, start_oracle("redis-8"), start_oracle("valkey-9.1")]


def command_names(node):
    return sorted(name.decode() for name in node.call("COMMAND", "LIST"))


def key_specifications(description):
    return [{name: value for name, value in pairs(each).items() if name != b"notes"} for each in description[8]]


def test_every_command_has_the_categories_and_keys_of_redis(primary, oracle, oracles):
    differences, compared = [], 0
    for name in command_names(primary):
        ours = primary.call("COMMAND", "INFO", name)[0]
        theirs = next(filter(None, (node.call("COMMAND", "INFO", name)[0] for node in oracles)), None)
        if theirs is None:
            continue
        compared += 1
        if ours[6] != theirs[6]:
            differences.append((name, ours[6], theirs[6]))
        if key_specifications(ours) != key_specifications(theirs):
            differences.append((name, key_specifications(ours), key_specifications(theirs)))
    assert not differences, "\n".join(map(str, differences))
    assert compared > 250

    assert primary.call("ACL", "CAT") == oracle.call("ACL", "CAT")
    shared = set(primary.call("COMMAND", "LIST")) & set(oracle.call("COMMAND", "LIST"))
    for category in oracle.call("ACL", "CAT"):
        assert set(primary.call("ACL", "CAT", category)) & shared == set(oracle.call("ACL", "CAT", category)) & shared


def test_reads_that_clients_must_not_cache_say_so(primary, start_oracle):
    """redis-py can take that from COMMAND, and would otherwise cache a TTL or a random member."""

    def uncacheable(node):
        descriptions = filter(None, node.call("COMMAND", "INFO", *command_names(primary)))
        return {each[0] for each in descriptions if "readonly" in each[2] and b"nondeterministic_output" in each[7]}

    assert uncacheable(primary) == uncacheable(start_oracle("redis-8")) > {b"ttl"}


def test_a_rule_may_name_any_command_of_redis(primary, oracles):
    rules = [sign + name for node in oracles for name in command_names(node) for sign in "+-"]
    replies = primary.pipeline(("ACL", "SETUSER", "user", rule) for rule in rules)
    assert [rule for rule, reply in zip(rules, replies, strict=True) if reply != "OK"] == []


NAMES = ["a", "ab", "b", "c", "*", "a*"]
OPTIONS = ["GET", "STORE", "BY", "LIMIT", "OVERFLOW", "SET"]
POPULAR = ["get", "set", "sort", "bitfield", "select", "publish", "psubscribe", "ssubscribe", "rename", "zunionstore"]
OWN_RULES = ["on", "off", "nopass", "resetpass", ">one", ">two", "<one", "#" + "0a" * 32, "!" + "0a" * 32, "#0a"]
OWN_RULES += ["clearselectors", "skip-sanitize-payload", "sanitize-payload", "reset", "nonsense"]
SWEEPING = ["allkeys", "~*", "%R~*", "resetkeys", "AllChannels", "&*", "resetchannels", "+@all", "+@ALL", "nocommands"]


def selector_rule(chance, commands, categories):
    pattern = chance.choice(["a", "a*", "b", "?", "[bc]"])
    return chance.choice(
        [
            chance.choice(SWEEPING),
            chance.choice(["~", "%R~", "%W~", "%rw~", "&"]) + pattern,
            chance.choice(["~", "%R~", "%W~", "%rw~", "&"]) + pattern,
            chance.choice("++-") + "@" + chance.choice(categories),
            chance.choice("+-") + chance.choice(chance.choice([commands, POPULAR, ["client", "CONFIG", "acl"]])),
            chance.choice(["+select|1", "+get|A", "+config|get", "-config|set", "+@read", "+@write", "+@slow"]),
        ]
    )


def random_rules(chance, commands, categories):
    def some(least, most):
        return [selector_rule(chance, commands, categories) for _ in range(chance.randint(least, most))]

    rules = some(1, 5) + chance.sample(OWN_RULES, chance.randint(0, 1))
    if chance.random() < 0.3:
        selector = f"({' '.join(some(0, 5))})"
        rules += chance.choice([[selector], selector.split()])
    return rules


def random_request(chance, name, arity):
    words = name.split("|")
    count = arity if arity > 0 else -arity + chance.randint(0, 4)
    choices = NAMES + ["1", "1", "2"] + (OPTIONS if name in ("set", "sort", "bitfield") else [])
    return words + chance.choices(choices, k=count - len(words))


def is_comparable(request, oracle):
    """Not if the command would refuse it anyway, where Redis guesses at the keys in more than one way."""
    if request[0] == "sort" and any(a == "STORE" and b in OPTIONS for a, b in itertools.pairwise(request)):
        return False
    return oracle.call("COMMAND", "GETKEYS", *request) != Error("ERR Invalid arguments specified for command")


def test_newer_commands_have_the_keys_that_their_servers_find(primary, oracles):
    chance = random.Random(1)
    left = set(command_names(primary)) - set(command_names(oracles[0]))
    for node in oracles[1:]:
        for name in sorted(left.intersection(command_names(node))):
            left.remove(name)
            arity = node.call("COMMAND", "INFO", name)[0][1]
            requests = (random_request(chance, name, arity) for _ in range(40))
            batch = [("COMMAND", "GETKEYSANDFLAGS", *request) for request in requests if is_comparable(request, node)]
            assert primary.pipeline(batch) == node.pipeline(batch), name


def test_a_comparison_needs_the_rights_that_it_does_in_redis(primary, start_oracle):
    options = [[], ["IFEQ", "a"], ["ifdne", "a"], ["IFNE", "a", "GET"], ["NX"]]
    batch = [("COMMAND", "GETKEYSANDFLAGS", *head, *each) for head in [("SET", 1, 2), ("DELEX", 1)] for each in options]
    assert primary.pipeline(batch) == start_oracle("redis-8").pipeline(batch)


def test_rules_about_databases_mean_what_they_do_in_valkey(primary, start_oracle):
    valkey, chance = start_oracle("valkey-9.1"), random.Random(1)
    shared = sorted(set(command_names(primary)) & set(command_names(valkey)))
    # To MOVE and COPY, Valkey lets a user read a database that it may not use.
    leaves = [
        each for each in valkey.call("COMMAND", "INFO", *shared) if not each[9] and each[0] not in b"move copy".split()
    ]
    requests = [[*each[0].split(b"|"), *[1] * (abs(each[1]) - len(each[0].split(b"|")))] for each in leaves]
    requests += [["SELECT", 2], ["SELECT", "x"], ["SWAPDB", 1, 2], ["SWAPDB", 3, 1], ["SWAPDB", 2, 3]]

    def compare(batch, settle=lambda reply: reply):
        for request, ours, theirs in zip(batch, primary.pipeline(batch), valkey.pipeline(batch), strict=True):
            assert settle(ours) == settle(theirs), (request, valkey.call("ACL", "LIST"))

    rules = ["db=1", "DB=2,1,2", "db=0,3", "db=70000", "alldbs", "resetdbs", "(db=2,3 +@all ~* &*)", "-select"]
    for _ in range(12):
        compare([("ACL", "SETUSER", "user", "reset", "+@all", "~*", "&*", *chance.sample(rules, 2))])
        compare([("ACL", "LIST")], lambda lines: lines[1].replace(b" alldbs", b""))
        compare([("SELECT", chance.randrange(3))])
        compare([("ACL", "DRYRUN", "user", *request) for request in requests])
    wrong = ["db=", "db=1,", "db=,1", "db=a", "db=*", "db=-1", "db=2147483648"]
    compare([("ACL", "SETUSER", "user", rule) for rule in wrong], lambda error: error.split(": ")[-1])


@pytest.mark.parametrize("seed", range(2))
def test_random_rules_give_the_same_users_and_verdicts(primary, oracle, seed):
    chance = random.Random(seed)
    commands = sorted(set(command_names(primary)) & set(command_names(oracle)))
    categories = [name.decode() for name in oracle.call("ACL", "CAT")]
    arities = {each[0].decode(): each[1] for each in oracle.call("COMMAND", "INFO", *commands)}
    requests = (random_request(chance, name, arities[name]) for name in commands * 4 + POPULAR * 40)
    requests = [request for request in requests if is_comparable(request, oracle)]
    verdicts = set()

    def compare(batch):
        for request, ours, theirs in zip(batch, primary.pipeline(batch), oracle.pipeline(batch), strict=True):
            assert ours == theirs, (request, oracle.call("ACL", "LIST"))
            verdicts.add(ours.split()[-1] if isinstance(ours, bytes) else None)

    compare([("COMMAND", "GETKEYSANDFLAGS", *request) for request in requests])
    for turn in range(200):
        if turn % 5 == 0:
            compare([("ACL", "DELUSER", "user"), ("ACL", "SETUSER", "user")])
            compare([("CONFIG", "SET", "acl-pubsub-default", chance.choice(["allchannels", "resetchannels"]))])
        rules = random_rules(chance, commands, categories)
        ours, theirs = (node.call("ACL", "SETUSER", "user", *rules) for node in (primary, oracle))
        assert ours.split("': ")[-1].endswith(theirs.split("': ")[-1]), rules
        compare([("ACL", "LIST"), ("ACL", "GETUSER", "user")])
        compare([("ACL", "DRYRUN", "user", *request) for request in chance.sample(requests, 50)])
    assert {b"command", b"key", b"channel"} <= verdicts
