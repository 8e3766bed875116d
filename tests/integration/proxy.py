"""A TCP proxy to put between a replica and its primary, so that a test can cut, stall or corrupt the link."""

import contextlib
import itertools
import socket
import threading

from nodes import LOOPBACK, free_port


class Valve:
    """Lets the bytes of one direction through: all of them, or only so many more."""

    def __init__(self):
        self.changed = threading.Condition()
        self.allowed_bytes = None
        self.passed_bytes = 0

    def allow(self, count):
        with self.changed:
            self.allowed_bytes = count
            self.changed.notify_all()

    def close(self):
        self.allow(0)

    def open(self):
        self.allow(None)

    def take(self, wanted):
        with self.changed:
            self.changed.wait_for(lambda: self.allowed_bytes != 0)
            if self.allowed_bytes is not None:
                wanted = min(wanted, self.allowed_bytes)
                self.allowed_bytes -= wanted
            self.passed_bytes += wanted
            return wanted


def hang_up(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


class Proxy:
    """`up` carries bytes to the target, and `down` carries them back."""

    def __init__(self, target):
        self.target = target
        self.address = (LOOPBACK, free_port())
        self.port = self.address[1]
        self.up, self.down = Valve(), Valve()
        self.lock = threading.Lock()
        self.links = []
        self.is_cut = False
        self.listener = socket.create_server(self.address)
        threading.Thread(target=self.accept, daemon=True).start()

    def cut(self):
        """Drops the connections, and new ones until heal()."""
        with self.lock:
            self.is_cut = True
            for link in self.links:
                hang_up(*link)

    def heal(self):
        self.is_cut = False

    def inject_down(self, data):
        self.links[-1][0].sendall(data)

    def inject_up(self, data):
        self.links[-1][1].sendall(data)

    def close(self):
        hang_up(self.listener)
        self.cut()
        self.up.open()
        self.down.open()
        for each in [self.listener, *(end for link in self.links for end in link)]:
            each.close()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                with self.lock:
                    if self.is_cut or not self.link(client):
                        client.close()

    def link(self, client):
        try:
            server = socket.create_connection(self.target.address)
        except ConnectionError:
            return False
        self.links.append((client, server))
        for source, sink, valve in [(client, server, self.up), (server, client, self.down)]:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.pump, args=(source, sink, valve), daemon=True).start()
        return True

    @staticmethod
    def pump(source, sink, valve):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                while data:
                    count = valve.take(len(data))
                    sink.sendall(data[:count])
                    data = data[count:]
        hang_up(source, sink)


class RoundRobin:
    """A target for a Proxy, which then gives each new connection to the next node, as a load balancer does."""

    def __init__(self, nodes):
        self.nodes = itertools.cycle(nodes)

    @property
    def address(self):
        return next(self.nodes).address
