"""Voters without a Sentinel to interfere, and faults that monitoring must show."""

import contextlib

from nodes import LOOPBACK, free_port, wait_until


def seat_voters(primary, *replicas):
    hello = f"{LOOPBACK},{free_port()},{'a' * 40},0,cache,{LOOPBACK},{primary.port},0"
    for node in primary, *replicas:
        node.call("PUBLISH", "__sentinel__:hello", hello)
    wait_until(lambda: primary.info()["write_acks"] == "quorum", "the voters to agree")


@contextlib.contextmanager
def unwritable_state_file(node):
    """A directory in its place stops root too."""
    path = node.directory / "dump.rdb.lapse.state"
    wait_until(path.exists, "the state file")

    def take_its_place():
        path.unlink(missing_ok=True)
        with contextlib.suppress(FileExistsError):  # the node was quicker to make it anew
            path.mkdir()
        return path.is_dir()

    wait_until(take_its_place, "a directory in place of the state file")
    yield
    path.rmdir()
