"""Debian's node-redis, ruby-redis and php-redis."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from applications.running import PROGRAMS, run


@pytest.mark.parametrize(("language", "suffix"), [("node", "js"), ("ruby", "rb"), ("php", "php")])
def test_cache_aside_with_reads_on_the_replica(primary, replica, language, suffix):
    program = PROGRAMS / f"cache_aside.{suffix}"
    output = run(language, program, primary.port, replica.port, NODE_PATH="/usr/share/nodejs", LC_ALL="C.UTF-8")
    assert output.splitlines() == ["miss Zoë 1", "hit Zoë 1", "miss Zoë 2", "miss Zoë 1", "2"]
    assert 0 < replica.call("TTL", "user:2") <= 100


def test_php_sessions_are_locked_and_replicated(primary, replica):
    def request(action):
        return run("php", PROGRAMS / "session.php", primary.port, "visitor", action)

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(request, ["visit"] * 4)) == ["1", "2", "3", "4"]
    replica.catch_up(primary)
    assert replica.call("GET", "PHPREDIS_SESSION:visitor") == b"visits|i:4;"
    assert replica.call("TTL", "PHPREDIS_SESSION:visitor") > 0

    request("log-out")
    replica.catch_up(primary)
    assert replica.call("DBSIZE") == 0
