import json
import random
import re

from typer.testing import CliRunner

from deployments.offline import OfflineMatcher
from models.training import __main__ as training
from models.training.edits import Editor
from models.training.examples import detokenize
from models.training.families import DATA, read_families
from models.training.thresholds import DevSet
from paracache.settings import Settings
from pipeline.files.pairs import Pair, read_pairs
from tests.support.server import ROOT


def test_no_development_or_test_question_is_trained_on():
    def bare(text):
        return re.sub(r"\W+", " ", text.lower()).strip()

    trained = {bare(line) for family in read_families() for lines in family.values() for line in lines}
    held_out = read_pairs([str(DATA / "dev_pairs.jsonl"), str(ROOT / "tests/support/near_misses.jsonl")])
    assert not trained & {bare(question) for pair in held_out for question in (pair.a, pair.b)}


def test_generated_pairs_have_both_labels_and_are_reproducible():
    def generate():
        editor, question = Editor(random.Random(1), ["a trip to Lisbon"]), "How do I buy a ticket from Leeds to York?"
        return [(pair.b, pair.same_answer) for _ in range(50) for pair in editor.pairs(question, question)]

    assert generate() == generate()
    assert ("How do I buy a ticket from York to Leeds?", 0) in generate()
    assert ("How do I purchase a ticket from Leeds to York?", 1) in generate()


def test_paws_spacing_is_undone():
    assert detokenize("Why do n't cats ( or dogs ) like `` baths '' ?") == 'Why don\'t cats (or dogs) like "baths"?'


def test_fine_tuning_on_own_pairs_gives_a_verifier_that_serves(tmp_path, monkeypatch, models):
    monkeypatch.setattr(training, "_near_misses", lambda: DevSet("none", [Pair("a cat", "a dog", False)], {}))
    rows = (DATA / "dev_pairs.jsonl").read_text().splitlines()[::10]
    (tmp_path / "pairs.jsonl").write_text("\n".join(rows))
    arguments = ["own", tmp_path / "pairs.jsonl", "--out", tmp_path / "out", "--work", tmp_path / "work", "--epochs", 1]
    assert CliRunner().invoke(training.app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    offline = OfflineMatcher(Settings(evaluator=str(tmp_path / "out")))
    assert offline.matcher.evaluator != models.plan.evaluator
    assert (
        offline.matcher.thresholds["strict"].score
        == json.loads((tmp_path / "out/thresholds.json").read_text())["strict"]["score"]
    )
    assert offline.compare([("How do I lock my card?", "How can I lock my card?")], "strict")[0].hit
