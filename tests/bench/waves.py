"""Times one shape on several servers. All get the same bytes, in waves of the same size."""

import contextlib
import ctypes
import functools
import ssl
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from certificates import Authority
from nodes import LOOPBACK, free_port
from resp import Connection, Error, encode
from shape import each_command, fill

PIPELINE = 32
WAVE_SIZES = 1, 4, 32, 128, 512
DRAWN_WAVES = 4
# A wave grows no further once it is this large, or costs this much on the fastest server, or on the slowest.
ENOUGH_BYTES, ENOUGH_FASTEST_NS, ENOUGH_SLOWEST_NS = 500_000, 1_500_000, 15_000_000
UNTIMED_BATCH = 256


class ShapeError(Exception):
    pass


@functools.cache
def reply_counter():
    with tempfile.TemporaryDirectory() as directory:
        path = f"{directory}/replies.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", path, Path(__file__).with_name("replies.c")], check=True)
        library = ctypes.CDLL(path)
    library.replies_expect.argtypes = ctypes.c_void_p, ctypes.c_uint64, ctypes.c_bool, ctypes.c_bool
    library.replies_take.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t
    library.replies_take.restype = ctypes.c_char_p
    library.replies_are_complete.restype = ctypes.c_bool
    return library


class Batch(NamedTuple):
    data: bytes
    replies: int


def as_batches(requests):
    parts = (requests[start : start + UNTIMED_BATCH] for start in range(0, len(requests), UNTIMED_BATCH))
    return [Batch(b"".join(part), len(part)) for part in parts]


def encoded(commands):
    return as_batches([encode(*command) for command in each_command(commands)])


class Pipe:
    """A connection whose replies are checked and thrown away."""

    def __init__(self, address, tls=None):
        self.connection, self.counter = Connection(address, tls=tls), reply_counter()
        self.socket = self.connection.socket
        self.state = ctypes.create_string_buffer(self.counter.replies_size_bytes())
        self.input = ctypes.create_string_buffer(1 << 18)

    def close(self):
        self.connection.close()

    def send(self, batch, null=True, error=False):
        self.counter.replies_expect(self.state, batch.replies, null, error)
        self.socket.sendall(batch.data)

    def receive(self):
        """Waits for all replies, and returns their size."""
        total = 0
        while not self.counter.replies_are_complete(self.state):
            if not (count := self.socket.recv_into(self.input)):
                raise ShapeError("the server closed the connection")
            if line := self.counter.replies_take(self.state, self.input, count):
                raise ShapeError(f"the server answered {line.decode('latin-1').strip()}")
            total += count
        return total

    def exchange(self, batches):
        for batch in batches:
            self.send(batch)
            self.receive()

    def discard(self):
        self.socket.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while self.socket.recv_into(self.input):
                pass


class Target:
    """The servers of one binary for one way in. `timed` gets the requests, and `primary` all that is untimed."""

    def __init__(self, rig, way, flags):
        self.setup = None  # what made the data that it holds, unchanged
        with contextlib.ExitStack() as stack:
            flags = {"enable_debug_command": "yes", "repl_diskless_sync_delay": 0} | flags
            self.tls = self.replica = None
            if way == "tls":
                authority = Authority(Path(stack.enter_context(tempfile.TemporaryDirectory())), "authority")
                flags |= {"tls_port": free_port(), "tls_auth_clients": "no"} | authority.issue("node").options()
                self.tls = authority.client_context()
                # Else each server picks a group, of another cost. Debian 12's Python cannot name it, but prefers it.
                with contextlib.suppress(ssl.SSLError):
                    self.tls.set_ecdh_curve("X25519")
            start, start_aside = rig.server, functools.partial(rig.server, rig.cores.load_list)
            self.timed = self.primary = stack.enter_context((start_aside if way == "replica" else start)(**flags))
            if way in ("replica", "primary"):
                follow = start if way == "replica" else start_aside
                self.replica = stack.enter_context(follow(replicaof=self.primary.address))
                self.replica.wait_until_synced()
                self.timed = self.replica if way == "replica" else self.primary
            if self.tls:
                self.timed.address, self.timed.tls = (LOOPBACK, flags["tls_port"]), self.tls
            self.close = stack.pop_all().close

    @functools.cached_property
    def commands(self):
        """{name: flags}, with subcommands."""
        rows = self.timed.call("COMMAND")
        return {row[0].decode(): row[2] for row in rows + [each for row in rows for each in row[9]]}

    def only_reads(self, shape):
        names = shape.command_names(self.commands)
        return not (shape.before or shape.reset) and all("readonly" in self.commands[name] for name in names)


class Trial:
    """One shape on one target, from its setup to its cleanup."""

    def __init__(self, target, shape, setup, stack):
        self.target, self.shape, self.server, self.stack = target, shape, target.timed, stack
        self.pipes, self.listeners, self.turn = [], [], 0
        self.untimed = self.open(target.primary)
        if shape.way != "own":
            for name, value in shape.config.items():
                stack.callback(self.configure, name, self.server.config(name.replace("_", "-")))
                self.configure(name, value)
        stack.callback(lambda: target.primary.pipeline(each_command(shape.cleanup)))
        stack.callback(self.close_connections, len(self.server.opened))
        if shape.setup is None or target.setup is not shape.setup:
            self.untimed.exchange(encoded("FLUSHALL SYNC") + setup())
        target.setup = shape.setup if shape.keeps or target.only_reads(shape) else None
        if target.replica:
            target.replica.catch_up(target.primary)
        for commands in shape.listeners:
            self.listeners.append(self.open(self.server))
            self.listeners[-1].socket.sendall(b"".join(batch.data for batch in encoded(commands)))
        self.asked = shape.ask(self.server) if shape.ask else {}

    def configure(self, name, value):
        if isinstance(reply := self.server.call("CONFIG", "SET", name.replace("_", "-"), value), Error):
            raise ShapeError(reply)

    def open(self, server):
        return self.stack.enter_context(contextlib.closing(Pipe(server.address, server.tls)))

    def close_connections(self, kept):
        while len(self.server.opened) > kept:
            self.server.opened.pop().close()

    def send(self, wave):
        """Returns the bytes that went both ways."""
        if self.shape.run:
            self.shape.run(self.server)
        for pipe, batch in zip(self.pipes, wave.timed, strict=False):
            pipe.send(batch, self.shape.null, self.shape.error)
        size = sum(pipe.receive() + len(batch.data) for pipe, batch in zip(self.pipes, wave.timed, strict=False))
        self.discard_messages()
        return size

    def discard_messages(self):
        for listener in self.listeners:
            listener.discard()

    def time_steadily(self, waves, seconds):
        """As in load.c, a connection goes on as soon as it has its replies. So the server need not sleep and wake."""
        started_ns, first_turn = self.server.settled_cpu_ns(), self.turn
        until, size = time.perf_counter() + seconds, 0
        while self.turn == first_turn or time.perf_counter() < until:
            size = 0
            for pipe, batch in zip(self.pipes, waves[self.turn % len(waves)].timed, strict=False):
                size += pipe.receive() + len(batch.data)
                pipe.send(batch, self.shape.null, self.shape.error)
            self.turn += 1
            self.discard_messages()
        for pipe in self.pipes:
            pipe.receive()
        self.discard_messages()
        return (self.server.settled_cpu_ns() - started_ns) / (self.turn - first_turn), size

    def time(self, waves, seconds):
        """Sends waves for so long, and at least one. Returns the CPU ns and the bytes of a wave."""
        while len(self.pipes) < len(waves[0].timed):
            self.pipes.append(self.open(self.server))
            self.pipes[-1].exchange(encoded(self.shape.greeting or "PING"))
        if seconds and len(waves[0].timed) > 1 and not waves[0].untimed:
            return self.time_steadily(waves, seconds)
        costs, size, spent = [], 0, 0
        give_up = time.perf_counter() + 3 * seconds
        while not costs or (spent < seconds and time.perf_counter() < give_up):
            wave = waves[self.turn % len(waves)]
            self.turn += 1
            if wave.untimed or not costs:
                self.untimed.exchange(wave.untimed)
                last_ns = self.server.settled_cpu_ns()
            started = time.perf_counter()
            size = self.send(wave)
            now_ns = self.server.settled_cpu_ns()
            costs.append(now_ns - last_ns)
            last_ns = now_ns
            spent += time.perf_counter() - started
        return statistics.fmean(costs), size


class Wave(NamedTuple):
    untimed: list
    timed: list  # a batch for each connection


def draw_wave(shape, draw, size, asked):
    untimed, requests = [encode(*command) for command in each_command(shape.reset)], []
    for place in range(0 if shape.run else size):
        values = shape.draw_values(draw, place) | asked
        untimed += (fill(command, values) for command in each_command(shape.before))
        commands = [fill(command, values) for command in each_command(shape.request)]
        requests.append(Batch(b"".join(commands), len(commands) if shape.replies is None else shape.replies))
    parts = (requests[start : start + PIPELINE] for start in range(0, len(requests), PIPELINE))
    timed = [Batch(b"".join(each.data for each in part), sum(each.replies for each in part)) for part in parts]
    return Wave(as_batches(untimed), timed)


class Bench:
    """Keeps each binary's servers from shape to shape."""

    def __init__(self, rigs, draw):
        self.rigs, self.draw, self.targets = rigs, draw, {}
        self.last_setup = None, []

    def close(self, is_wanted=lambda way: False):
        for key in [key for key in self.targets if not is_wanted(key[1])]:
            self.targets.pop(key).close()

    def target(self, rig, shape):
        if (rig, shape.way) not in self.targets:
            self.targets[rig, shape.way] = Target(rig, shape.way, shape.config if shape.way == "own" else {})
        return self.targets[rig, shape.way]

    def setup_of(self, shape):
        if self.last_setup[0] is not shape.setup:
            self.last_setup = shape.setup, encoded(shape.setup)
        return self.last_setup[1]

    def draw_waves(self, shape, trials, size, count):
        """{trial: waves}. They differ only by what the servers were asked."""
        state, drawn = self.draw.getstate(), {}
        for trial in trials:
            if (key := repr(trial.asked)) not in drawn:
                self.draw.setstate(state)
                drawn[key] = [draw_wave(shape, self.draw, size, trial.asked) for _ in range(count)]
        return {trial: drawn[repr(trial.asked)] for trial in trials}

    def measure(self, shape, seconds, rounds, most=WAVE_SIZES[-1]):
        """Returns the size of a wave, and for each binary the median CPU ns of a request, or a ShapeError, or None
        if it is a peer that lacks the command."""
        self.close(lambda way: way in ("plain", shape.way) and way != "own")
        results, trials = dict.fromkeys(self.rigs), {}

        @contextlib.contextmanager
        def failing(rig):
            try:
                yield
            except (ShapeError, OSError, AssertionError) as error:
                results[rig] = ShapeError(str(error) or repr(error))
                trials.pop(rig, None)

        def time_all(size, count, seconds, rounds):
            waves = self.draw_waves(shape, trials.values(), size, count)
            samples = {rig: [] for rig in trials}
            for _ in range(rounds):
                for rig, trial in list(trials.items()):
                    with failing(rig):
                        samples[rig].append(trial.time(waves[trial], seconds))
            return {rig: samples[rig] for rig in trials}

        stacks = {rig: contextlib.ExitStack() for rig in self.rigs}
        for rig in self.rigs:
            with failing(rig):
                target = self.target(rig, shape)
                if not (lacking := shape.command_names(target.commands) - target.commands.keys()):
                    trials[rig] = Trial(target, shape, lambda: self.setup_of(shape), stacks[rig])
                elif rig is self.rigs[0]:
                    raise ShapeError(f"there is no command {lacking.pop()}")

        # Growing the wave also warms the servers up.
        for size in sorted({min(size, 1 if shape.run else shape.most, most) for size in WAVE_SIZES}):
            probes = [samples[0] for samples in time_all(size, 1, 0, 1).values()] or [(0, ENOUGH_BYTES)]
            costs, sizes = zip(*probes, strict=True)
            if max(sizes) >= ENOUGH_BYTES or min(costs) >= ENOUGH_FASTEST_NS or max(costs) >= ENOUGH_SLOWEST_NS:
                break
        for rig, samples in time_all(size, DRAWN_WAVES if seconds else 1, seconds, rounds).items():
            results[rig] = statistics.median(cost for cost, _ in samples) / size

        for rig in self.rigs:
            with failing(rig):
                stacks[rig].close()
            if isinstance(results[rig], ShapeError) and (rig, shape.way) in self.targets:
                self.targets.pop((rig, shape.way)).close()
        return size, list(results.values())
