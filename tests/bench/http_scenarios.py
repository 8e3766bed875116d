"""What the HTTP port takes from commands."""

import contextlib
import socket
import time

from nodes import LOOPBACK, free_port, frozen

SCRAPE = b"GET /metrics HTTP/1.1\r\nHost: lapse\r\n\r\n"


def scrapes(rig):
    """300 scrapes arrive at once, at a node that has statistics of every read command."""
    port = free_port()
    with rig.server(http_port=port) as server, contextlib.ExitStack() as stack:
        readers = server.call("COMMAND", "LIST", "FILTERBY", "ACLCAT", "read")
        server.pipeline([(name, *["1"] * count) for name in readers for count in range(1, 5)])
        with frozen(server):
            connections = [stack.enter_context(socket.create_connection((LOOPBACK, port))) for _ in range(300)]
            for connection in connections:
                connection.sendall(SCRAPE)
            cpu_before_ns, began_ns = server.cpu_ns(), time.monotonic_ns()
        for connection in connections:
            assert b"lapse_is_primary 1" in connection.makefile("rb").read()
        share = (server.cpu_ns() - cpu_before_ns) / (time.monotonic_ns() - began_ns)
        yield "share of the thread in a flood of scrapes (%)", 100 * share
