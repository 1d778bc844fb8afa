"""A real `serve run`, on ports and in folders of its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import httpx2
import openai
import psutil
import yaml

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
ADMIN_KEY = "admin-key-for-tests"
ADMIN = {"Authorization": f"Bearer {ADMIN_KEY}"}


# Below the range that the kernel hands to outgoing connections, one of which could take a port before it is bound.
_PORTS = islice(cycle(range(31_100, 32_700)), os.getpid() % 16 * 100, None)


def free_port():
    for port in _PORTS:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError


def eventually(check, seconds=20, pause=0.05):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"not true within {seconds} s"
        time.sleep(pause)
    return result


def clean_environment(**variables):
    foreign = ("PARACACHE_", "OPENAI_", "ANTHROPIC_", "RAY_ADDRESS")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    on_loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite its name, on any system
    return inherited | on_loopback | {name: str(value) for name, value in variables.items()}


def end_tree(process):
    """Kills a process that we started, and all that it started, as a crash would."""
    with suppress(psutil.NoSuchProcess):
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class Server:
    def __init__(self, folder, upstream_url, args=None, env=None, config=None, programs=BIN):
        self.folder, self.programs = Path(folder), programs
        self.folder.mkdir(parents=True, exist_ok=True)
        self.args = args or {}
        self.config = yaml.safe_load((config or ROOT / "config.yaml").read_text())
        self.config["http_options"]["port"] = free_port()
        self.url = f"http://127.0.0.1:{self.config['http_options']['port']}"
        self.data = self.folder / "data"
        own = {
            "PARACACHE_UPSTREAM_URL": upstream_url,
            "PARACACHE_DATA_DIR": self.data,
            "PARACACHE_ADMIN_KEY": ADMIN_KEY,
        }
        self.env = clean_environment(**own | {"RAY_ADDRESS": "local"} | (env or {}))
        self.http = httpx2.Client(base_url=self.url, timeout=120, limits=httpx2.Limits(max_connections=None))
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def write_config(self):
        ours, *others = self.config["applications"]
        merged = {**self.config, "applications": [{**ours, "args": ours.get("args", {}) | self.args}, *others]}
        (self.folder / "config.yaml").write_text(yaml.safe_dump(merged))

    def launch(self):
        self.write_config()
        self.scratch = Path(tempfile.mkdtemp(prefix="pc"))  # short, as socket paths must be
        with (self.folder / "server.log").open("w") as log:
            self.process = subprocess.Popen(
                [self.programs / "serve", "run", "config.yaml"],
                cwd=self.folder,
                env=private_ray(self.scratch) | self.env,
                stdout=log,
                stderr=log,
            )

    def start(self):
        try:
            self.launch()
            eventually(self.is_ready, seconds=400, pause=0.25)
        except BaseException:
            self.kill()
            print(self.log()[-6000:])
            raise
        return self

    def is_ready(self):
        assert self.process.poll() is None
        assert "Deploying app 'paracache' failed" not in self.log()
        with suppress(httpx2.TransportError):
            return self.http.get("/readyz").status_code == 200

    def kill(self):
        if self.process:
            end_tree(self.process)
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.process = None

    def log(self):
        return (self.folder / "server.log").read_text(errors="replace")

    def replicas(self, name):
        return replicas_under([self.process], name)

    def sdk(self, key="sk-test", **options):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0, **options)

    def ask(self, question, headers=None, **fields):
        return self.http.post("/v1/chat/completions", json=chat_body(question, **fields), headers=headers)

    def stats(self):
        return self.http.get("/admin/stats", headers=ADMIN).json()

    def command(self, *arguments):
        self.write_config()
        return run_command(*arguments, cwd=self.folder, env=self.env)


def private_ray(scratch):
    """Keeps a test's Ray and HAProxy clear of any others on this machine."""
    files = {"CONFIG_FILE_LOC": "haproxy.cfg", "SOCKET_PATH": "admin.sock", "SERVER_STATE_FILE": "state"}
    files |= {"SERVER_STATE_BASE": "", "EXPORTER_SOCKET_PATH": "exporter.sock", "METRICS_SOCKET_PATH": "metrics.sock"}
    variables = {f"RAY_SERVE_HAPROXY_{name}": str(scratch / file) for name, file in files.items()}
    ports = ("HAPROXY_METRICS_PORT", "HAPROXY_STATS_PORT", "FALLBACK_PROXY_HTTP_PORT", "FALLBACK_PROXY_GRPC_PORT")
    first = 20000 + free_port() % 90 * 100
    variables |= {
        "RAY_SERVE_DIRECT_INGRESS_MIN_HTTP_PORT": str(first),
        "RAY_SERVE_DIRECT_INGRESS_MAX_HTTP_PORT": str(first + 99),
    }
    return variables | {f"RAY_SERVE_{name}": str(free_port()) for name in ports} | {"RAY_TMPDIR": str(scratch)}


def replicas_under(processes, name):
    found = []
    for child in (child for process in processes for child in psutil.Process(process.pid).children(recursive=True)):
        with suppress(psutil.Error):
            if f"ServeReplica:paracache:{name}" in " ".join(child.cmdline()):
                found.append(child)
    return found


def run_command(*arguments, cwd, env):
    command = [BIN / "paracache", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=env | {"COLUMNS": "200"}, capture_output=True, text=True, check=False)


def user(content):
    return {"role": "user", "content": content}


def chat_body(question, **fields):
    return {"model": "gpt-test", "messages": [user(question)] if isinstance(question, str) else question, **fields}


def content(response):
    assert response.status_code == 200, response.text
    if response.headers["content-type"].startswith("application/json"):
        return response.json()["choices"][0]["message"]["content"]
    chunks = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]
    return "".join(choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"])


def outcome(response):
    """Such as "exact", "semantic", "miss" or "bypass"."""
    return response.headers.get("x-cache-match") or response.headers["x-cache"]
