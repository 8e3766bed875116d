"""Debian's Prometheus, with the configuration of deploy/prometheus/ pointed at local nodes."""

import contextlib
import json
import re
import shutil
from urllib.parse import urlencode

from nodes import LOOPBACK, ROOT, Node, free_port, wait_until

DIRECTORY = ROOT / "deploy/prometheus"
PROMETHEUS = ROOT / ".cache/prometheus/usr/bin/prometheus"
PROMTOOL = PROMETHEUS.with_name("promtool")


class Prometheus:
    def __init__(self, directory, nodes):
        targets = json.dumps([f"{LOOPBACK}:{node.http_port}" for node in nodes])
        text = re.sub(r"(?<=targets: ).*", targets, (DIRECTORY / "prometheus.yml").read_text())
        (directory / "prometheus.yml").write_text(re.sub(r"(?<=_interval: ).*", "500ms", text))
        shutil.copy(DIRECTORY / "alerts.yml", directory)
        port = free_port()
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={LOOPBACK}:{port}"]
        self.server = Node([PROMETHEUS, *flags], directory, port)
        self.server.http_port = port
        self.server.launch()

    def close(self):
        self.server.kill()

    def wait_until_ready(self):
        def is_ready():
            assert self.server.process.poll() is None, self.server.log()
            with contextlib.suppress(ConnectionError):
                return self.server.fetch("/-/ready").status == 200

        wait_until(is_ready, "Prometheus to start")

    def get(self, path, **parameters):
        answer = json.loads(self.server.fetch(f"/api/v1/{path}?{urlencode(parameters)}").text)
        assert answer["status"] == "success", (parameters, answer)
        return answer["data"]

    def query(self, expression):
        """The labels and the value of each series."""
        return [(each["metric"], float(each["value"][1])) for each in self.get("query", query=expression)["result"]]
