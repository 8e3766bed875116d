"""The chart, installed in a namespace of its own, with its pods running and plain clients on its Service."""

import base64
import contextlib
import shutil

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from certificates import Authority
from control_plane import Namespace, wait_for
from drills.plain import PlainClients
from kubelet import Kubelet
from service import Service

NAME = "cache-lapse"
# What a shell, Kubernetes, YAML or a configuration file might take for syntax.
PASSWORD = "-a \"b\" 'c' $(NAME) `d` \\x41 %s #e: {é}\nrequirepass f\n"
CLIENT_COUNT = 4
WRITES_AROUND_A_STEP = 20


class Release:
    def __init__(self, namespace, kubelet, image, authority):
        self.namespace, self.kubelet, self.authority = namespace, kubelet, authority
        self.domain = f"{namespace.name}.svc.cluster.local"
        repository, _, tag = image.partition(":")
        # The waits are for a cluster's DNS caches and proxies, which here lag by less.
        self.values = {
            "image": {"repository": repository, "tag": tag or "latest"},
            "minReadySeconds": 1,
            "nodes": {"drainSeconds": 1},
        }
        self.add_secret(f"{NAME}-password", {"password": PASSWORD.encode()})
        self.service_tls, self.node_tls = {}, {}
        if authority:
            self.add_certificates()

    def add_secret(self, name, files):
        data = {key: base64.b64encode(content).decode() for key, content in files.items()}
        self.namespace.request("POST", "secrets", {"metadata": {"name": name}, "data": data})

    def add_certificates(self):
        """With the names that docs/kubernetes.md asks for."""
        hosts = ",".join(f"DNS:{name}.{self.domain}" for name in (NAME, f"*.{NAME}-nodes", f"*.{NAME}-sentinels"))
        pods, client = self.authority.issue("pods", hosts), self.authority.issue("client")
        files = {"tls.crt": pods.certificate, "tls.key": pods.key, "ca.crt": self.authority.certificate}
        self.add_secret("certificates", {name: path.read_bytes() for name, path in files.items()})
        self.values["tls"] = {"secretName": "certificates", "requireClientCertificates": True}
        self.service_tls = {"ssl": self.authority.client_context(client), "server_hostname": f"{NAME}.{self.domain}"}
        self.node_tls = {
            "ssl": True,
            "ssl_ca_certs": self.authority.certificate,
            "ssl_certfile": client.certificate,
            "ssl_keyfile": client.key,
            "ssl_check_hostname": False,
        }

    def wait_for(self, condition, what):
        def check():
            assert not self.kubelet.problems, "\n".join(self.kubelet.problems)
            return condition()

        return wait_for(check, what)

    def is_rolled_out(self):
        sets = self.namespace.list("statefulsets", api="apis/apps/v1")
        counts = ("replicas", "updatedReplicas", "availableReplicas")
        return all(
            each["status"].get("observedGeneration") == each["metadata"]["generation"]
            and all(each["status"].get(count) == each["spec"]["replicas"] for count in counts)
            for each in sets
        ) and len(self.kubelet.running()) == sum(each["spec"]["replicas"] for each in sets)

    def upgrade(self, **nodes):
        self.values["nodes"].update(nodes)
        self.namespace.install(self.values)
        self.wait_for(self.is_rolled_out, "the rollout")

    def replace_pods(self, names, wiped=()):
        """Deletes them at once. None starts again before all have stopped, and the volumes of `wiped` are empty."""
        self.kubelet.starts_pods = False
        for name in names:
            self.namespace.request("DELETE", f"pods/{name}")
        self.wait_for(lambda: not set(names) & set(self.kubelet.running()), "the pods to stop")
        for name in wiped:
            shutil.rmtree(self.kubelet.directory / f"data-{name}")
        self.kubelet.starts_pods = True
        self.wait_for(self.is_rolled_out, "the new pods")

    def call(self, pod, *command, password=PASSWORD):
        """The pod is given as `node-0`."""
        running = self.kubelet.running()[f"{NAME}-{pod}"]
        port = running.container["ports"][0]["containerPort"]
        options = {"password": password, "decode_responses": True, "retry": Retry(NoBackoff(), 0), **self.node_tls}
        with redis.Redis(running.address, port, **options) as client:
            return client.execute_command(*command)

    def voters(self):
        """The numbers of the primary and of all voters, or None and nothing while there is no one primary."""
        infos = [self.call(f"node-{number}", "INFO") for number in range(self.values["nodes"].get("count", 3))]
        primaries = [number for number, info in enumerate(infos) if info["role"] == "master"]
        if len(primaries) != 1:
            return None, set()
        return primaries[0], {number for number, info in enumerate(infos) if info["is_voter"]}

    @contextlib.contextmanager
    def plain_clients(self):
        """They write and read before, during and after the block, and are then judged."""

        def await_writes():
            goals = [(writer, len(writer.acknowledged) + WRITES_AROUND_A_STEP) for writer in clients.writers.values()]
            self.wait_for(lambda: all(len(writer.acknowledged) >= goal for writer, goal in goals), "writes")

        with Service(lambda: self.kubelet.endpoints.get(NAME), **self.service_tls) as service:
            # The keys are named after the clients, and must differ from those of earlier blocks.
            names = [f"{service.address[1]}.{number}" for number in range(CLIENT_COUNT)]
            clients = PlainClients(dict.fromkeys(names, service.address), print, password=PASSWORD, protocol=2)
            clients.start()
            try:
                await_writes()
                yield
                await_writes()
            finally:
                clients.stop()
            figures = clients.judge(service.address)
        print(figures)
        assert figures.reads
        assert not figures.broken_promises(must_go_unnoticed=False)


@contextlib.contextmanager
def install(plane, image, directory, logs, has_tls):
    namespace = Namespace(plane)
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir(parents=True)
    with Kubelet(namespace, directory, logs) as kubelet:
        release = Release(namespace, kubelet, image, Authority(directory, "authority") if has_tls else None)
        release.upgrade()
        yield release
