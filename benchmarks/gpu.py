"""The embedder, the evaluator and warm-up on a GPU, beside sentence-transformers in half precision.

With --models-only it needs neither Ray nor FAISS.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

from models.embedder import EmbeddingModel, LocalEmbedder
from models.files import read_json
from models.runners import Hardware
from models.training.families import read_families
from models.verifier import SHIPPED, THRESHOLDS_FILE, AlbertVerifier, read_tokenizer

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
PARITY_ROWS = 1000
PEER_BATCH = 256


def rate(run: Callable[[list[Any]], object], rows: list[Any]) -> float:
    run(rows[:PEER_BATCH])
    started = time.perf_counter()
    run(rows)
    return len(rows) / (time.perf_counter() - started)


def compare(name: str, ours: float, theirs: float) -> None:
    print(f"| {name} a second | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f} times |", flush=True)


def embedder(texts: list[str], hardware: Hardware, precision: dict[str, Any]) -> float:
    ours, on_cpu = (LocalEmbedder(EmbeddingModel(EMBEDDER), each) for each in (hardware, Hardware()))
    both = zip(*(model.encode(texts[:PARITY_ROWS]) for model in (ours, on_cpu)), strict=True)
    cosine = min(float(a @ b) for a, b in both if a is not None and b is not None)
    print(f"| Lowest cosine to the CPU's vector | {cosine:.4f} |")
    peer = SentenceTransformer(EMBEDDER, device=hardware.device, model_kwargs=precision)
    theirs = rate(lambda rows: peer.encode(rows, batch_size=PEER_BATCH), texts)
    compare("Embeddings", rate(ours.encode, texts), theirs)
    if cosine < 0.98:
        sys.exit("The embedder differs from the CPU's.")
    return theirs


def evaluator(pairs: list[tuple[str, str]], hardware: Hardware, precision: dict[str, Any], folder: Path) -> None:
    ours, on_cpu = (AlbertVerifier(SHIPPED, each) for each in (hardware, Hardware()))
    limits = [read_json(SHIPPED / THRESHOLDS_FILE)[mode]["score"] for mode in ("strict", "broad")]
    here, there = (np.array([*filter(None, model.predict(pairs[:PARITY_ROWS]))]) >= limits for model in (ours, on_cpu))
    print(f"| Decisions that agree with the CPU's | {(here == there).mean():.2%} |")
    for name in ("config.json", "model.safetensors"):  # the same weights, in the form that the peer loads
        (folder / name).symlink_to(SHIPPED / name)
    read_tokenizer(SHIPPED).save(str(folder / "tokenizer.json"))
    peer = CrossEncoder(str(folder), device=hardware.device, model_kwargs=precision)
    compare("Pairs", rate(ours.predict, pairs), rate(lambda rows: peer.predict(rows, batch_size=PEER_BATCH), pairs))
    if (here == there).mean() < 0.99:
        sys.exit("The evaluator differs from the CPU's.")


def warm_up(texts: list[str], folder: Path) -> float:
    (folder / "rows.jsonl").write_text("".join(json.dumps({"question": t, "answer": t}) + "\n" for t in texts))
    env = {name: value for name, value in os.environ.items() if not name.startswith("PARACACHE_")}
    command = [str(Path(sys.executable).with_name("paracache")), "warm", "rows.jsonl"]
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, env=env | {"PARACACHE_DATA_DIR": str(folder / "data")}, check=True)
    return len(texts) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--models-only", action="store_true")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu only tries the command out")
    options, rng = parser.parse_args(), Random(0)
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch sees no GPU.")
    print(torch.cuda.get_device_name() if options.device == "cuda" else "The CPU, in full precision for the peer")
    hardware = Hardware(options.device, min(os.cpu_count() or 1, 4))
    precision = {"dtype": torch.float16 if options.device == "cuda" else torch.float32}
    families = [[line for lines in family.values() for line in lines] for family in read_families()]
    pairs = [(a, b) for a, b in (rng.sample(rng.choice(families), 2) for _ in range(options.rows))]
    texts = [f"{a} ({number})" for number, (a, _) in enumerate(pairs)]
    with tempfile.TemporaryDirectory() as folder:
        theirs = embedder(texts, hardware, precision)
        evaluator(pairs, hardware, precision, Path(folder))
        if not options.models_only:
            compare("Rows warmed", warm_up(texts, Path(folder)), theirs)


if __name__ == "__main__":
    main()
