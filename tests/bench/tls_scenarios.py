"""What TLS costs. The load generator's OpenSSL picks the version and the cipher, so every server gets the same."""

import tempfile
from pathlib import Path

from certificates import Authority
from nodes import free_port


def tls(rig):
    """CPU per GET over TLS on two million keys, from 50 connections, with their handshakes."""
    keys, port = rig.scaled(2_000_000), free_port()
    with tempfile.TemporaryDirectory(prefix="lapse-bench-") as directory:
        identity = Authority(Path(directory), "authority").issue("node")
        with rig.server(tls_port=port, tls_auth_clients="no", **identity.options()) as server:
            server.insert("SET key:{key} {value}", keys)

            def get(**options):
                return server.load("GET key:{key}", port=port, tls=True, keys=keys, **options)

            yield "GET over TLS, pipeline 32 (CPU ns)", get(requests=2 * keys)
            yield "GET over TLS, no pipeline (CPU ns)", get(requests=rig.scaled(200_000), pipeline=1)
