"""redis-py, in both protocols."""

import asyncio

import pytest
import redis
import redis.asyncio
import redis.cache

from nodes import wait_until
from resp import TIMEOUT_S


@pytest.fixture(params=[2, 3], ids=["RESP2", "RESP3"])
def protocol(request):
    return request.param


@pytest.fixture
def writer(primary, protocol):
    return primary.client(protocol=protocol, decode_responses=True)


@pytest.fixture
def reader(replica, protocol):
    return replica.client(protocol=protocol, decode_responses=True)


def test_every_type_written_in_a_pipeline_is_read_on_the_replica(writer, reader):
    pipeline = writer.pipeline(transaction=False)
    pipeline.set("page", "<p>", ex=100).hset("user", mapping={"name": "Zoë", "visits": 1}).hincrby("user", "visits")
    pipeline.rpush("queue", "a", "b").sadd("tags", "x", "y").zadd("scores", {"low": 1.5, "high": 9})
    pipeline.setbit("seen", 7, 1).pfadd("visitors", "a", "b", "a").wait(1, 0)
    assert pipeline.execute() == [True, 2, 2, 2, 2, 2, 0, 1, 1]

    assert reader.get("page") == "<p>" and 0 < reader.ttl("page") <= 100
    assert reader.hgetall("user") == {"name": "Zoë", "visits": "2"}
    assert reader.lrange("queue", 0, -1) == ["a", "b"]
    assert reader.smembers("tags") == {"x", "y"}
    assert dict(reader.zrange("scores", 0, -1, withscores=True)) == {"low": 1.5, "high": 9}
    assert (reader.bitcount("seen"), reader.pfcount("visitors")) == (1, 2)
    assert list(reader.scan_iter(_type="hash")) == ["user"]
    with pytest.raises(redis.ReadOnlyError):
        reader.set("page", "other")


def test_a_watched_transaction_is_tried_again(primary, writer):
    seen = []

    def double(pipeline):
        seen.append(int(pipeline.hget("account", "balance")))
        if len(seen) == 1:
            primary.call("HINCRBY", "account", "balance", 1)
        pipeline.multi()
        pipeline.hset("account", "balance", 2 * seen[-1])

    writer.hset("account", "balance", 10)
    writer.transaction(double, "account")
    assert (seen, writer.hget("account", "balance")) == ([10, 11], "22")


def test_a_lock_excludes_extends_and_expires(writer, reader):
    first, second = (writer.lock("job", timeout=100, sleep=0.005, blocking_timeout=TIMEOUT_S) for _ in range(2))
    assert first.acquire() and not second.acquire(blocking=False)
    first.extend(100)
    writer.wait(1, 0)
    assert reader.ttl("job") > 100

    first.extend(0.02, replace_ttl=True)
    assert second.acquire()
    with pytest.raises(redis.exceptions.LockNotOwnedError):
        first.release()
    second.release()
    writer.wait(1, 0)
    assert not reader.exists("job")


def test_a_subscriber_on_the_replica_hears_the_primary(writer, reader):
    with reader.pubsub() as subscriber:
        subscriber.psubscribe("news.*")
        assert subscriber.get_message(timeout=TIMEOUT_S)["type"] == "psubscribe"
        writer.publish("news.local", "hello")
        message = subscriber.get_message(timeout=TIMEOUT_S)
    assert (message["channel"], message["data"]) == ("news.local", "hello")


def test_asyncio_workers_share_a_queue_and_a_lock(primary, replica, protocol):
    async def work(client):
        _, job = await client.blpop("jobs")
        async with client.lock("total.lock", sleep=0.002):
            await client.set("total", int(await client.get("total")) + int(job))

    async def main():
        writer, reader = (
            redis.asyncio.Redis(host=node.address[0], port=node.port, protocol=protocol) for node in (primary, replica)
        )
        async with asyncio.timeout(TIMEOUT_S), writer, reader:
            workers = asyncio.gather(*(work(writer) for _ in range(10)))
            while (await writer.info("clients"))["blocked_clients"] < 10:
                await asyncio.sleep(0.005)
            await writer.pipeline().set("total", 0).rpush("jobs", *range(10)).execute()
            await workers
            replica.catch_up(primary)
            return await reader.get("total")

    assert asyncio.run(main()) == b"45"


@pytest.mark.parametrize("role", ["primary", "replica"])
def test_a_tracked_key_is_invalidated_when_it_changes_or_expires(primary, replica, protocol, cleanup, role):
    """In RESP3 the messages come on the same connection; RESP2 needs a second one that subscribes."""
    node = primary if role == "primary" else replica
    client = node.client(protocol=protocol, single_connection_client=True)
    invalidated = []
    if protocol == 3:
        client.connection._parser.set_invalidation_push_handler(lambda message: invalidated.extend(message[1]))
        client.client_tracking_on()
        listen = client.ping
    else:
        subscriber = cleanup.enter_context(node.client(client_name="listener").pubsub())
        subscriber.subscribe(**{"__redis__:invalidate": lambda message: invalidated.extend(message["data"])})
        assert subscriber.get_message(timeout=TIMEOUT_S)["type"] == "subscribe"
        [listener] = [each for each in client.client_list() if each["name"] == "listener"]
        client.client_tracking_on(clientid=listener["id"])
        listen = subscriber.get_message

    def hear(keys):
        wait_until(lambda: (listen(), invalidated == keys)[1], f"the invalidation of {keys}")

    assert client.mget("changed", "brief") == [None, None]
    primary.pipeline([["SET", "unread", 1], ["SET", "changed", 1]])
    hear([b"changed"])
    primary.call("SET", "brief", 1, "PX", 300)
    hear([b"changed", b"brief"])
    if client.get("brief"):  # On a loaded machine it may be dead already.
        hear([b"changed", b"brief", b"brief"])


@pytest.mark.parametrize("role", ["primary", "replica"])
def test_the_built_in_cache_serves_a_key_until_it_changes(primary, replica, role):
    node = primary if role == "primary" else replica
    client = node.client(protocol=3, cache_config=redis.cache.CacheConfig())
    primary.call("SET", "key", "old")
    replica.catch_up(primary)
    assert [client.get("key") for _ in range(5)] == [b"old"] * 5
    assert node.info("stats")["keyspace_hits"] == 1
    primary.call("SET", "key", "new")
    wait_until(lambda: client.get("key") == b"new", "the invalidation")
