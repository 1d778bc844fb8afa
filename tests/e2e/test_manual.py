"""The manual's examples, run as they are written."""

import re
import subprocess
import sys

import pytest
import yaml

from paracache.settings import parse_settings
from tests.support.server import ROOT, Server, clean_environment, eventually, outcome


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("example", blocks("docs/clients.md", "python"), ids=lambda code: code.split()[1])
def test_each_client_example_runs(server, upstream, example):
    keys = {"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k"}
    env = clean_environment(OPENAI_BASE_URL=upstream.url, PARACACHE_URL=server.url, **keys)
    subprocess.run([sys.executable, "-c", example.replace("http://127.0.0.1:8000", server.url)], env=env, check=True)


def test_each_settings_example_is_valid():
    examples = [yaml.safe_load(block) for page in (ROOT / "docs").glob("*.md") for block in blocks(page, "yaml")]
    assert len([parse_settings(example) for example in examples if not min(example).startswith("pc-")]) > 8


def test_ones_own_classes_serve(tmp_path, upstream):
    (tmp_path / "my_parts.py").write_text(blocks("docs/models.md", "python")[0])
    settings = yaml.safe_load(blocks("docs/models.md", "yaml")[-1])
    with Server(tmp_path, upstream.url, settings, {"PYTHONPATH": tmp_path}) as server:
        questions = ["How do I reset my PIN?"] * 3 + ["How can I reset my PIN?"]
        assert [outcome(server.ask(question)) for question in questions] == ["miss", "bypass", "exact", "semantic"]
        stages = ("Gateway", "Embedder", "Search0", "Search1", "Evaluator", "LLM")
        eventually(lambda: server.stats()["replicas"] == dict.fromkeys(stages, 1))
