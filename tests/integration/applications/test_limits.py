"""The rate limiters of the `limits` package, which are Lua scripts."""

from concurrent.futures import ThreadPoolExecutor

import limits
import pytest
from limits.strategies import FixedWindowRateLimiter, MovingWindowRateLimiter

from applications.running import url
from nodes import wait_until

pytestmark = pytest.mark.parametrize("strategy", [FixedWindowRateLimiter, MovingWindowRateLimiter])


def limiter_on(node, strategy):
    return strategy(limits.storage.storage_from_string(url(node)))


def test_rivals_get_exactly_the_limit_which_holds_after_a_promotion(primary, replica, strategy):
    limiter, limit = limiter_on(primary, strategy), limits.parse("25/hour")
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: limiter.hit(limit, "busy"), range(60))) == 25
    assert limiter.hit(limit, "calm", cost=5)

    replica.catch_up(primary)
    assert limiter_on(replica, strategy).get_window_stats(limit, "calm").remaining == 20
    replica.call("REPLICAOF", "NO", "ONE")
    promoted = limiter_on(replica, strategy)
    assert not promoted.hit(limit, "busy")
    promoted.clear(limit, "busy")
    assert promoted.hit(limit, "busy")


def test_the_window_passes_and_leaves_no_key(primary, replica, strategy):
    limiter, limit = limiter_on(primary, strategy), limits.parse("2/second")
    wait_until(lambda: not limiter.hit(limit), "a refusal")
    wait_until(lambda: primary.call("DBSIZE") == 0, "the window to pass")
    replica.catch_up(primary)
    assert replica.call("DBSIZE") == 0
    assert limiter.hit(limit)
