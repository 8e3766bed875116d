"""Reads from a replica without ever missing one's own writes, with redis-py.

python3 deploy/examples/read_your_writes.py 6379 6380    # the ports of a primary and a replica
"""

import sys

import redis

PATIENCE_MS = 100


def write(primary: redis.Redis, key: str, value: str) -> bytes:
    """Returns the write's position. Keep it with the user's session, or wherever the next read will look."""
    pipeline = primary.pipeline(transaction=False)
    pipeline.set(key, value)
    pipeline.execute_command("LAPSE", "POSITION")
    position: bytes = pipeline.execute()[-1]
    return position


def read(primary: redis.Redis, replica: redis.Redis, key: str, position: bytes) -> object:
    """Falls back on the primary if the replica is behind. Raises a NOPOSITION error if a failover lost the write."""
    for node in (replica, primary):
        # One pipeline is one round trip, and one connection: a proxy cannot send the two to different replicas.
        pipeline = node.pipeline(transaction=False)
        pipeline.execute_command("LAPSE", "AWAIT", position, PATIENCE_MS)
        pipeline.get(key)
        reached, value = pipeline.execute(raise_on_error=node is primary)
        if reached == 1 and not isinstance(value, redis.RedisError):
            return value
    raise TimeoutError("not even the primary has reached the position")


if __name__ == "__main__":
    primary, replica = (redis.Redis("127.0.0.1", int(port)) for port in sys.argv[1:])
    print(read(primary, replica, "greeting", write(primary, "greeting", "hello")))
