"""Stands in for kube-proxy: a port on loopback whose connections each go to one of a Service's ready endpoints."""

import asyncio
import contextlib
import random
import threading

from nodes import LOOPBACK, free_port


async def pump(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


class Service:
    """`endpoints` returns the addresses. `tls` has the options of asyncio.open_connection that the clients lack."""

    def __init__(self, endpoints, **tls):
        self.endpoints, self.tls = endpoints, tls
        self.address = (LOOPBACK, free_port())
        self.is_open, self.is_closing = threading.Event(), threading.Event()
        self.thread = threading.Thread(target=asyncio.run, args=[self.serve()], daemon=True)

    def __enter__(self):
        self.thread.start()
        self.is_open.wait()
        return self

    def __exit__(self, *_):
        self.is_closing.set()
        self.thread.join()

    async def serve(self):
        with contextlib.closing(await asyncio.start_server(self.connect, *self.address)):
            self.is_open.set()
            await asyncio.to_thread(self.is_closing.wait)

    async def connect(self, reader, writer):
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            if endpoints := self.endpoints():
                pod_reader, pod_writer = await asyncio.open_connection(*random.choice(endpoints), **self.tls)
                await asyncio.gather(pump(reader, pod_writer), pump(pod_reader, writer))
