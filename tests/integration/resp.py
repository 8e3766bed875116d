"""A client that shows replies as they are on the wire, where redis-py would smooth them over.

A bulk string is bytes, an integer is int, an array is list, and RESP2's null string is None. Every other wire type
has a class or a constant here. Errors are returned, not raised.
"""

import enum
import socket

TIMEOUT_S = 60  # only a failing test waits so long, and a loaded machine must not make one fail
MARKER = b"that is all"


class Status(str):
    def __repr__(self):
        return f"Status({str(self)!r})"


class Error(str):
    def __repr__(self):
        return f"Error({str(self)!r})"

    @property
    def code(self):
        return self.split(" ", 1)[0]


class Double(str):
    """Kept as text, since the spelling is part of the reply."""

    def __repr__(self):
        return f"Double({str(self)!r})"


class BigNumber(str):
    def __repr__(self):
        return f"BigNumber({str(self)!r})"


class Verbatim(bytes):
    """With its format prefix, such as b"txt:"."""

    def __repr__(self):
        return f"Verbatim({bytes(self)!r})"


class Aggregate(list):
    def __repr__(self):
        return f"{type(self).__name__}({list(self)!r})"


class Map(Aggregate):
    """Keys and values in turn, like the array that stands for it in RESP2."""


class Set(Aggregate):
    pass


class Push(Aggregate):
    pass


class Null(enum.Enum):
    RESP2_ARRAY = "*-1"
    RESP3 = "_"


NULL_ARRAY, NULL = Null

TEXT_TYPES = {b"+": Status, b"-": Error, b",": Double, b"(": BigNumber}
AGGREGATE_TYPES = {b"*": list, b"%": Map, b"~": Set, b">": Push}


def as_bytes(argument):
    return argument if isinstance(argument, bytes) else str(argument).encode()


def encode(*arguments):
    parts = [as_bytes(argument) for argument in arguments]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(part), part) for part in parts)


def pairs(flat):
    """A dict from a Map, or from an array of keys and values in turn."""
    return dict(zip(flat[::2], flat[1::2], strict=True))


def error_code(reply):
    """The first word of an error reply; None for any other reply."""
    return reply.code if isinstance(reply, Error) else None


def drain(subscriber):
    """All that a subscriber has been sent so far."""
    subscriber.send("PING", MARKER)
    replies = []
    while (reply := subscriber.read()) not in (MARKER, [b"pong", MARKER]):
        replies.append(reply)
    return replies


class Connection:
    def __init__(self, address, protocol=2, source_host=None, tls=None):
        """The address is (host, port), or the path of a Unix socket. `tls` is an SSLContext."""
        if isinstance(address, tuple):
            self.socket = socket.create_connection(address, TIMEOUT_S, source_host and (source_host, 0))
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if tls:
                self.socket = tls.wrap_socket(self.socket, server_hostname=address[0], suppress_ragged_eofs=False)
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.settimeout(TIMEOUT_S)
            self.socket.connect(str(address))
        self.stream = self.socket.makefile("rb")
        if protocol != 2:
            assert isinstance(self.call("HELLO", protocol), Map)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.stream.close()
        self.socket.close()

    def send_bytes(self, data):
        self.socket.sendall(data)

    def send(self, *arguments):
        self.send_bytes(encode(*arguments))

    def call(self, *arguments):
        self.send(*arguments)
        return self.read()

    def pipeline(self, commands):
        """Returns a reply for each command. Goes in rounds, so that neither side waits on a full socket."""
        commands = list(commands)
        replies = []
        for start in range(0, len(commands), 500):
            batch = commands[start : start + 500]
            self.send_bytes(b"".join(encode(*command) for command in batch))
            replies += [self.read() for _ in batch]
        return replies

    def read(self):
        """The next reply. Raises ConnectionError once the server has closed the connection."""
        line = self.stream.readline()
        if not line:
            raise ConnectionError("closed by the server")
        assert line.endswith(b"\r\n"), line
        kind, body = line[:1], line[1:-2]
        if kind in TEXT_TYPES:
            return TEXT_TYPES[kind](body.decode("latin-1"))
        if kind in AGGREGATE_TYPES:
            if line == b"*-1\r\n":
                return NULL_ARRAY
            count = int(body) * (2 if kind == b"%" else 1)
            return AGGREGATE_TYPES[kind](self.read() for _ in range(count))
        if kind == b":":
            return int(body)
        if kind == b"#":
            return {b"t": True, b"f": False}[body]
        if line == b"$-1\r\n":
            return None
        if line == b"_\r\n":
            return NULL
        assert kind in (b"$", b"=") and int(body) >= 0, line
        data = self.stream.read(int(body) + 2)
        assert data[int(body) :] == b"\r\n", data[-100:]
        return data[:-2] if kind == b"$" else Verbatim(data[:-2])

    def read_until_closed(self):
        """All bytes up to the server's close. Raises TimeoutError if it keeps the connection open."""
        received = b""
        try:
            while chunk := self.stream.read1():
                received += chunk
        except ConnectionResetError:
            pass
        return received
