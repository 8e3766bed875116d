"""Turns a line of command syntax into random commands.

    WORD     stands for itself        [a b]    maybe          a...    one to four times
    word     a value, from WORDS      (a | b)  either         a ; b   two commands, back to back
    same     the last key again       a !      never damaged: junk as Lua would compare two compilers' messages

Two servers must reach the same state whatever the timing, so a deadline is either past or far off.
"""

import functools
import math
import random
import re

from differential import stream_lines
from footer import payload
from rdb import RARE_BODIES, library_payload
from resp import as_bytes

# Absolute deadlines, in Unix milliseconds. No relative TTL reaches them.
ABSOLUTE_MS = range(7 * 10**12, 8 * 10**12)

EXTREMES = [2**53, 2**62, 2**63 - 1, 2**63, 2**64, -(2**63), -(2**63) + 1, -(2**63) - 1, 0, -1]
JUNK = ["", "x", "1.5", " 1", "1 ", "+1", "01", "-0", "1e3", "0x10", b"1\xff", "NX", "EX", *EXTREMES]
KEYS = ["a", "b", "c", "user:1", "user:22", "", b"\0\xff\r\n", "[a]*", "k" * 300]
INTEGERS = [0, 1, -1, 2, 7, -30, 1000, 2**31, -(2**31), 2**32, 2**63 - 2, *EXTREMES]
FLOATS = ["0.1", "-2.5", "3.0", "1e3", "5.0e-3", ".5", "5.", "1e17", "1e300", "1e5000", "1e-30", "inf", "-inf", "nan"]
TEXTS = ["", "hello", "ohmytext", "mynewtext", " 12", "007", b"\0", b"\r\n\xfe"]
SCORES = [*range(-2, 6), 0.1, 2.5, -0.75, 100, 1700000000.123456, 2**53, 2**63, "1e308", "5e-324", "inf", "-inf", "-0"]
RANKED = ["", "a", "b", "m1", "m20", "m77", 7, -30, 1000, "07", b"\0\xff", "m3" + "." * 30, "n" * 70, "o" * 9000]
# Longitude, latitude, and degrees to either side.
REGIONS = [(13.4, 38.1, 0.01), (13.4, 38.1, 1), (0, 0, 0.1), (180, -17, 1), (-40, 84, 10), (100, -70, 5), (0, 0, 170)]


def value(chance):
    if chance.random() < 0.2:
        return chance.randbytes(chance.choice([1, 15, 44, 127, 128, 255, 256, 1100]))
    return chance.choice(chance.choice([TEXTS, INTEGERS, FLOATS]))


def stripes(chance):
    return b"".join(bytes([byte]) * chance.randrange(20) for byte in chance.choices([0, 255, 16], k=3))


def crowd(chance):
    """Names on either side of the sizes at which a collection leaves its packed form."""
    prefix = chance.choice(["", "", "m", "m" * 130])
    return tuple(f"{prefix}{number}" for number in chance.sample(range(700), chance.choice([40, 128, 130, 520])))


def point_near(chance, longitude, latitude, spread):
    """Around the 180th meridian it wraps, and towards a pole it is mirrored."""
    longitude = (longitude + chance.uniform(-spread, spread) + 180) % 360 - 180
    latitude += chance.uniform(-spread, spread) / 2
    return longitude, latitude if abs(latitude) < 85.05 else math.copysign(170.1, latitude) - latitude


def point(chance):
    return point_near(chance, *chance.choice(REGIONS))


def many_places(chance):
    return tuple(word for _ in range(chance.choice([5, 100])) for word in (*point(chance), f"p{chance.randrange(600)}"))


def polygon(chance):
    """Not around the world: Valkey finds nothing in a polygon whose center is nearer to a pole than the map reaches."""
    region, count = chance.choice(REGIONS[:-1]), chance.randint(3, 8)
    return count, *(degrees for _ in range(count) for degrees in point_near(chance, *region))


def counted_fields(chance, with_values=False):
    """What follows the word FIELDS."""
    names = crowd(chance) if chance.random() < 0.2 else chance.sample(WORDS["field"], chance.randint(1, 5))
    return (len(names), *(word for name in names for word in ((name, value(chance)) if with_values else (name,))))


def library(chance):
    """Its functions have the bodies of scripts. A name that starts with r is of one that only reads."""
    lines = [f"#!lua name={chance.choice(['a', 'A', 'b', 'c_1'])}"]
    for name in chance.sample(["r1", "r2", "r3", "w1", "w2", "w3"], chance.randint(1, 3)):
        body = chance.choice(WORDS["read_script" if name[0] == "r" else "write_script"])
        flags = "'no-writes'" if name[0] == "r" else chance.choice(["", "'allow-oom', 'no-cluster'", "'no-writes'"])
        description = chance.choice(["", "description = '',", "description = 'a\\nb',"])
        fields = f"function_name = '{name}', {description} flags = {{{flags}}}"
        lines.append(f"redis.register_function{{{fields}, callback = function(KEYS, ARGV) {body} end}}")
    return "\n".join(lines)


# A placeholder is a list to choose from, or a function of the random generator. A tuple is several arguments.
WORDS = {
    **stream_lines.WORDS,
    "key": KEYS,
    "value": value,
    "field": ["f", "g", "", 1, 22, -300, "022", "m7", 2**63 - 1, 2**63, b"\0\xff", "m" * 130 + "7", "w" * 9000],
    "crowd": crowd,
    "crowd_with_values": lambda chance: tuple(word for name in crowd(chance) for word in (name, chance.randrange(99))),
    "counted_fields": counted_fields,
    "counted_pairs": functools.partial(counted_fields, with_values=True),
    "field_pattern": ["*", "m*7", "?", "[1-3]*", ""],
    "not_a_count": ["", "x", "1.5", -(2**63), 2**63],
    # These sort alike in any locale, and name keys through the patterns.
    "sortable": [1, 22, 3, 1, 22, 3, "a", "b", "c"],
    "ids": ["ids:1", "ids:2"],
    "weight": [0, 1, -7, "2.5", "1e2", " 4", "", "inf", "0x10", "1e999", "4 "],
    "sort_pattern": ["#", "*", "user:*", "user:*", "user:*->f", "*->1", "user:*->", "->*", "nosort", b"\0*"],
    "list_item": ["x", "x", "x", "y", "", 7, "07", -300, b"\0\xff", "long" * 40],
    "timeout": [0, 1, "0.5", "1e2"] * 4 + ["-0.0001", "-0.5", -1, "", "x", "inf", "nan", "1e15", "1e16", 2**63 - 1],
    "integer": INTEGERS,
    "float": FLOATS + INTEGERS,
    "index": [*range(-6, 10), 100, -100, 2**31, -(2**31), 2**63 - 1, -(2**63)],
    "offset": [0, 0, 1, 3, 20, 130, 260, 5000, -1, 2**29 + 1, 2**32],
    "small": range(5),
    "compared": ["foo", "foo", 12, "", "GET", "NX"],
    # Those of the first three, and others.
    "string_digest": ["ab6e5f64077e7d8a", "AB6E5F64077E7D8A", "7ecd2e572c949f74", "2d06800538d394c2", "z" * 16],
    "bound": [0, 1, 3, 10, -5, 100, 2**63 - 1, -(2**63)] * 2 + ["2.5", "inf", "-inf", "1e4932", "x"],
    "bit": [0, 1],
    "bit_offset": [*range(18), 63, 64, 100, 1001, 70_000, -1, 2**32],
    "bit_index": lambda chance: chance.randrange(-400, 400),
    "stripes": stripes,
    "width": [f"{sign}{bits}" for sign in "iu" for bits in [1, 2, 5, 8, 13, 32, 63, 64] * 3] + ["i0", "i65", "I8", "u"],
    "field_number": ["#0", "#1", "#2", "#30"] * 3 + ["#-1", "#", f"#{2**32}"],
    "addend": [0, 1, -1, 3, 100, -100, 127, 128, 255, -129, 2**31, -(2**31), 2**62, -(2**62), 2**63 - 1],
    "sketch": ["visits:1", "visits:2", "visits:3", "visits:4"],
    "element": lambda chance: chance.randbytes(chance.randrange(20)),
    "many": [10, 100, 100, 500, 500, 3000],
    "add_many": ["for i = 1, ARGV[2] do redis.call('PFADD', KEYS[1], ARGV[1] .. i, i .. ARGV[1]) end"],
    "database": [0, 0, 0, 1, 1, 15, 16, -1],
    "pattern": ["*", "?", "user:*", "*:?", "[a-c]", "[^a]", "[c-a]", "\\[a\\]\\*", "*k*k*", "[", "\\", "", b"\0*"],
    "type": ["string", "STRING", "hash", "Set", "list", "stream"],
    # Never the same twice, or GT and LT would depend on whether the clock had ticked in between.
    "seconds": lambda chance: chance.randrange(10**4, 10**9),
    "milliseconds": lambda chance: chance.randrange(10**7, 10**12),
    "unix_seconds": [ABSOLUTE_MS.start // 1000 + step for step in range(3)],
    "unix_milliseconds": [ABSOLUTE_MS.start + step for step in [0, 1, 499, 500, 999, 1000]],
    "past": [1, 1000, 10**9],
    "not_positive": [0, -1, -1000],
    "channel": ["news", "news.art", "weather", "", b"\0\xff"],
    "channel_pattern": ["news*", "n?ws", "[nw]e*", "weather"],
    "name": ["worker", "", "two words", "line\nbreak"],
    "score": SCORES,
    "score_bound": ["-inf", "+inf"] * 8
    + [f"{sign}{score}" for sign in ["", "("] for score in [*SCORES, 20, 50, "", " 1", "1e999", "1\0x", "nan"]],
    "ranked": RANKED,
    "name_bound": ["-", "+"] * 6
    + ["a", "", "+a"]
    + [sign + as_bytes(name) for sign in [b"[", b"("] for name in RANKED],
    "lexicon": ["lexicon:1", "lexicon:2"],
    "atlas": ["atlas:1", "atlas:2"],
    "place": ["p1", "p2", "p3", "p4", "", 7],
    "point": point,
    "many_places": many_places,
    "polygon": polygon,
    "length": [0, 0.5, 1, 5, 30, 100, 100, 400, 1500, 9000, 45000, -1],
    "unit": ["m", "km", "km", "km", "KM", "mi", "mi", "ft", "yd"],
    "sorted_set_size": [5, 30, 127, 129, 300],
    "fill_sorted_set": [
        "for i = 1, ARGV[1] do "
        "redis.call('ZADD', KEYS[1], i * 37 % 101 * ARGV[2] / 4, 'm' .. i .. (i % 3 == 0 and ('.'):rep(30) or '')) end"
    ],
    "read_script": [
        "return {KEYS[1], ARGV[1], #KEYS, #ARGV}",
        "return redis.call('GET', KEYS[1])",
        "return {redis.call('EXISTS', KEYS[1]), redis.call('TYPE', KEYS[1]), redis.call('MGET', KEYS[1], 'a')}",
        "return {1, -2.9, true, false, 'text', {ok = 'FINE'}, {err = 'WORSE luck'}, {{}}, nil, 'unseen'}",
        "redis.setresp(3) return {redis.call('GET', KEYS[1]) == nil, true, false}",
        "return redis.error_reply('MINE went wrong')",
        "return redis.status_reply('DONE')",
        "return redis.sha1hex(ARGV[1] or '')",
        "return redis.pcall('GET')",
    ],
    "write_script": [
        "return redis.call('SET', KEYS[1], ARGV[1] or 'none')",
        "return redis.call('INCRBY', KEYS[1], 5)",
        "return redis.pcall('INCRBYFLOAT', KEYS[1], ARGV[1] or 1.5)",
        "redis.call('APPEND', KEYS[1], 'x') return redis.call('NOSUCHCOMMAND')",
        "redis.call('SET', KEYS[1], 1, 'EX', 5000) redis.call('RENAME', KEYS[1], 'b') return redis.call('TTL', 'b')",
        "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0",
        "redis.call('SELECT', 1) return redis.call('GETSET', KEYS[1], 'elsewhere')",
    ],
    "payload": [payload(body) for body in [*RARE_BODIES.values(), b"\0\1v", b"\0\xc0\x80", b"\2\0", b"\2\2\1a\1a"]],
    "dump_and_restore": ["return redis.pcall('RESTORE', KEYS[2], 0, redis.call('DUMP', KEYS[1]) or '', 'REPLACE')"],
    "library": library,
    "library_name": ["a", "A", "b", "c_1", "[A-B]*"],
    "library_payload": lambda chance: library_payload(*[library(chance)] * chance.choice([0, 1, 1, 1, 2])),
    "reading_function": ["r1", "r2", "R3"],
    "writing_function": ["w1", "w2", "W3"],
    "script_one": ["return 1"],
    "digest": ["e0e1f9fabfc9d4800c877a703b823ac0578ff8db", "E0E1F9FABFC9D4800C877A703B823AC0578FF8DB", "f" * 40, "f"],
}

TOKEN = re.compile(r"\.\.\.|[\[\]()|;]|[\w-]+")


@functools.cache
def parse(syntax):
    """Gives alternatives. Each is a list of (item, repeats), and an item is a word or alternatives again."""
    tokens = iter(TOKEN.findall(syntax))

    def alternatives():
        found = [[]]
        for token in tokens:
            if token in ")]":
                break
            if token == "|":
                found.append([])
            elif token == "...":
                found[-1][-1] = (found[-1][-1][0], (1, 2, 3, 4))
            elif token in "([":
                found[-1].append((alternatives(), (1,) if token == "(" else (0, 1)))
            else:
                found[-1].append((token, (1,)))
        return found

    return alternatives()


class Generator:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.last_key = None

    def commands(self, syntax):
        """The commands of one line. One in seven of those that stand alone is damaged."""
        commands = [[]]
        for word in self.expand(parse(syntax)):
            if word == ";":
                commands.append([])
            else:
                drawn = self.draw(word)
                commands[-1] += map(as_bytes, drawn if isinstance(drawn, tuple) else [drawn])
        if len(commands) == 1 and not syntax.endswith("!") and self.chance.random() < 1 / 7:
            self.damage(commands[0])
        return commands

    def expand(self, alternatives):
        for item, repeats in self.chance.choice(alternatives):
            for _ in range(self.chance.choice(repeats)):
                yield from [item] if isinstance(item, str) else self.expand(item)

    def draw(self, word):
        if word == "same":
            return self.last_key
        if not word.islower():
            return self.chance.choice([word, word, word.lower(), word.title()])
        source = WORDS[word]
        drawn = source(self.chance) if callable(source) else self.chance.choice(source)
        if word in ("key", "lexicon"):
            self.last_key = drawn
        return drawn

    def damage(self, command):
        """Never shifts arguments, which could turn a value into a TTL that ends during the test."""
        junk = as_bytes(self.chance.choice(JUNK))
        position = self.chance.randint(1, len(command))
        if self.chance.random() < 0.25:
            del command[position:]
        else:
            command[position : position + 1] = [junk]
