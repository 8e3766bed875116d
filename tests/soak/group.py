"""The nodes of a soak: how they are set up and restarted, and whether they agree."""

import os
from pathlib import Path

from compressible import COMPRESSING
from data import contents, scan
from nodes import LOOPBACK, Node, as_flags, free_port, wait_until

# Every cache and log that has a limit is small enough to reach it during the warm-up.
OPTIONS = {
    "bind": LOOPBACK,
    "maxmemory": "24mb",
    "repl_backlog_size": "8mb",
    "auto_aof_rewrite_min_size": "32mb",
    "tracking_table_max_keys": 200,
    "notify_keyspace_events": "KEA",
    "latency_monitor_threshold": 1,
}
FILES = {
    "primary": {"save": "20 1", "appendonly": "yes"},
    "steady": {"save": "20 1"},
    "saving": {"save": "5 1"},
    "logging": {"save": "", "appendonly": "yes"},
}


class Group:
    """The primary and the steady replica run throughout. The restless replicas are the ones to restart."""

    def __init__(self, binary, directory, policy, compresses):
        self.nodes, self.compresses = {}, compresses
        for name, files in FILES.items():
            options = OPTIONS | files | {"port": free_port(), "http_port": free_port(), "maxmemory_policy": policy}
            if compresses:
                options |= COMPRESSING
            if self.nodes:
                options["replicaof"] = self.nodes["primary"].address
            (directory / name).mkdir()
            self.nodes[name] = Node([binary, *as_flags(options)], directory / name, options["port"])
            self.nodes[name].http_port = options["http_port"]
        self.primary, self.steady, *self.restless = self.nodes.values()
        self.replicas = [self.steady, *self.restless]
        inherited = os.environ.get("ASAN_OPTIONS", "")
        # LeakSanitizer cannot follow a table's packed pointers, so it checks only the nodes that stop with no keys,
        # scripts or clients.
        for node in self.nodes.values():
            sanitizing = f"{inherited}:quarantine_size_mb=64:detect_leaks={int(node not in self.restless)}"
            node.command[:0] = ["env", f"ASAN_OPTIONS={sanitizing}"]

    def running(self):
        return [node for node in self.nodes.values() if node.process]

    def start(self):
        for node in self.nodes.values():
            node.launch()
            node.wait_until_listening()
        for replica in self.replicas:
            replica.wait_until_synced()

    def stop(self):
        for node in reversed(self.running()):
            node.call("CLIENT", "KILL", "TYPE", "pubsub")
            node.call("CLIENT", "KILL", "TYPE", "normal", "SKIPME", "no")
            assert not node.control.stream.read()
            node.stop()

    def kill(self):
        for node in self.running():
            node.process.kill()
            node.process.wait()

    def restart(self, replica, is_clean, keeps_files, meanwhile):
        """A clean restart with files is given the time to resume. Any other syncs under the traffic that follows."""
        resumes = is_clean and keeps_files
        if resumes:
            replica.catch_up(self.primary)
        self.check_alive()
        if is_clean:
            replica.stop()
        else:
            replica.kill()
        if not keeps_files:
            for path in replica.directory.glob("*.lapse*"):
                path.unlink()
        meanwhile()
        replica.launch()
        replica.wait_until_listening()
        if resumes:
            replica.wait_until_synced()

    def check_alive(self):
        for node in self.running():
            status = node.process.poll()
            assert status is None, f"{node.directory.name} exited with {status}:\n{node.log()[-5000:]}"

    def check_files(self):
        for node in self.running():
            problem = node.info("persistence").get("disk_last_error")
            assert not problem, f"{node.directory.name} could not write a file: {problem}"

    def check_equal(self):
        """Returns the number of keys. Nothing may be written, or reach its deadline, meanwhile."""
        expected = contents(self.primary)
        for replica in self.replicas:
            replica.catch_up(self.primary)
            found = contents(replica)
            keys = sorted(key for key in expected.keys() | found.keys() if expected.get(key) != found.get(key))
            assert not keys, (
                f"{replica.directory.name} differs from the primary in {len(keys)} keys, such as {keys[0]}:\n"
                f"  expected {expected.get(keys[0])!r:.500}\n  but got  {found.get(keys[0])!r:.500}"
            )
        return len(expected)

    def check_empties(self):
        """Bytes that are lost inside the data's account would hide under maxmemory, and FLUSHALL would drop them."""
        if self.compresses:
            self.primary.configure(value_compression="no")  # for the dictionaries to go too
        with self.primary.connect() as connection:
            connection.call("SCRIPT", "FLUSH")
            for database in range(16):
                connection.call("SELECT", database)
                connection.pipeline(("DEL", key) for key in scan(connection))
        for name, node in self.nodes.items():
            wait_until(
                lambda node=node: node.info("memory")["used_memory_dataset"] == 0 and not node.info("keyspace"),
                f"{name} to hold no data once every key is deleted",
            )

    def cpu_seconds(self):
        """What this process and all its nodes, past and present, have used."""
        stats = (Path(f"/proc/{node.process.pid}/stat").read_text().rpartition(")")[2] for node in self.running())
        ticks = sum(int(field) for stat in stats for field in stat.split()[11:13])
        return sum(os.times()[:4]) + ticks / os.sysconf("SC_CLK_TCK")
