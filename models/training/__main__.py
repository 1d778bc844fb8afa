"""The training commands. They use a GPU if there is one, and resume if they are run again."""

import json
import logging
import pickle
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import torch
import typer
from tokenizers import Tokenizer
from transformers import AlbertForSequenceClassification

from models.embedder import EmbeddingModel, LocalEmbedder
from models.files import locate
from models.pair_encoding import PairEncoder
from models.runners import Hardware
from models.training import recipe
from models.training.examples import Example
from models.training.export import export
from models.training.families import DATA, family_pairs, read_families, read_lexicon
from models.training.fit import fit, seed_relation_marks, untrained_verifier
from models.training.thresholds import DevSet, choose
from models.verifier import SHIPPED, THRESHOLDS_FILE, AlbertVerifier, read_tokenizer
from models.word_relations import WordRelations
from pipeline.errors import ParacacheError
from pipeline.files.pairs import read_pairs
from pipeline.keys import digest

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
Data = Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The public data; see the model card.")]
Out = Annotated[Path, typer.Argument(help="The folder for the new verifier.")]
Work = Annotated[Path, typer.Option(help="The folder for checkpoints.")]
WORK = Path("training-checkpoints")
HELD_OUT_SHARE = 0.2
LEAST_PAIRS = 50


@app.command()
def shipped(data: Data, out: Out, work: Work = WORK) -> None:
    """Train the shipped verifier from its base model."""
    torch.manual_seed(0)
    model = untrained_verifier(recipe.BASE)
    tokenizer = Tokenizer.from_file(str(locate(recipe.BASE) / "tokenizer.json"))
    work.mkdir(parents=True, exist_ok=True)
    fit(model, PairEncoder(tokenizer, None), recipe.general_examples(data), 8e-5, work / "general.pt")
    seed_relation_marks(model)
    encoder, threads = PairEncoder(tokenizer, WordRelations(read_lexicon())), torch.get_num_threads()
    precise = _kept(work / "precise.pkl", lambda: recipe.precise_examples(data, threads))
    fit(model, encoder, precise, 6e-5, work / "precise.pt")
    fit(model, encoder, recipe.subtle_examples(data, precise), 4e-5, work / "subtle.pt")
    fit(model, encoder, _kept(work / "free.pkl", lambda: recipe.free_examples(data, threads)), 5e-5, work / "free.pt")
    export(model, tokenizer, out)
    thresholds(data, out)


@app.command()
def thresholds(data: Data, out: Out) -> None:
    """Choose the thresholds of the verifier in OUT again, as after a change to the guards."""
    quora = DevSet("quora/dev", read_pairs([str(data / "quora/dev.jsonl.gz")]), recipe.QUORA_MAX_WRONG)
    _write_thresholds(out, [quora, _near_misses()])


@app.command()
def own(
    pairs: Annotated[list[str], typer.Argument(help="Files with the columns a, b and same.")],
    out: Annotated[Path, typer.Option(help="The folder for the new verifier.")],
    epochs: Annotated[int, typer.Option(min=1)] = 2,
    max_wrong: Annotated[float, typer.Option(min=0, max=1, help="The share of different pairs that may hit.")] = 0.01,
    work: Work = WORK,
) -> None:
    """Fine-tune the shipped verifier on your own pairs. A fifth of them is held out to choose its thresholds."""
    labelled, rng = read_pairs(pairs), random.Random(0)
    rng.shuffle(labelled)
    held_out, training = (
        labelled[: int(HELD_OUT_SHARE * len(labelled))],
        labelled[int(HELD_OUT_SHARE * len(labelled)) :],
    )
    if len(labelled) < LEAST_PAIRS or len({pair.same for pair in held_out}) < 2:
        raise ParacacheError(f"Give at least {LEAST_PAIRS} pairs, with plenty of both labels.")
    examples = [Example(pair.a, pair.b, pair.same, pair.same) for pair in training] * epochs
    # As many of the original pairs again, so that what the model knew is not forgotten.
    examples += rng.choices([pair for family in read_families() for pair in family_pairs(family, rng)], k=len(examples))
    model = AlbertForSequenceClassification.from_pretrained(SHIPPED, dtype=torch.float32)
    tokenizer = read_tokenizer(SHIPPED)
    work.mkdir(parents=True, exist_ok=True)
    fit(
        model,
        PairEncoder(tokenizer, WordRelations(read_lexicon())),
        examples,
        2e-5,
        work / f"own-{digest(list(map(list, examples))).hex()}.pt",
    )
    export(model, tokenizer, out)
    _write_thresholds(
        out, [DevSet("held out", held_out, {"strict": max_wrong, "broad": 3 * max_wrong}), _near_misses()]
    )


def _kept(file: Path, make: Callable[[], list[Example]]) -> list[Example]:
    if not file.exists():  # the teacher takes minutes
        file.write_bytes(pickle.dumps(make()))
    return list(pickle.loads(file.read_bytes()))


def _near_misses() -> DevSet:
    return DevSet("near misses", read_pairs([str(DATA / "dev_pairs.jsonl")]), recipe.NEAR_MISS_MAX_WRONG)


def _write_thresholds(out: Path, sets: list[DevSet]) -> None:
    hardware = Hardware(threads=torch.get_num_threads())
    chosen = choose(sets, LocalEmbedder(EmbeddingModel(recipe.MINER), hardware), AlbertVerifier(out, hardware))
    (out / THRESHOLDS_FILE).write_text(json.dumps(chosen, indent=2) + "\n")


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("models").setLevel(logging.INFO)
    try:
        app()
    except ParacacheError as error:
        sys.exit(f"Error: {error}")
