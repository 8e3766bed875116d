"""What the clients of a soak do. Each method is one short piece of work that checks its own replies.

Names of keys and channels move on as the run does, so that whatever a node keeps for each name would pile up.
"""

import collections

from compressible import records
from data import outlive
from differential.families import FAMILIES
from differential.grammar import Generator
from nodes import wait_until
from resp import NULL, NULL_ARRAY, Connection, Error, Push, as_bytes, drain, encode, error_code

SHORT_TTL_MS = 1000  # all others last for hours, so a pause of this length brings the data to rest
PATIENCE_S = 15

# Left out is what would wipe the data, the scripts or the statistics, or leave a transaction open.
CHOSEN = [family for name, family in FAMILIES.items() if name not in ("databases", "transactions", "control")]
READS = [line for family in CHOSEN for line in family.reads]
WRITES = [line for family in CHOSEN for line in family.creates * 4 + family.writes if "FLUSH" not in line]
# The grammar asks for wrong things on purpose.
GRAMMAR_ERRORS = {"ERR", "WRONGTYPE", "EXECABORT", "BUSYKEY", "NOSCRIPT", "INVALIDOBJ", "MINE", "WORSE"}
GRAMMAR_ERRORS |= {"NOGROUP", "BUSYGROUP"}

LIMITER = "local n = redis.call('INCR', KEYS[1]) redis.call('PEXPIRE', KEYS[1], ARGV[1]) return cjson.encode({n})"
DOOMED = "redis.call('SET', KEYS[1], 1) redis.call('DEL', KEYS[2]) redis.call('SWAPDB', 0, 1) "
FOR_EVER = DOOMED + "while true do end"
GREEDY = DOOMED + "for i = 1, 1e9 do redis.call('RPUSH', KEYS[2], ('x'):rep(1000) .. i) end"
SCRIPT_CACHE_BYTES, SCRIPT_BYTES = 8 << 20, 16 << 10


class RovingGenerator(Generator):
    """The grammar's handful of keys, under a prefix that changes."""

    prefix = b""

    def draw(self, word):
        drawn = super().draw(word)
        if word in ("key", "lexicon", "sketch", "ids", "stream", "queue"):
            drawn = self.last_key = self.prefix + as_bytes(drawn)
        return drawn


def errors_in(reply):
    if isinstance(reply, list):
        return [error for item in reply for error in errors_in(item)]
    return [reply] if isinstance(reply, Error) else []


def expect(found, expected, what):
    assert found == expected, f"{what}: expected {expected!r:.300}, but got {found!r:.300}"


class Traffic:
    def __init__(self, group, seed):
        self.group, self.primary = group, group.primary
        self.generator = RovingGenerator(seed)
        self.chance = self.generator.chance
        self.noise = self.chance.randbytes(1 << 20)
        if group.compresses:  # the first tenth stays as it is, for values that do not shrink
            self.noise = self.noise[:100_000] + records(self.chance, len(self.noise) - 100_000)
        self.steps = 0
        self.events = collections.Counter()
        self.writers = [self.primary.connect(protocol) for protocol in (2, 3, 2, 3)]
        self.roamer = self.primary.connect(3)  # the grammar leaves it in any database
        self.waiter = self.primary.connect()
        lasting = (self.primary, group.steady)
        self.subscribers = [node.subscribe("__keyevent@0__:expired") for node in lasting]
        self.trackers = [node.connect(3) for node in lasting]
        for tracker in self.trackers:
            self.run(tracker, ("CLIENT", "TRACKING", "ON"))
        [self.limiter] = self.run(self.primary, ("SCRIPT", "LOAD", LIMITER))
        self.weights = {
            self.use_cache: 8,
            self.use_collections: 4,
            self.store_large: 1,
            self.follow_grammar: 6,
            self.read_replica: 4,
            self.block: 2,
            self.use_stream: 2,
            self.transact: 2,
            self.publish: 2,
            self.track: 2,
            self.await_write: 2,
            self.run_scripts: 2,
            self.visit: 3,
            self.scrape: 0.3,
        }

    def step(self):
        self.steps += 1
        self.chance.choices(list(self.weights), self.weights.values())[0]()

    def warm_up(self):
        """Fills the data and the cache of scripts to their limits."""
        for _ in range(SCRIPT_CACHE_BYTES // SCRIPT_BYTES):
            self.steps += 1
            self.run_scripts()
        while not self.primary.info("stats")["evicted_keys"]:
            for work in [self.use_cache, self.use_collections, self.use_cache, self.store_large]:
                self.steps += 1
                work()

    def settle(self):
        """Returns once no key is about to expire."""
        outlive(SHORT_TTL_MS)

    def check(self, commands, replies, allowed=()):
        for command, reply in zip(commands, replies, strict=True):
            for error in errors_in(reply):
                assert error.code in allowed, f"{command!r:.300} was answered with {error!r}"
        return replies

    def run(self, connection, *commands, allowed=()):
        return self.check(commands, connection.pipeline(commands), allowed)

    def key(self, kind, spread=1):
        """One of the names of the last steps, and most likely of the very last."""
        return f"{kind}:{self.steps // 50 - int(self.chance.expovariate(0.2))}:{self.chance.randrange(spread)}"

    def value(self, most_bytes):
        start = self.chance.randrange(len(self.noise) - most_bytes)
        return self.noise[start : start + self.chance.randint(1, most_bytes)]

    def ttl_ms(self):
        return self.chance.choice([self.chance.randint(1, SHORT_TTL_MS), self.chance.randrange(10**8, 10**9)])

    def serving_node(self):
        """Any node, unless it is down or still syncing."""
        node = self.chance.choice(self.group.running())
        return node if node.info("replication").get("master_link_status") == "up" else self.primary

    def use_cache(self):
        """On several connections at once, so that they share a turn."""

        def command():
            key = self.key("cached", 500)
            if self.chance.random() < 0.4:
                return self.chance.choice([("GET", key), ("GETEX", key, "PX", self.ttl_ms()), ("UNLINK", key)])
            expiry = self.chance.choice([(), ("PX", self.ttl_ms())])
            return ("SET", key, self.value(self.chance.choice([30, 300, 3000])), *expiry)

        batches = {writer: [command() for _ in range(self.chance.randint(1, 40))] for writer in self.writers}
        for writer, batch in batches.items():
            writer.send_bytes(b"".join(encode(*each) for each in batch))
        for writer, batch in batches.items():
            self.check(batch, [writer.read() for _ in batch])

    def use_collections(self, count=8, spread=20):
        members = [f"m{number}" for number in self.chance.sample(range(count * 4), count)]
        scored = [word for member in members for word in (self.chance.randrange(1000), member)]
        add, words, shrink = self.chance.choice(
            [
                ("HSET", scored[::-1], ("HDEL", *members[::3])),
                ("HSET", scored[::-1], ("HPEXPIRE", self.ttl_ms(), "FIELDS", len(members[::2]), *members[::2])),
                ("SADD", members, ("SPOP", count // 3)),
                ("ZADD", scored, ("ZPOPMIN", count // 3)),
                ("RPUSH", members, ("LTRIM", count // 3, count * 4)),
            ]
        )
        key = self.key(f"{add}:{count}", spread)
        commands = [(add, key, *words), (shrink[0], key, *shrink[1:]), ("PEXPIRE", key, self.ttl_ms())]
        self.run(self.primary, *commands[: self.chance.randint(1, 3)])

    def store_large(self):
        if self.chance.random() < 0.5:
            return self.use_collections(count=self.chance.choice([200, 3000]), spread=1)
        key, value = self.key("large"), self.value(self.chance.choice([20_000, 100_000, 1_000_000]))
        self.run(self.primary, ("SET", key, value, "PX", self.ttl_ms()), ("APPEND", key, "+"), ("GET", key))

    def generate(self, lines):
        self.generator.prefix = self.key("any").encode()
        return [command for line in self.chance.choices(lines, k=30) for command in self.generator.commands(line)]

    def follow_grammar(self):
        self.run(self.roamer, *self.generate(WRITES + READS), allowed=GRAMMAR_ERRORS)

    def read_replica(self):
        node = self.serving_node()
        self.run(node, *(("GET", self.key("cached", 500)) for _ in range(50)))
        self.run(node, *self.generate(READS), allowed=GRAMMAR_ERRORS)

    def block(self):
        key, value = f"queue:{self.steps}", self.value(100)
        expect(self.waiter.call("BLPOP", key, self.key("never"), 0.001), NULL_ARRAY, "a pop that times out")
        pop, push = self.chance.choice([("BRPOP", ("LPUSH", key, value)), ("BZPOPMIN", ("ZADD", key, 1, value))])
        self.waiter.send(pop, key, PATIENCE_S)
        self.run(self.primary, ("PING",), push)
        expect(self.waiter.read()[:2], [key.encode(), value], pop)
        self.events["blocking pops"] += 1

    def use_stream(self):
        """A consumer waits for jobs and acknowledges some, and another claims the rest. The stream may be evicted."""
        key, value = self.key("jobs"), self.value(self.chance.choice([30, 3000]))
        self.run(self.primary, ("XGROUP", "CREATE", key, "workers", "$", "MKSTREAM"), allowed={"BUSYGROUP"})
        read = ("XREADGROUP", "GROUP", "workers", self.steps % 7, "BLOCK", PATIENCE_S * 1000, "STREAMS", key, ">")
        self.waiter.send(*read)
        adding = [("XADD", key, "MAXLEN", "~", 200, "*", "job", value)] * self.chance.randint(1, 20)
        self.run(self.primary, ("PING",), *adding)
        [reply] = self.check([read], [self.waiter.read()], allowed={"NOGROUP"})
        if not isinstance(reply, Error):
            delivered = [name for name, _ in reply[0][1]]
            finishing = [("XACK", key, "workers", *delivered[::2]), ("XAUTOCLAIM", key, "workers", "spare", 0, 0)]
            acknowledged, claimed = self.run(self.primary, *finishing, allowed={"NOGROUP"})
            expect(acknowledged, 0 if isinstance(claimed, Error) else len(delivered[::2]), "XACK")
            self.events["jobs"] += len(delivered)

    def transact(self):
        key, is_disturbed = f"watched:{self.steps}", self.chance.random() < 0.5
        self.run(self.waiter, ("WATCH", key, self.key("never")))
        if is_disturbed:
            self.run(self.primary, ("SET", key, 7))
        replies = self.run(self.waiter, ("MULTI",), ("INCR", key), ("PEXPIRE", key, self.ttl_ms()), ("EXEC",))
        expect(replies[-1], NULL_ARRAY if is_disturbed else [1, 1], "EXEC")
        self.events["aborted transactions" if is_disturbed else "transactions"] += 1

    def publish(self):
        """To a subscriber on the primary and one on a replica, which also hear of every expiry."""
        channel, message = f"channel:{self.steps}".encode(), self.value(2000)
        for subscriber in self.subscribers:
            subscriber.send("SUBSCRIBE", channel)
            drain(subscriber)
        self.run(self.primary, ("PUBLISH", channel, message))
        for subscriber in self.subscribers:
            while (heard := subscriber.read())[0] == b"pmessage":
                pass
            expect(heard, [b"message", channel, message], "a subscriber")
            subscriber.send("UNSUBSCRIBE", channel)
        self.events["messages"] += 1

    def track(self):
        key = f"tracked:{self.steps}".encode()
        tracker = self.chance.choice(self.trackers)
        tracker.send("MGET", *(self.key("cached", 500) for _ in range(20)), key)
        heard = drain(tracker)
        self.run(self.primary, ("SET", key, 1, "PX", self.ttl_ms()))
        while not any(isinstance(message, Push) and message[1] != NULL and key in message[1] for message in heard):
            heard = [tracker.read()]
        self.events["invalidations"] += 1

    def await_write(self):
        key, value = f"awaited:{self.steps}", self.value(100)
        _, position = self.run(self.primary, ("SET", key, value), ("LAPSE", "POSITION"))
        arrived, found = self.run(self.serving_node(), ("LAPSE", "AWAIT", position, PATIENCE_S * 1000), ("GET", key))
        expect(arrived, 1, "LAPSE AWAIT")
        if self.primary.call("DEL", key):  # else it was evicted
            expect(found, value, "a read after LAPSE AWAIT")
        self.events["awaited writes"] += 1

    def run_scripts(self):
        unique = f"return {self.steps} --".ljust(SCRIPT_BYTES, "-")
        limited = ("EVALSHA", self.limiter, 1, self.key("limit", 10), self.ttl_ms())
        expect(self.run(self.primary, limited, ("EVAL", unique, 0))[1], self.steps, "a script")

    def visit(self):
        """A client that leaves in the middle of something."""
        name = f"visitor:{self.steps}"
        unfinished = [
            encode("BLPOP", name, 0),
            encode("WATCH", name) + encode("MULTI") + encode("GET", name),
            encode("SUBSCRIBE", name) + encode("PSUBSCRIBE", name + "*"),
            encode("CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", name),
            encode("CLIENT", "TRACKING", "ON") + encode("GET", name),
            encode("SET", name, self.value(100_000))[:-3],
            encode("GET", self.key("large")) * 4,
            encode("MONITOR"),
            encode("QUIT"),
        ]
        with Connection(self.serving_node().address, self.chance.choice([2, 3])) as visitor:
            self.run(visitor, ("CLIENT", "SETNAME", name))
            visitor.send_bytes(self.chance.choice(unfinished))
        self.events["visitors"] += 1

    def scrape(self):
        path = self.chance.choice(["/metrics", "/metrics", "/", "/lag", "/lag/recent", "/healthz", "/readyz"])
        expect(self.serving_node().fetch(path).status, 200, path)
        self.events["scrapes"] += 1

    def write_file(self, command):
        """The node may have begun the same by its own rules."""
        reply = self.primary.call(command)
        assert not isinstance(reply, Error) or "in progress" in reply, f"{command} was answered with {reply!r}"

    def shuffle_databases(self):
        self.run(self.primary, ("SWAPDB", 1, 15), ("SELECT", 1), ("FLUSHDB", "ASYNC"), ("SELECT", 0))

    def pause_compression(self):
        """Long enough for some values to be made plain."""
        self.primary.configure(value_compression="no")
        for _ in range(20):
            self.step()
        self.primary.configure(value_compression="yes")

    def doom_script(self, script, code, intervene=None, **limit):
        """The limit holds only meanwhile, since on a busy machine any script could reach it."""
        before = {name: self.primary.config(name.replace("_", "-")) for name in limit}
        self.primary.configure(**limit)
        key = f"doomed:{self.steps}"
        self.waiter.send("EVAL", script, 2, key, self.key("RPUSH:8", 20))
        if intervene:
            wait_until(intervene, "the script to be killed")
        expect(error_code(self.waiter.read()), code, "a stopped script")
        self.primary.configure(**before)
        expect(self.primary.call("EXISTS", key), 0, "a stopped script's write")

    def stop_scripts(self):
        self.doom_script(FOR_EVER, "ERR", lambda: self.primary.call("SCRIPT", "KILL") == "OK", busy_reply_threshold=5)
        self.doom_script(FOR_EVER, "ERR", script_max_time_ms=10)
        self.doom_script(GREEDY, "OOM", script_max_memory="4mb")
