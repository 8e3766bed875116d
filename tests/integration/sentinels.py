"""A group of nodes under three real Sentinels, and a client that remembers which of its writes were acknowledged."""

import contextlib
import itertools
import os
import threading
from pathlib import Path

import redis

from data import count_present
from nodes import LOOPBACK, Node, free_port, wait_until
from resp import pairs

# Debian's one binary plays several parts, by the name that it is run under.
SENTINEL = Path(os.environ.get("SENTINEL", "/usr/bin/redis-check-rdb")).absolute()
NAME = "cache"
HELLO = "__sentinel__:hello"
# Milliseconds. Left alone, a Sentinel takes seconds over each step, and rests for 30 after the machine has stalled.
# It asks for INFO once a second during a failover, and passes over a replica whose last is five ping periods old.
PERIODS = {"info-period": 300, "ping-period": 400, "ask-period": 100, "publish-period": 300, "tilt-period": 500}


def greeting(port):
    """A Sentinel's hello, which says that it listens on this port."""
    return f"{LOOPBACK},{port},{'0a' * 20},0,{NAME},{LOOPBACK},6379,0"


# Nothing listens on port 1.
GREETING = greeting(1)


def greet(primary, *replicas):
    """Makes the nodes choose voters, as if a Sentinel watched them that never interferes."""
    for node in [primary, *replicas]:
        node.call("PUBLISH", HELLO, GREETING)
    wait_until(lambda: primary.info()["write_acks"] == "quorum", "the voters to agree")
    wait_until(lambda: all(node.info()["voters"] for node in replicas), "all to know the voters")


def order(node, *arguments):
    """REPLICAOF as a Sentinel sends it."""
    return node.pipeline([("MULTI",), ("SLAVEOF", *arguments), ("EXEC",)])[-1][0]


def crash_and_restart(node):
    node.kill()
    node.launch()
    node.wait_until_listening()


def start_sentinel(directory, address, password, down_after_ms, binary=SENTINEL):
    port = free_port()
    (directory / "redis-sentinel").symlink_to(binary)
    (directory / "sentinel.conf").write_text(
        f"port {port}\nbind {LOOPBACK}\n"
        f"sentinel monitor {NAME} {address[0]} {address[1]} 2\n"
        f"sentinel down-after-milliseconds {NAME} {down_after_ms}\n"
        f"sentinel failover-timeout {NAME} 2000\n"
        f"sentinel parallel-syncs {NAME} 3\n" + (f"sentinel auth-pass {NAME} {password}\n" if password else "")
    )
    sentinel = Node([directory / "redis-sentinel", directory / "sentinel.conf"], directory, port)
    sentinel.launch()
    return sentinel


class Reconnecting:
    """Stands in for a node's own connection, which a Sentinel kills whenever it gives the node an order."""

    def __init__(self, node):
        self.node, self.connection = node, node.control

    def call(self, *arguments):
        return self.pipeline([arguments])[0]

    def pipeline(self, commands):
        commands = list(commands)
        for _ in range(5):
            with contextlib.suppress(ConnectionError):
                self.connection = self.connection or self.node.connect()
                return self.connection.pipeline(commands)
            self.connection = None
        raise ConnectionError("the node keeps closing the connection")


class Group:
    def __init__(self, nodes, sentinels):
        self.nodes, self.sentinels = nodes, sentinels
        for node in nodes:
            node.control = Reconnecting(node)
        for sentinel in sentinels:
            sentinel.wait_until_listening()
            assert sentinel.call("SENTINEL", "DEBUG", *itertools.chain(*PERIODS.items())) == "OK"
        wait_until(lambda: all(map(self.knows_all, sentinels)), "the Sentinels to find the group")

    def knows_all(self, sentinel):
        replicas = [pairs(each) for each in sentinel.call("SENTINEL", "REPLICAS", NAME)]
        linked = [each for each in replicas if (each[b"flags"], each[b"master-link-status"]) == (b"slave", b"ok")]
        return len(linked) == len(self.nodes) - 1 and len(sentinel.call("SENTINEL", "SENTINELS", NAME)) == 2

    def client(self):
        """redis-py's, which asks the Sentinels for the primary whenever it connects."""
        settings = {"socket_timeout": 1, "retry": None, "protocol": 2}
        finder = redis.Sentinel([each.address for each in self.sentinels], sentinel_kwargs=settings, **settings)
        return finder.master_for(NAME, password=self.nodes[0].password)

    def switch(self):
        wait_until(lambda: self.sentinels[0].call("SENTINEL", "FAILOVER", NAME) == "OK", "a Sentinel to start a switch")

    def wait_for_primary(self, among):
        """Returns the one of these nodes that all the Sentinels name, once they do."""

        def agreed():
            ports = {int(each.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", NAME)[1]) for each in self.sentinels}
            return next((node for node in among if {node.port} == ports), None)

        return wait_until(agreed, "the Sentinels to name a new primary", timeout_s=60)


class Writer:
    """Sets one new key after another through a redis-py client, about 500 a second, for the length of a block."""

    def __init__(self, client, prefix="written"):
        self.client, self.prefix = client, prefix
        self.acknowledged, self.errors = [], []
        self.done = threading.Event()
        self.thread = threading.Thread(target=self.write)

    def __enter__(self):
        self.thread.start()
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.wait_for_more()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.thread.join()
        self.client.close()

    def write(self):
        for number in itertools.count():
            key = f"{self.prefix}:{number}"
            try:
                self.client.set(key, number)
                self.acknowledged.append(key)
            except redis.RedisError as error:
                self.errors.append(str(error))
                self.done.wait(0.02)
            if self.done.wait(0.002):
                return

    def wait_for_more(self):
        goal = len(self.acknowledged) + 50
        wait_until(lambda: len(self.acknowledged) >= goal, "writes to be acknowledged")

    def count_lost(self, node):
        return len(self.acknowledged) - count_present(node, self.acknowledged)
