"""Real PostgreSQL and MariaDB servers, on loopback and in temporary folders."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
from sqlalchemy import create_engine
from sqlalchemy.exc import DBAPIError

from pipeline.store.database import parse_url
from tests.support.server import eventually, free_port

SEARCH_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])


def missing(what):
    """A developer may lack a back end. CI may not."""
    (pytest.fail if os.environ.get("REQUIRE_BACK_ENDS") else pytest.skip)(f"{what} is not installed")


def program(name):
    return shutil.which(name, path=SEARCH_PATH) or missing(name)


class DatabaseServer:
    def __init__(self, kind):
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix="pcdb"))
        self._run_as = {"user": "nobody"} if os.geteuid() == 0 else {}  # neither server runs as root
        if self._run_as:
            shutil.chown(self.folder, "nobody")
        data = self.folder / "data"
        if kind == "postgresql":
            create = [program("initdb"), "-D", data, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync"]
            self._serve = [program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", str(self.port), "-k", self.folder]
            self._base, self._system, self._stop = f"postgresql://test@127.0.0.1:{self.port}", "postgres", signal.SIGINT
        else:
            shared = ["--no-defaults", f"--datadir={data}"]
            create = [
                program("mariadb-install-db"),
                *shared,
                "--auth-root-authentication-method=normal",
                "--skip-test-db",
            ]
            network = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"]
            self._serve = [program("mariadbd"), *shared, *network]
            self._base, self._system, self._stop = f"mysql://root@127.0.0.1:{self.port}", "mysql", signal.SIGTERM
        subprocess.run(create, check=True, capture_output=True, cwd=self.folder, **self._run_as)
        self.start()

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(self._serve, cwd=self.folder, **quiet, **self._run_as)
        eventually(self._answers, seconds=60, pause=0.2)

    def stop(self):
        self._process.send_signal(self._stop)
        self._process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE DATABASE {name}")
        return f"{self._base}/{name}"

    def _answers(self):
        with suppress(DBAPIError):
            self._execute("SELECT 1")
            return True

    def _execute(self, statement):
        engine = create_engine(parse_url(f"{self._base}/{self._system}"), isolation_level="AUTOCOMMIT")
        with engine.connect() as connection:
            connection.exec_driver_sql(statement)
        engine.dispose()
