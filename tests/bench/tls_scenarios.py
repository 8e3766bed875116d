"""What TLS costs. The load generator's OpenSSL picks the version and the cipher, so every server gets the same."""

import tempfile
from pathlib import Path

from certificates import Authority
from nodes import free_port

CONNECTIONS = 50


def tls(rig):
    """CPU per GET over TLS on two million keys, from 50 connections, less their handshakes."""
    keys, port = rig.scaled(2_000_000), free_port()
    with tempfile.TemporaryDirectory(prefix="lapse-bench-") as directory:
        identity = Authority(Path(directory), "authority").issue("node")
        with rig.server(tls_port=port, tls_auth_clients="no", **identity.options()) as server:
            server.insert("SET key:{key} {value}", keys)

            def total_ns(requests, pipeline):
                options = {"port": port, "tls": True, "keys": keys, "connections": CONNECTIONS, "pipeline": pipeline}
                return requests * server.load("GET key:{key}", requests=requests, **options)

            total_ns(CONNECTIONS, 1)  # OpenSSL sets much up on first use
            handshakes_ns = total_ns(CONNECTIONS, 1)
            yield "TLS handshake (CPU ns)", handshakes_ns / CONNECTIONS
            for name, requests, pipeline in [("pipeline 32", 2 * keys, 32), ("no pipeline", rig.scaled(200_000), 1)]:
                yield f"GET over TLS, {name} (CPU ns)", (total_ns(requests, pipeline) - handshakes_ns) / requests
