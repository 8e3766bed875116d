"""min-replicas-to-write and min-replicas-max-lag."""

import pytest

from nodes import frozen, wait_until

REFUSAL = "NOREPLICAS Not enough good replicas to write."


@pytest.fixture
def alone(either):
    either.call("SET", "key", "old")
    either.configure(min_slaves_to_write=1, min_slaves_max_lag=5)
    return either


def test_only_writes_are_refused(alone):
    assert alone.call("SET", "key", "new") == alone.call("DEL", "key") == REFUSAL
    assert alone.pipeline([("GET", "key"), ("PUBLISH", "news", "x")]) == [b"old", 0]
    assert alone.info()["min_slaves_good_slaves"] == 0


@pytest.mark.parametrize("option", ["min_replicas_to_write", "min_replicas_max_lag"])
def test_either_option_at_zero_turns_the_check_off(alone, option):
    alone.configure(**{option: 0})
    assert alone.call("SET", "key", "new") == "OK"
    assert "min_slaves_good_slaves" not in alone.info()


def test_a_script_is_refused_at_its_first_write(alone):
    read = "return redis.call('get', 'key')"
    assert alone.call("EVAL", read, 0) == alone.call("EVAL", f"#!lua flags=no-writes\n{read}", 0) == b"old"
    assert alone.call("EVAL", "return redis.call('del', 'key')", 0).startswith(REFUSAL)


def test_a_script_that_declares_writes_is_refused_at_once(alone):
    assert alone.call("EVAL", "#!lua\nreturn 1", 0) == REFUSAL


def test_a_transaction_is_judged_when_queued_and_at_its_start(either):
    client, write, require = either.connect(), ("INCR", "key"), ("CONFIG", "SET", "min-replicas-to-write", 1)
    client.pipeline([("MULTI",), write])
    assert either.pipeline([("MULTI",), write, require, write, ("EXEC",)])[-1] == [1, "OK", 2]
    assert client.call("EXEC") == f"EXECABORT Transaction discarded because of: {REFUSAL}"
    _, queued, result = client.pipeline([("MULTI",), write, ("EXEC",)])
    assert (queued, result.code) == (REFUSAL, "EXECABORT")


def test_writes_follow_the_number_of_good_replicas(start, start_replica):
    options = {"min_replicas_to_write": 1, "min_replicas_max_lag": 1}
    primary = start(**options)
    assert primary.call("SET", "key", 1) == REFUSAL
    replica = start_replica(primary, **options)
    wait_until(lambda: primary.call("SET", "key", 2) == "OK", "the replica to count")
    assert primary.info()["min_slaves_good_slaves"] == 1
    assert replica.call("SET", "key", 2).code == "READONLY"
    with frozen(replica):
        wait_until(lambda: primary.call("SET", "key", 3) == REFUSAL, "the silent replica not to count")
    wait_until(lambda: primary.call("SET", "key", 4) == "OK", "the replica to count again")
    replica.catch_up(primary)
    assert replica.call("GET", "key") == b"4"
