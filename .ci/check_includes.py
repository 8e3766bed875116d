"""Checks that includes point only down the layers, that only the daemon reaches libuv or a socket, and that
only the wiring sees the whole node."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A file may include from its own layer, and from those after it. The folders of one layer may include each other.
LAYERS = [
    ("server/main.c",),
    ("server/daemon/",),
    ("server/check/",),
    ("server/node/",),
    ("server/forward/",),
    ("server/source/",),
    ("server/monitor/",),
    ("server/insight/",),
    ("server/persist/",),
    ("server/rdb/",),
    ("server/clients/", "server/pubsub/", "server/acl/"),
    ("server/script/",),
    ("server/commands/",),
    ("server/dispatch/",),
    ("server/store/",),
    ("server/config/",),
    ("replication/",),
    ("proto/",),
    ("common/",),
]

# Everything else runs under the simulator too, where bytes come in as arguments and go out through callbacks.
WITH_IO = ("server/main.c", "server/daemon/")
WITH_NODE = (
    *WITH_IO,
    *(f"server/node/{name}." for name in ["node", "turn", "server_info", "reference", "file_export"]),
)
IO_HEADER = re.compile(r"(uv|netdb|poll|sys/(socket|un|epoll|select|poll))\.h|(uv|arpa|net|netinet)/.*")

INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)', re.MULTILINE)
OWN_FOLDERS = ("server/", "replication/", "proto/", "common/", "tests/")


def layer_of(path: str) -> int | None:
    return next((rank for rank, layer in enumerate(LAYERS) if path.startswith(layer)), None)


def includes_of(file: Path) -> list[tuple[str, bool]]:
    """Each included name, and whether it is the project's own."""
    found = INCLUDE.findall(file.read_text())
    return [(name, quote == '"' or name.startswith(OWN_FOLDERS)) for quote, name in found]


def route_to_io(root: Path, path: str, seen: set[str]) -> list[str]:
    """A chain of includes from this file to an I/O header, or an empty one."""
    if IO_HEADER.fullmatch(path):
        return [path]
    if path in seen or not (root / path).is_file():
        return []
    seen.add(path)
    for name, _ in includes_of(root / path):
        if route := route_to_io(root, name, seen):
            return [path, *route]
    return []


def faults_of(root: Path, path: str) -> Iterator[str]:
    layer = layer_of(path)
    if layer is None:
        yield "belongs to no layer"
        return
    for name in (name for name, own in includes_of(root / path) if own):
        if name.endswith(".pb-c.h"):
            name = "proto/" + Path(name).name
        included_layer = layer_of(name)
        if included_layer is None or ".." in name:
            yield f"includes {name}, which is not a path from the root to a layer"
        elif included_layer < layer:
            yield f"includes {name}, from a layer above it"
        elif name == "server/node/node.h" and not path.startswith(WITH_NODE):
            yield "includes the whole node; give it only the modules that it needs"
    if not path.startswith(WITH_IO) and (route := route_to_io(root, path, set())):
        yield "must do no I/O, but includes " + " -> ".join(route[1:])


def main() -> int:
    root = Path(__file__).resolve().parents[1]
    folders = {layer[0].split("/")[0] for layer in LAYERS}
    paths = sorted(str(file.relative_to(root)) for folder in folders for file in (root / folder).rglob("*.[ch]"))
    faults = [f"{path}: {fault}" for path in paths for fault in faults_of(root, path)]
    print("\n".join(faults) or f"{len(paths)} files keep the order")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
