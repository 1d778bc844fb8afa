"""A real Ray cluster of several nodes on loopback, deployed as docs/operations.md says."""

import secrets
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx2

from tests.support.server import BIN, ROOT, Server, end_tree, eventually, free_port, private_ray, replicas_under

STAGES = ("Gateway", "Embedder", "Search0", "Evaluator", "LLM")


class Cluster(Server):
    def __init__(self, folder, upstream_url, args, env, workers=2):
        super().__init__(folder, upstream_url, args, env, ROOT / "configs/cluster.yaml")
        self.config["proxy_location"] = "HeadOnly"  # the nodes share one machine's ports
        self.config["controller_options"]["runtime_env"]["env_vars"] |= {
            "RAY_SERVE_HAPROXY_METRICS_ENABLED": "0",
            "RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S": "3",
        }
        self.env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(), "RAY_USAGE_STATS_ENABLED": "0"}
        # Ray would take half a minute to give up on a node.
        self.env |= {"RAY_health_check_period_ms": "1000", "RAY_health_check_initial_delay_ms": "5000"}
        del self.env["RAY_ADDRESS"], self.env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
        self.nodes, self._workers = [], workers
        self._head_port, self._dashboard_port = free_port(), free_port()
        self._dashboard = f"http://127.0.0.1:{self._dashboard_port}"
        token = {"Authorization": f"Bearer {self.env['RAY_AUTH_TOKEN']}"}
        self._ray = httpx2.Client(base_url=self._dashboard, headers=token, timeout=60)

    def launch(self):
        self.scratch = Path(tempfile.mkdtemp(prefix="pc"))
        self.env = private_ray(self.scratch) | self.env
        ports = [f"--port={self._head_port}", f"--dashboard-port={self._dashboard_port}"]
        self.process = self._start_node("--head", "--num-cpus=0", *ports)
        eventually(self._dashboard_answers, seconds=120, pause=0.5)
        for _ in range(self._workers):
            self._start_node(f"--address=127.0.0.2:{self._head_port}", "--num-cpus=2")
        self.deploy()

    def deploy(self):
        self.write_config()
        command = [BIN / "serve", "deploy", "config.yaml", "--address", self._dashboard]
        subprocess.run(command, cwd=self.folder, env=self.env, check=True)

    def is_ready(self):
        application = self.details()["applications"]["paracache"]
        assert application["status"] != "DEPLOY_FAILED", application["message"]
        return application["status"] == "RUNNING" and super().is_ready()

    def kill(self):
        for node in self.nodes:
            end_tree(node)
        shutil.rmtree(self.scratch, ignore_errors=True)

    def details(self):
        return self._ray.get("/api/serve/applications/").json()

    def running(self):
        """The process ids of each deployment's running replicas."""
        deployments = self.details()["applications"]["paracache"]["deployments"]
        return {
            name: {replica["pid"] for replica in deployment["replicas"] if replica["state"] == "RUNNING"}
            for name, deployment in deployments.items()
        }

    def gateway_urls(self):
        """Each gateway's own port, behind HAProxy."""
        first, last = (int(self.env[f"RAY_SERVE_DIRECT_INGRESS_{end}_HTTP_PORT"]) for end in ("MIN", "MAX"))
        sockets = (found for gateway in self.replicas("Gateway") for found in gateway.net_connections())
        ports = {found.laddr.port for found in sockets if found.status == "LISTEN"}
        return [f"http://127.0.0.1:{port}" for port in ports if first <= port <= last]

    def replicas(self, name):
        return replicas_under([node for node in self.nodes if node.poll() is None], name)

    def _start_node(self, *options):
        own = ("dashboard-agent-listen", "dashboard-agent-grpc", "runtime-env-agent", "metrics-export")
        command = [BIN / "ray", "start", "--block", "--object-store-memory=100000000", *options]
        command += [f"--node-ip-address=127.0.0.{2 + len(self.nodes)}"]
        command += [f"--{name}-port={free_port()}" for name in own] + ["--min-worker-port=0", "--max-worker-port=0"]
        with (self.folder / "server.log").open("a") as log:
            unbuffered = self.env | {"PYTHONUNBUFFERED": "1"}
            self.nodes.append(subprocess.Popen(command, cwd=self.folder, env=unbuffered, stdout=log, stderr=log))
        # Nodes that start together race for the name of a socket.
        eventually(lambda: self.log().count("Ray runtime started") == len(self.nodes), seconds=120, pause=0.2)
        return self.nodes[-1]

    def _dashboard_answers(self):
        with suppress(httpx2.TransportError):
            return self._ray.get("/api/version").status_code == 200
