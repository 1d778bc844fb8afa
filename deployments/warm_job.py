"""The Ray Data job that embeds warm-up rows on every GPU of the cluster, or else on its CPUs."""

import logging
import os
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from operator import attrgetter
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from deployments.embedder_choice import PackedEmbedder, this_machine
from deployments.options import EmbedderOptions
from models.runners import Hardware
from pipeline.entries import NewEntry
from pipeline.guards.language import Languages, unreadable

WORTH_A_CLUSTER = 25_000  # fewer rows are done before Ray would have started
BATCH_ROWS = 2048
FILE_ROWS = 4 * BATCH_ROWS
FILE_BYTES = 32 * 2**20
GPU_SHARE = 0.25  # what the serving deployments leave free on their card

_FIELDS = attrgetter(*(field.name for field in fields(NewEntry)))


class Spool:
    """Checked rows on disk, so that the job knows its total, and memory does not grow with the input."""

    def __init__(self, folder: Path, entries: Iterable[NewEntry]) -> None:
        self.files: list[Path] = []
        self.rows = 0
        for page in _pages(iter(entries)):
            self.files.append(folder / f"{len(self.files):06}.parquet")
            questions = [None if entry.embedder is None else entry.question for entry in page]
            columns = {"question": pa.array(questions, pa.string()), "entry": [pickle.dumps(_FIELDS(e)) for e in page]}
            parquet.write_table(pa.table(columns), self.files[-1])
            self.rows += len(page)


class EmbedRows:
    def __init__(self, options: EmbedderOptions, fingerprint: str, languages: Languages, hardware: Hardware) -> None:
        self._embed = PackedEmbedder(options, hardware, fingerprint)
        self.fingerprint = fingerprint
        self._languages = languages

    def __call__(self, rows: pa.Table) -> pa.Table:
        vectors = self.vectors(rows["question"].to_pylist())
        return pa.table({"entry": rows["entry"], "vector": pa.array(vectors, pa.binary())})

    def vectors(self, questions: Sequence[str | None]) -> list[bytes | None]:
        readable = {row: text for row, text in enumerate(questions) if text and not unreadable(text, self._languages)}
        made = dict(zip(readable, self._embed(list(readable.values())), strict=True))
        return [made.get(row) for row in range(len(questions))]


def embedded(
    spool: Spool, options: EmbedderOptions, fingerprint: str, languages: Languages
) -> Iterator[list[NewEntry]]:
    if spool.rows >= WORTH_A_CLUSTER and not options.is_remote:
        batches = _on_cluster(spool, (options, fingerprint, languages))
    elif spool.rows:
        batches = map(EmbedRows(options, fingerprint, languages, this_machine()), map(parquet.read_table, spool.files))
    else:
        return
    for batch in batches:
        entries = [NewEntry(*pickle.loads(packed)) for packed in batch["entry"].to_pylist()]
        for entry, vector in zip(entries, batch["vector"].to_pylist(), strict=True):
            if entry.embedder is not None:
                entry.embedder, entry.vector = fingerprint, vector
        yield entries


def _pages(entries: Iterator[NewEntry]) -> Iterator[list[NewEntry]]:
    page: list[NewEntry] = []
    size = 0
    for entry in entries:
        page.append(entry)
        size += len(entry.answer) + len(entry.question)
        if len(page) == FILE_ROWS or size > FILE_BYTES:
            yield page
            page, size = [], 0
    if page:
        yield page


def _on_cluster(spool: Spool, model: tuple[Any, ...]) -> Iterator[pa.Table]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray
    import ray.data

    from deployments.stages import assigned_hardware

    class EmbedOnWorker(EmbedRows):
        def __init__(self) -> None:
            super().__init__(*model, assigned_hardware(threads=1))  # type: ignore[call-arg]

    ray.init(logging_level=logging.ERROR, include_dashboard=False, log_to_driver=False)
    try:
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        resources = ray.cluster_resources()
        gpus = int(resources.get("GPU", 0))
        workers = min(gpus or int(resources["CPU"]), len(spool.files))
        rows = ray.data.read_parquet([f"local://{path}" for path in spool.files], override_num_blocks=len(spool.files))
        # Workers reserve no CPU: holding them all would leave none for reading, and the job would hang.
        yield from rows.map_batches(
            EmbedOnWorker,
            batch_size=BATCH_ROWS,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=2),
            num_cpus=0,
            num_gpus=GPU_SHARE if gpus else 0,
            scheduling_strategy="SPREAD",
        ).iter_batches(batch_size=None, batch_format="pyarrow")
    finally:
        ray.shutdown()
