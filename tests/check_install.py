"""Installs a wheel or a git URL outside the checkout, and serves from it: python -m tests.check_install TARGET"""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from tests.support.server import ROOT, Server, content, outcome
from tests.support.upstream import Upstream

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    venv.create(folder / "venv", with_pip=True)
    programs = folder / "venv/bin"
    subprocess.run([programs / "pip", "install", "--quiet", "-c", ROOT / "constraints.txt", sys.argv[1]], check=True)
    subprocess.run([programs / "paracache", "init"], cwd=folder, check=True)
    with Server(folder / "run", Upstream().url, config=folder / "config.yaml", programs=programs) as server:
        first, second = server.ask("How do I reset my PIN?"), server.ask("How can I reset my PIN?")
        assert (outcome(second), content(second)) == ("semantic", content(first))
print(f"{sys.argv[1]} installs and serves.")
