"""What the shipped verifier is trained on."""

import random
from pathlib import Path

from models.embedder import EmbeddingModel, LocalEmbedder
from models.runners import Hardware
from models.training.edits import Editor
from models.training.examples import Example, paws_pairs, quora_pairs, read_rows
from models.training.families import family_pairs, read_families, transferred_pairs
from models.training.mining import nearest_others
from models.training.teacher import MUTUAL, UNSURE, graded_by_entailment

BASE = "sentence-transformers/paraphrase-albert-small-v2"
MINER = "sentence-transformers/all-MiniLM-L6-v2"
SEED_PROMPTS = {"dolly": 3500, "nq_open": 1800, "banking77": 700, "clinc150": 700, "gsm8k": 500, "mbpp": 374}
MINED_PROMPTS = {"nq_open": 3610, "mbpp": 374, "banking77": 1800, "clinc150": 1500}
QUORA_PER_LABEL = 14_000
PAWS_PAIRS = 7000
FAMILY_PASSES = 2
SUBTLE_PAIRS = {"rehearsed": 18_000, "quora": 12_000, "paws": 3000}
FREE_PAIRS = {"rehearsed": 40_000, "quora": 30_000}
EDITED_QUORA_PAIRS = 2500
# The share of "different" development pairs that may hit.
QUORA_MAX_WRONG = {"strict": 0.028, "broad": 0.07}
NEAR_MISS_MAX_WRONG = {"strict": 0.02}


def general_examples(folder: Path) -> list[Example]:
    """The first pass teaches "same topic", and word order."""
    return quora_pairs(folder) + paws_pairs(folder, "paws_quora")


def precise_examples(folder: Path, threads: int, written_in: str = "families", seed: int = 0) -> list[Example]:
    """The second pass teaches "same answer", and rehearses the first."""
    rng = random.Random(seed)
    quora = _short_quora_pairs(folder)
    duplicates = graded_by_entailment(rng.sample([pair for pair in quora if pair.same_intent], QUORA_PER_LABEL))
    public = duplicates + rng.sample([pair for pair in quora if not pair.same_intent], QUORA_PER_LABEL)
    public += rng.sample(paws_pairs(folder, "paws_quora"), PAWS_PAIRS)

    miner = LocalEmbedder(EmbeddingModel(MINER), Hardware(threads=threads))
    for name, count in MINED_PROMPTS.items():
        rows = rng.sample(read_rows(folder, f"{name}/train"), count)
        labels = [str(row.get("group") or row["answer"]).lower() for row in rows]
        public += nearest_others([row["text"] for row in rows], labels, miner)

    prompts = [
        row["text"]
        for name, count in SEED_PROMPTS.items()
        for row in rng.sample(read_rows(folder, f"{name}/train"), count)
    ]
    families = read_families((written_in,))
    seeds = [(prompt, prompt) for prompt in prompts]
    seeds += [
        (pair.a, pair.b) for pair in rng.sample([p for p in duplicates if p.same_answer == 1], EDITED_QUORA_PAIRS)
    ]
    seeds += [(a, b) for family in families for a, b in (rng.sample(family["="], 2), rng.choices(family["="], k=2))]
    editor = Editor(rng, prompts)
    makers = (family_pairs, transferred_pairs) * FAMILY_PASSES
    written = [pair for make in makers for family in families for pair in make(family, rng)]
    written += [pair for a, b in seeds for pair in editor.pairs(a, b)]
    return public + [pair._replace(a=editor.retype(pair.a), b=editor.retype(pair.b)) for pair in written]


def subtle_examples(folder: Path, precise: list[Example]) -> list[Example]:
    """The third pass teaches the subtlest edits (tense, modality, roles) from families of their own."""
    rng = random.Random(1)
    examples = _written(("more",), rng) + _without_doubt(rng.sample(precise, SUBTLE_PAIRS["rehearsed"]))
    examples += rng.sample(_short_quora_pairs(folder), SUBTLE_PAIRS["quora"])
    return examples + rng.sample(paws_pairs(folder, "paws_quora"), SUBTLE_PAIRS["paws"])


def free_examples(folder: Path, threads: int) -> list[Example]:
    """The fourth pass is the second again, with free rewordings, long questions and statements as its families."""
    rng = random.Random(2)
    examples = _without_doubt(precise_examples(folder, threads, "free", seed=2))
    examples += rng.sample(_written(("families", "more"), rng), FREE_PAIRS["rehearsed"])
    return examples + rng.sample(_short_quora_pairs(folder), FREE_PAIRS["quora"])


def _written(prefixes: tuple[str, ...], rng: random.Random) -> list[Example]:
    editor, families = Editor(rng, []), read_families(prefixes)
    written = [pair for make in (family_pairs, transferred_pairs) for family in families for pair in make(family, rng)]
    return [pair._replace(a=editor.retype(pair.a), b=editor.retype(pair.b)) for pair in written]


def _without_doubt(examples: list[Example]) -> list[Example]:
    """A target below the strict threshold would teach the model to miss all that the teacher was unsure of."""
    return [pair._replace(same_answer=MUTUAL) if pair.same_answer == UNSURE else pair for pair in examples]


def _short_quora_pairs(folder: Path) -> list[Example]:
    return [example for example in quora_pairs(folder) if len(example.a) + len(example.b) < 220]
