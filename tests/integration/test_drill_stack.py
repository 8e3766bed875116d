"""What a drill decides before it starts a container."""

import pytest

from drills.docker import InapplicableError
from drills.stack import Setup, Stack


@pytest.mark.parametrize(
    ("server", "flags", "forwards"),
    [
        ("lapse", None, True),
        ("lapse", "--replica-writes FORWARD", True),
        ("lapse", "", False),
        ("lapse", "--replica-reads fresh", False),
        ("redis", None, False),
    ],
)
def test_plain_clients_need_replicas_that_forward(monkeypatch, server, flags, forwards):
    monkeypatch.delenv("LAPSE_FLAGS", raising=False)
    if flags is not None:
        monkeypatch.setenv("LAPSE_FLAGS", flags)
    assert Stack(server, Setup()).forwards_writes == forwards
    if not forwards:
        with pytest.raises(InapplicableError):
            Stack(server, Setup(single_port_only=True))
