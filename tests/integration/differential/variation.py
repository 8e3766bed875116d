"""What two correct servers may answer differently: an order, a random choice, a reading of the clock."""

import itertools
import re

from data import without_layout
from differential.grammar import ABSOLUTE_MS
from resp import Error

CLOCK_TOLERANCE_MS = 5000


class About:
    """A number that depends on when the command ran."""

    def __init__(self, value, tolerance):
        self.value, self.tolerance = value, tolerance

    def __eq__(self, other):
        return isinstance(other, About) and abs(self.value - other.value) <= self.tolerance

    def __repr__(self):
        return f"About({self.value})"


def time_in(unit_ms):
    def blur(reply, _command=None):
        exact = reply < 0 or reply * unit_ms in ABSOLUTE_MS
        return reply if exact else About(reply, CLOCK_TOLERANCE_MS // unit_ms)

    return blur


def time_left_in(unit_ms):
    return lambda reply, _: reply if reply < 0 else About(reply, CLOCK_TOLERANCE_MS // unit_ms)


def for_each_field(variation):
    return lambda reply, command: [variation(each, command) for each in reply]


def unordered(reply, _command=None):
    return type(reply)(sorted(reply, key=repr))


def scan_page(reply, command):
    """Only a scan that covers everything in one call has a fixed result."""
    if command[1:2] == [b"0"] and command[3:4] == [b"1000"]:
        return [reply[0], unordered(reply[1])]
    return [type(part).__name__ for part in reply]


def unordered_pairs(flat, _command=None):
    return type(flat)(sorted(map(list, zip(flat[::2], flat[1::2], strict=True))))


def shape(reply, _command=None):
    return type(reply)(map(shape, reply)) if isinstance(reply, list) else type(reply).__name__


def members_page(in_order):
    def settle_page(reply, command):
        is_whole = command[2:3] == [b"0"] and command[4:5] == [b"100000"]
        is_names_only = {b"NOVALUES", b"NOSCORES"} & {word.upper() for word in command[3:]}
        order = unordered if is_names_only else in_order
        return [reply[0], order(reply[1])] if is_whole else [type(part).__name__ for part in reply]

    return settle_page


def random_members(reply, command):
    """Only a count that takes all members has a fixed result."""
    return unordered(reply) if command[2:3] == [b"100000"] else shape(reply)


def scores_by_value(reply):
    """Redis 7.0 spells scores otherwise, and a large set in Redis keeps -0. test_sorted_sets.py checks the spelling."""
    if isinstance(reply, list):
        return type(reply)(map(scores_by_value, reply))
    text = reply.decode("latin-1") if isinstance(reply, bytes) else reply
    if not isinstance(text, str) or not re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?(e[+-]\d+)?", text):
        return reply
    spelling = repr(float(text) + 0.0)
    return spelling.encode() if isinstance(reply, bytes) else type(reply)(spelling)


def pending_entries(reply, command):
    if len(command) == 3:
        return reply
    return [[name, consumer, About(idle_ms, CLOCK_TOLERANCE_MS), count] for name, consumer, idle_ms, count in reply]


def stream_times(reply, name=None):
    """In what XINFO says, the times are either named, or the last but one of a pending entry."""
    if isinstance(reply, int) and reply >= 0 and name in (b"idle", b"inactive", b"seen-time", b"active-time"):
        return About(reply, CLOCK_TOLERANCE_MS)
    if not isinstance(reply, list):
        return reply
    if name == b"pending":
        return [[*each[:-2], About(each[-2], CLOCK_TOLERANCE_MS), each[-1]] for each in reply]
    return type(reply)(map(stream_times, reply, [None, *reply]))


def libraries_in_any_order(reply, command):
    if command[1].upper() != b"LIST":
        return reply
    return unordered([type(each)([*each[:5], unordered(each[5]), *each[6:]]) for each in reply])


VARIATIONS = {
    b"FUNCTION": libraries_in_any_order,
    b"XPENDING": pending_entries,
    b"XINFO": lambda reply, _: stream_times(without_layout(reply)),
    **dict.fromkeys([b"HKEYS", b"HVALS", b"SMEMBERS", b"SINTER", b"SUNION", b"SDIFF"], unordered),
    **dict.fromkeys([b"HRANDFIELD", b"SRANDMEMBER", b"SPOP"], random_members),
    **dict.fromkeys([b"OBJECT", b"MEMORY", b"DUMP"], shape),
    b"HGETALL": unordered_pairs,
    b"HSCAN": members_page(unordered_pairs),
    b"SSCAN": members_page(unordered),
    b"TTL": time_left_in(1000),
    b"PTTL": time_left_in(1),
    b"EXPIRETIME": time_in(1000),
    b"PEXPIRETIME": time_in(1),
    b"HTTL": for_each_field(time_left_in(1000)),
    b"HPTTL": for_each_field(time_left_in(1)),
    b"HEXPIRETIME": for_each_field(time_in(1000)),
    b"HPEXPIRETIME": for_each_field(time_in(1)),
    b"KEYS": unordered,
    b"SCAN": scan_page,
    b"ZSCAN": members_page(unordered_pairs),
    b"ZRANDMEMBER": random_members,
    b"RANDOMKEY": lambda reply, _: "some key" if isinstance(reply, bytes) else reply,
    b"PUBSUB": lambda reply, command: unordered(reply) if command[1].upper().endswith(b"CHANNELS") else reply,
}


def settle(reply, command):
    """The reply without what may vary."""
    name = command[0].upper()
    if name == b"FUNCTION" and isinstance(reply, Error):  # of several names that are taken, it gives any
        return Error(re.sub(r"Function \w+ already", "Function already", reply))
    if name.startswith((b"Z", b"BZ")):
        reply = scores_by_value(reply)
    variation = VARIATIONS.get(name)
    return variation(reply, command) if variation and not isinstance(reply, Error) else reply


def settle_subscriber_replies(replies, command):
    """Leaving all channels goes in any order, though the counts go down in turn."""
    if len(command) > 1 or not command[0].upper().endswith(b"UNSUBSCRIBE"):
        return replies
    return [unordered([type(reply)(reply[:2]) for reply in replies]), [reply[2] for reply in replies]]


def settle_events(events, commands):
    """SORT looks up the weights of a set's members in any order."""
    may_sort = any(command[0].upper() in (b"SORT", b"SORT_RO", b"EXEC") for command in commands)
    runs = itertools.groupby(events, lambda event: may_sort and is_about_a_read(event))
    return [event for are_misses, run in runs for event in (sorted(run) if are_misses else run)]


def is_about_a_read(event):
    channel, message = event
    return channel.endswith(b":keymiss") or message == b"keymiss"


def settle_value(kind, value):
    if kind == "hash":
        return [(name, text, *map(time_in(1), deadline)) for name, text, *deadline in value]
    if kind == "stream":
        return stream_times(value)
    return scores_by_value(value) if kind == "zset" else value


def settle_contents(contents):
    blur = time_in(1)
    return [
        [*place, kind, settle_value(kind, value), blur(deadline)]
        for place, (kind, value, deadline) in sorted(contents.items())
    ]


def typed(reply):
    """In a form whose equality tells wire types apart: +OK from -OK, an array from a set, 1 from true."""
    return (type(reply), [typed(item) for item in reply] if isinstance(reply, list) else reply)
