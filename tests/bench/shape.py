"""How a shape of the benchmark of every command is declared.

Each module in shapes/ is a family, and has a generator `shapes(draw)`:

    def shapes(draw):
        count = draw.size(1000)
        members = lambda: chunked("SADD set", (f"m:{i}" for i in range(count)))
        yield Shape("SISMEMBER, 1,000", "SISMEMBER set m:{member}", members, member=count)
        yield Shape("SREM, 1,000", "SREM set new:{n}", members, before="SADD set new:{n}")
        yield Shape("SADD and SREM", ["SADD set {word}", "SREM set {word}"], members, word=lambda: draw.text(8))

A *command* is a string of words, or a tuple of words where one has spaces or is bytes. *Commands* are a command, a
function that returns commands, or a list or generator of commands. Put costly ones in a function, so that they are
made only if their shape runs.

Requests go out in waves of up to 512: 32 on each of 16 connections, or fewer if they are slow or large. A few waves
are drawn, and then sent again and again. So a request that uses something up needs `before`, `reset` or a pair.
"""

import importlib
import itertools
import random
import re
import string
from pathlib import Path

from resp import as_bytes, encode

FAMILIES = sorted(path.stem for path in Path(__file__).with_name("shapes").glob("[a-z]*.py"))
PLACEHOLDER = re.compile(r"\{(\w+)\}")
LETTERS = bytes(ord(string.ascii_letters[byte % 52]) for byte in range(256))


class Draw(random.Random):
    """The source of all sizes and contents."""

    def __init__(self, seed, scale):
        super().__init__(seed)
        self.is_nominal, self.scale = seed == 0, scale

    def size(self, nominal):
        """That with seed 0, and else within a quarter of it. --scale shrinks what is above 1,000, to no less."""
        scaled = max(min(nominal, 1000), nominal * self.scale)
        return max(1, round(scaled * (1 if self.is_nominal else self.uniform(0.75, 1.25))))

    def text(self, length):
        """Letters, as bytes. randbytes() gives any bytes."""
        return self.randbytes(length).translate(LETTERS)


def chunked(head, items):
    """Commands that start with `head` and between them have all items. An item is a word or a tuple of words."""
    items = iter(items)
    while chunk := list(itertools.islice(items, 1000)):
        yield (*head.split(), *(itertools.chain.from_iterable(chunk) if isinstance(chunk[0], tuple) else chunk))


def each_command(commands):
    """As tuples of words."""
    if isinstance(commands, str):
        yield tuple(commands.split())
    elif isinstance(commands, tuple):
        yield commands
    elif callable(commands):
        yield from each_command(commands())
    elif commands is not None:
        for each in commands:
            yield from each_command(each)


def fill(command, values):
    """Encodes it, with its placeholders filled. Braces around any other name stay, as in a script."""
    words = []
    for word in command:
        if not isinstance(word, str) or "{" not in word:
            words.append(word)
        elif word[0] == "{" and word[1:-1] in values:
            value = values[word[1:-1]]
            words += value if isinstance(value, list | tuple) else [value]
        else:
            parts = PLACEHOLDER.split(word)
            parts[1::2] = (values.get(name, f"{{{name}}}") for name in parts[1::2])
            words.append(b"".join(map(as_bytes, parts)))
    return encode(*words)


class Shape:
    """One row of the benchmark. Its figure is the server's CPU time for one request.

    request      The timed commands. Several count as one request. Or None, with `run`.
    setup        Commands that make the data, on an empty server. The next shape that has the same object here is
                 given the same data, if this one only reads or has `keeps`.
    **values     Placeholders, drawn anew for each request. {name} is a random number below an int, the result of a
                 function, or else the value itself. A list stands for several words. {n} is always there: the
                 request's place in its wave.
    ask          A function of the server that returns more values, after the setup: a DUMP's payload, say.
    before       Untimed commands for each request, with its values. They are all sent ahead of its wave.
    reset        Untimed commands, once ahead of each wave and its `before`.
    most         The most requests in a wave. With up to 32 there is one connection.
    null, error  Such a reply is expected. Otherwise it fails the shape.
    replies      How many replies a request gets, if not one for each command. RESP3's pushes do not count.
    greeting     Commands that each timed connection starts with.
    listeners    Commands for each of some other connections. What those receive is thrown away.
    config       Options for CONFIG SET, which are set back afterwards.
    cleanup      Commands that undo what FLUSHALL does not.
    way          "tls"; "replica", timed on a replica; "primary", with a replica attached; or "own", on a server that
                 is started for this shape, with `config` as its flags.
    run          In place of a request, a function of the server that does one, such as connecting and QUIT.
    covers       The commands that `run` sends, as COMMAND LIST names them: "quit", "client|kill".
    """

    def __init__(
        self, name, request, setup=None, *, keeps=False, ask=None, before=None, reset=None, most=512, null=False,
        error=False, replies=None, greeting=None, listeners=(), config=None, cleanup=None, way="plain", run=None,
        covers="", **values,
    ):  # fmt: skip
        self.name, self.request, self.setup, self.keeps = name, request, setup, keeps
        self.values, self.ask, self.before, self.reset, self.most = values, ask, before, reset, most
        self.null, self.error, self.replies = null, error, replies
        self.greeting, self.listeners, self.config, self.cleanup = greeting, listeners, config or {}, cleanup
        self.way, self.run, self.covers = way, run, covers
        self.family = None

    def draw_values(self, draw, place):
        return {"n": place} | {
            name: draw.randrange(value) if isinstance(value, int) else value() if callable(value) else value
            for name, value in self.values.items()
        }

    def command_names(self, known):
        """Of the timed commands. `known` has the names of COMMAND LIST, which tell what has subcommands."""
        names = set(self.covers.split())
        for command in each_command(self.request):
            words = [as_bytes(word).decode("latin-1").lower() for word in command[:2]]
            names.add("|".join(words) if "|".join(words) in known else words[0])
        return names


def all_shapes(draw, families=FAMILIES):
    """One at a time, since a shape's functions may use variables that its generator goes on to change."""
    state = draw.getstate()
    for family in families:
        draw.setstate(state)
        for shape in importlib.import_module(f"shapes.{family}").shapes(draw):
            shape.family = family
            resumed = draw.getstate()  # later sizes must not depend on which shapes were run
            yield shape
            draw.setstate(resumed)
