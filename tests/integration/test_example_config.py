"""The configuration that is installed with the service."""

import re

from certificates import Authority
from nodes import LOOPBACK, ROOT, free_port
from resp import pairs

EXAMPLE = ROOT / "deploy/service/lapse.conf"


def options_of(node):
    options = pairs(node.call("CONFIG", "GET", "*"))
    return {name.decode(): value.decode() for name, value in options.items() if name not in (b"port", b"dir")}


def test_it_differs_from_the_defaults_only_in_listening_on_loopback(start):
    plain, example = (options_of(start(*file, bind=None, save=None)) for file in ([], [EXAMPLE]))
    assert example == plain | {"bind": "127.0.0.1 -::1"}


def test_all_its_examples_work_together(start, tmp_path):
    authority = Authority(tmp_path, "ca")
    identity = authority.issue("node")
    password, tls_port = "replace this with a secret", free_port()
    primary = start(
        requirepass=password, tls_port=tls_port, tls_ca_cert_file=authority.certificate, **identity.options()
    )
    assert primary.call("SET", "key", "value") == "OK"

    text = re.sub(r"^#(?=[a-z])", "", EXAMPLE.read_text(), flags=re.MULTILINE)
    for example, here in {
        "/etc/lapse/ca.crt": authority.certificate,
        "/etc/lapse/node.crt": identity.certificate,
        "/etc/lapse/node.key": identity.key,
        "/run/lapse": tmp_path,
        "127.0.0.1 6379": f"{LOOPBACK} {tls_port}",
    }.items():
        text = text.replace(example, str(here))
    (tmp_path / "lapse.conf").write_text(text)

    replica = start(tmp_path / "lapse.conf", password=password, tls_port=free_port(), http_port=free_port())
    replica.catch_up(primary)
    assert replica.call("GET", "key") == b"value"
    assert "no effect" not in replica.log()
