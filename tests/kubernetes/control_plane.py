"""A real etcd, kube-apiserver and kube-controller-manager on loopback, and Helm. They are conda-forge's, in .cache/."""

import json
import secrets
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

from certificates import Authority
from nodes import LOOPBACK, free_port

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "deploy/helm/lapse"
HELM = ROOT / ".cache/helm/bin/helm"
ETCD = ROOT / ".cache/etcd/bin/etcd"
KUBERNETES = ROOT / ".cache/kubernetes/bin"
CONTROLLERS = "statefulset,endpointslice,disruption,serviceaccount"
PATIENCE_S = 120


class HelmError(Exception):
    pass


def helm(*arguments, values=None):
    command = [HELM, *arguments, "--values=-"]
    done = subprocess.run(command, input=json.dumps(values or {}), capture_output=True, text=True)
    if done.returncode != 0:
        raise HelmError(done.stdout + done.stderr)
    return done.stdout


def wait_for(condition, what):
    give_up = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < give_up, f"waited too long for {what}"
        time.sleep(0.2)
    return result


class ControlPlane:
    def __init__(self, directory):
        self.directory = directory
        self.processes = []
        self.token = secrets.token_hex()
        self.port = free_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self.authority = Authority(directory, "cluster")
        secure = urllib.request.HTTPSHandler(context=self.authority.client_context())
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), secure)
        self.kubeconfig = directory / "kubeconfig"
        cluster = {"server": self.url, "certificate-authority": str(self.authority.certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))

    def launch(self, program, **flags):
        arguments = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        with open(self.directory / f"{program.name}.log", "w") as log:
            self.processes.append(subprocess.Popen([program, *arguments], stdout=log, stderr=log))

    def start(self):
        etcd, peer = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        self.launch(
            ETCD,
            data_dir=self.directory / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
        )
        identity = self.authority.issue("apiserver")
        (self.directory / "tokens").write_text(f"{self.token},test,test,system:masters\n")
        self.launch(
            KUBERNETES / "kube-apiserver",
            etcd_servers=etcd,
            bind_address=LOOPBACK,
            advertise_address=LOOPBACK,
            endpoint_reconciler_type="none",
            secure_port=self.port,
            tls_cert_file=identity.certificate,
            tls_private_key_file=identity.key,
            token_auth_file=self.directory / "tokens",
            authorization_mode="RBAC",
            service_account_issuer=self.url,
            service_account_key_file=identity.certificate,
            service_account_signing_key_file=identity.key,
            service_cluster_ip_range="10.96.0.0/24",
        )
        wait_for(self.is_ready, "kube-apiserver")
        self.launch(
            KUBERNETES / "kube-controller-manager",
            kubeconfig=self.kubeconfig,
            controllers=CONTROLLERS,
            leader_elect="false",
            secure_port=0,
        )

    def is_ready(self):
        assert all(process.poll() is None for process in self.processes), f"see the logs in {self.directory}"
        try:
            return self.request("GET", "/api/v1/namespaces/default")
        except OSError:
            return False

    def stop(self):
        for process in reversed(self.processes):
            process.kill()
            process.wait()

    def request(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        request = urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers, method=method)
        try:
            with self.opener.open(request, timeout=PATIENCE_S) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            error.add_note(error.read().decode())
            raise


class Namespace:
    """One that admits only pods of the restricted Pod Security level."""

    def __init__(self, plane):
        self.plane = plane
        self.name = f"test-{secrets.token_hex(3)}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.name, "labels": labels}})

    def request(self, method, path, body=None, api="api/v1"):
        return self.plane.request(method, f"/{api}/namespaces/{self.name}/{path}", body)

    def list(self, kind, api="api/v1"):
        return self.request("GET", kind, api=api)["items"]

    def install(self, values):
        """Or upgrades. The release is called `cache`."""
        options = [f"--kubeconfig={self.plane.kubeconfig}", f"--namespace={self.name}"]
        helm("upgrade", "--install", "cache", CHART, *options, values=values)
