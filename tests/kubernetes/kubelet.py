"""Stands in for the kubelet, the scheduler and the cluster's DNS, for one namespace.

It runs each pod that the real StatefulSet controller makes as a Docker container, with a new address, and with the
command, environment, volumes, limits, rights, probes and hooks in the pod's object. Names come from the real
EndpointSlices, through a hosts file that all containers share. No container is started twice: one that ends unasked,
fails a probe for good or outstays its grace period is listed in `problems`.
"""

import base64
import itertools
import os
import subprocess
import threading
import time
import traceback
import urllib.request
from datetime import UTC, datetime

from drills.docker import DrillError, docker, succeeds
from drills.stack import SUBNET_ATTEMPTS, random_network

MACHINE = "machine"
HOSTS_BYTES = 4096


class Pod(threading.Thread):
    def __init__(self, kubelet, pod):
        super().__init__(daemon=True)
        self.kubelet, self.namespace = kubelet, kubelet.namespace
        self.pod_name, self.uid, self.spec = pod["metadata"]["name"], pod["metadata"]["uid"], pod["spec"]
        (self.container,) = self.spec["containers"]
        self.address = f"{kubelet.prefix}.{next(kubelet.host_numbers)}"
        self.docker_name = f"{kubelet.network}-{self.pod_name}-{self.uid[:8]}"
        self.is_deleted = threading.Event()
        self.process = None

    def fill_volume(self, volume):
        """Returns its directory. The group of this process stands in for fsGroup, which only root could set."""
        claim = volume.get("persistentVolumeClaim", {}).get("claimName")
        directory = self.kubelet.directory / (claim or f"{self.uid}-{volume['name']}")
        directory.mkdir(exist_ok=True)
        directory.chmod(0o777 if "emptyDir" in volume else 0o770 if claim else 0o755)
        files = {}
        if source := volume.get("configMap"):
            data = self.namespace.request("GET", f"configmaps/{source['name']}")["data"]
            files = {name: text.encode() for name, text in data.items()}
        elif source := volume.get("secret"):
            data = self.namespace.request("GET", f"secrets/{source['secretName']}")["data"]
            files = {item["path"]: base64.b64decode(data[item["key"]]) for item in source["items"]}
        for name, content in files.items():
            (directory / name).write_bytes(content)
            (directory / name).chmod(source["defaultMode"])
        return directory

    def docker_options(self):
        user, rights = self.spec["securityContext"], self.container["securityContext"]
        yield from (f"--name={self.docker_name}", f"--hostname={self.spec['hostname']}")
        yield from (f"--network={self.kubelet.network}", f"--ip={self.address}")
        yield from (f"--volume={self.kubelet.directory / name}:/etc/{name}:ro" for name in ("hosts", "resolv.conf"))
        yield f"--workdir={self.container['workingDir']}"
        yield f"--memory={self.container['resources']['limits']['memory'].removesuffix('i')}"
        yield f"--user={user['runAsUser']}:{user['runAsGroup']}"
        yield from [f"--group-add={os.getegid()}"] * ("fsGroup" in user)
        yield from ["--read-only"] * rights["readOnlyRootFilesystem"]
        yield from ["--security-opt=no-new-privileges"] * (not rights["allowPrivilegeEscalation"])
        yield from (f"--cap-drop={name}" for name in rights["capabilities"]["drop"])
        for variable in self.container["env"]:
            field = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
            value = {"metadata.name": self.pod_name}[field] if field else variable["value"]
            yield f"--env={variable['name']}={value}"
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            mode = "ro" if mount.get("readOnly") else "rw"
            yield f"--volume={self.fill_volume(volumes[mount['name']])}:{mount['mountPath']}:{mode}"

    def report(self, is_ready):
        now = datetime.now(UTC).strftime("%FT%TZ")
        condition = {"type": "Ready", "status": str(is_ready), "lastTransitionTime": now}
        status = {
            "phase": "Running",
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "conditions": [condition],
        }
        self.namespace.request("PATCH", f"pods/{self.pod_name}/status", {"status": status})

    def perform(self, action, timeout_s):
        """A probe's or a hook's. Returns whether it has succeeded."""
        try:
            if "exec" in action:
                command = ["docker", "exec", self.docker_name, *action["exec"]["command"]]
                return subprocess.run(command, capture_output=True, timeout=timeout_s).returncode == 0
            ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
            url = f"http://{self.address}:{ports[action['httpGet']['port']]}{action['httpGet']['path']}"
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=timeout_s):
                return True
        except (OSError, subprocess.TimeoutExpired):
            return False

    def probe_until_deleted(self):
        due = {"startupProbe": 0}
        failures = dict.fromkeys(("startupProbe", "readinessProbe", "livenessProbe"), 0)
        is_ready = False
        while not self.is_deleted.wait(0.1):
            assert self.process.poll() is None, "it has ended unasked"
            for kind in [kind for kind, at in due.items() if at <= time.monotonic()]:
                probe = self.container[kind]
                due[kind] = time.monotonic() + probe["periodSeconds"]
                failures[kind] = 0 if self.perform(probe, probe["timeoutSeconds"]) else failures[kind] + 1
                has_passed, has_failed = not failures[kind], failures[kind] >= probe["failureThreshold"]
                assert kind == "readinessProbe" or not has_failed, f"its {kind} has failed"
                if kind == "startupProbe" and has_passed:
                    due = {"readinessProbe": 0, "livenessProbe": 0}
                elif kind == "readinessProbe" and (has_failed if is_ready else has_passed):
                    self.report(is_ready := has_passed)

    def terminate(self):
        grace_s = self.spec["terminationGracePeriodSeconds"]
        kill_at = time.monotonic() + grace_s
        assert self.perform(self.container["lifecycle"]["preStop"], grace_s), "its preStop hook has failed"
        docker("kill", "--signal=TERM", self.docker_name)
        assert self.process.wait(kill_at - time.monotonic()) == 0, "it has not stopped cleanly"

    def run(self):
        try:
            binding = {"metadata": {"name": self.pod_name}, "target": {"name": MACHINE}}
            self.namespace.request("POST", f"pods/{self.pod_name}/binding", binding)
            self.report(is_ready=False)
            command = ["docker", "run", "--rm", *self.docker_options(), self.container["image"]]
            with open(self.kubelet.logs / f"{self.pod_name}.log", "a") as log:
                print(f"== A new pod, at {self.address}", file=log, flush=True)
                self.process = subprocess.Popen(command + self.container["command"], stdout=log, stderr=log)
            self.probe_until_deleted()
            if not self.kubelet.is_closing.is_set():
                self.terminate()
                self.namespace.request("DELETE", f"pods/{self.pod_name}?gracePeriodSeconds=0")
        except Exception:
            self.kubelet.problems.append(f"{self.pod_name}: {traceback.format_exc()}")


class Kubelet:
    def __init__(self, namespace, directory, logs):
        self.namespace, self.directory, self.logs = namespace, directory, logs
        self.network = f"lapse-{namespace.name}"
        self.host_numbers = itertools.count(2)
        self.pods = {}  # by uid, with those that have gone
        self.endpoints = {}  # each Service's addresses that take connections
        self.problems = []
        self.starts_pods = True
        self.is_closing = threading.Event()
        self.thread = threading.Thread(target=self.run, daemon=True)

    def __enter__(self):
        # A name that is not in the hosts file then fails at once, and no query leaves the container.
        (self.directory / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        (self.directory / "hosts").write_text("\n" * HOSTS_BYTES)
        for name in "resolv.conf", "hosts":
            (self.directory / name).chmod(0o644)
        for attempts_left in reversed(range(SUBNET_ATTEMPTS)):
            self.prefix = random_network().prefix
            try:
                docker("network", "create", f"--subnet={self.prefix}.0/24", self.network)
                break
            except DrillError as error:
                if "overlaps" not in str(error) or not attempts_left:
                    raise
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.is_closing.set()
        self.thread.join()
        for pod in self.pods.values():
            pod.is_deleted.set()
        for pod in self.pods.values():
            pod.join(5)
            if pod.process and pod.process.poll() is None:
                succeeds("rm", "--force", pod.docker_name)
                pod.process.wait()
        succeeds("network", "rm", self.network)

    def publish_names(self):
        lines, endpoints = [], {}
        for part in self.namespace.list("endpointslices", api="apis/discovery.k8s.io/v1"):
            service = part["metadata"]["labels"]["kubernetes.io/service-name"]
            for endpoint in part["endpoints"] or []:
                if not endpoint["conditions"]["ready"]:
                    continue
                (address,) = endpoint["addresses"]
                endpoints.setdefault(service, []).append((address, part["ports"][0]["port"]))
                if "hostname" in endpoint:
                    lines.append(f"{address} {endpoint['hostname']}.{service}.{self.namespace.name}.svc.cluster.local")
        self.endpoints = endpoints
        with open(self.directory / "hosts", "r+") as hosts:  # in place, since the file itself is mounted
            hosts.write("\n".join(sorted(lines)).ljust(HOSTS_BYTES, "\n"))

    def run(self):
        try:
            while not self.is_closing.wait(0.2):
                for pod in self.namespace.list("pods"):
                    uid = pod["metadata"]["uid"]
                    if uid not in self.pods and self.starts_pods:
                        self.pods[uid] = Pod(self, pod)
                        self.pods[uid].start()
                    elif uid in self.pods and "deletionTimestamp" in pod["metadata"]:
                        self.pods[uid].is_deleted.set()
                self.publish_names()
        except Exception:
            self.problems.append(traceback.format_exc())

    def running(self):
        return {pod.pod_name: pod for pod in list(self.pods.values()) if pod.is_alive()}
