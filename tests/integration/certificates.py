"""Certificates for tests, made with the openssl command."""

import ssl
import subprocess
from pathlib import Path
from typing import NamedTuple

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]


def openssl(*arguments, stdin=b""):
    return subprocess.run(["openssl", *map(str, arguments)], input=stdin, capture_output=True, check=True).stdout


class Identity(NamedTuple):
    certificate: Path
    key: Path

    def options(self, prefix="tls"):
        return {f"{prefix}_cert_file": self.certificate, f"{prefix}_key_file": self.key}


class Authority:
    def __init__(self, directory, name, signed_by=None):
        self.directory = directory
        self.certificate, self.key = self.paths(name)
        openssl(
            *["req", "-x509", *NEW_KEY, "-subj", f"/CN={name}", "-keyout", self.key, "-out", self.certificate],
            *["-addext", "keyUsage=critical,keyCertSign"],
            *(["-CA", signed_by.certificate, "-CAkey", signed_by.key] if signed_by else []),
        )

    def paths(self, name):
        return Identity(self.directory / f"{name}.crt", self.directory / f"{name}.key")

    def issue(self, name, hosts="IP:127.0.0.1,DNS:localhost", days=2):
        """With days of 0 or less, it has expired. Newer releases of OpenSSL refuse an end before the start."""
        issued = self.paths(name)
        request = openssl(
            "req", "-new", *NEW_KEY, "-subj", f"/CN={name}", "-addext", f"subjectAltName={hosts}", "-keyout", issued.key
        )
        openssl(
            *["x509", "-req", "-CA", self.certificate, "-CAkey", self.key, "-copy_extensions", "copy"],
            *["-days", max(days, 0), "-out", issued.certificate],
            stdin=request,
        )
        return issued

    def client_context(self, identity=None):
        """For a client that trusts this authority."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.certificate)
        if identity:
            context.load_cert_chain(*identity)
        return context
