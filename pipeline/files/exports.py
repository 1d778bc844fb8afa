"""Entries written to a file, and read back whole."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Annotated, Any, Literal

import orjson
import pyarrow as pa
from pyarrow import parquet
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pipeline.entries import EMBEDDING, PENDING, TEXT, NewEntry
from pipeline.errors import ParacacheError
from pipeline.files.tables import FORMATS, open_location
from pipeline.protocols.base import MALFORMED
from pipeline.protocols.registry import BY_FORMAT, answer_text
from pipeline.store.database import Database
from pipeline.store.management import Management, Selection
from pipeline.store.matches import labelled_pairs
from pipeline.store.schema import matches

MARKER = "paracache_export"
PAGE_ENTRIES = 2000
SCHEMA = pa.schema(
    dict.fromkeys(("question", "answer", "format", "tenant", "namespace", "model", "scope", "key"), pa.string())
    | dict.fromkeys(("tags", "other_answers"), pa.list_(pa.string()))
    | dict.fromkeys(("warmed", "exact_only"), pa.bool_())
    | dict.fromkeys(("created_at", "expires_at", "upstream_seconds"), pa.float64())
    | dict.fromkeys(("hits", "tokens", "output_tokens", MARKER), pa.int64())
)
LABELS_SCHEMA = pa.schema({"a": pa.string(), "b": pa.string(), "same": pa.bool_(), "kind": pa.string()})
Digest = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
Label = Annotated[str, Field(max_length=128, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Field(ge=0, lt=2**62)]


class Exported(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    paracache_export: Literal[1]
    question: str
    answer: str
    other_answers: list[str]
    format: str
    tenant: Label | None
    namespace: Label
    model: str | None
    scope: Digest
    key: Digest
    tags: set[Label]
    warmed: bool
    exact_only: bool
    created_at: float
    expires_at: float | None
    upstream_seconds: float
    hits: Count
    tokens: Count
    output_tokens: Count


def restored(cells: Mapping[str, Any]) -> NewEntry:
    """Raises ValueError, with the problem as its message."""
    try:
        row = Exported.model_validate(cells)
    except ValidationError as error:
        raise ValueError(f"its {error.errors()[0]['loc'][0]} is wrong: {error.errors()[0]['msg']}") from None
    if row.format not in (TEXT, EMBEDDING, *BY_FORMAT):
        raise ValueError(f"its format {row.format!r} is unknown")
    try:
        for answer in (row.answer, *row.other_answers):
            answer_text(answer.encode(), row.format)
    except MALFORMED:
        raise ValueError(f"its answer is not a {row.format} reply") from None
    return NewEntry(
        key=bytes.fromhex(row.key),
        scope=bytes.fromhex(row.scope),
        answer=row.answer.encode(),
        other_answers=tuple(answer.encode() for answer in row.other_answers),
        tags=tuple(sorted(row.tags)),
        embedder=None if row.exact_only else PENDING,
        **row.model_dump(exclude={MARKER, "key", "scope", "answer", "other_answers", "tags", "exact_only"}),
    )


def export(database: Database, selection: Selection, destination: str) -> int:
    return _write(_pages(Management(database), selection), SCHEMA, destination)


def export_labels(database: Database, selection: Selection, destination: str) -> int:
    """Verdicts as the pairs that `evaluate`, `calibrate` and training read."""
    return _write(
        [labelled_pairs(database, selection.of_records(matches.c.question) or [])], LABELS_SCHEMA, destination
    )


def _write(pages: Iterable[list[dict[str, Any]]], schema: pa.Schema, destination: str) -> int:
    """A local file is owner-only, and appears only once it is whole."""
    kind = FORMATS.get(Path(destination).suffix.lower())
    if kind not in ("parquet", "json"):
        raise ParacacheError(f"{destination} must end in .parquet or .jsonl.")
    write = partial(_write_parquet, schema) if kind == "parquet" else _write_json_lines
    files, path = open_location(destination)
    if "://" in destination:
        with files.open_output_stream(path) as stream:
            return write(pages, stream)
    with NamedTemporaryFile(dir=Path(path).parent, prefix=".paracache-", delete=False) as unfinished:
        try:
            count = write(pages, unfinished)
            unfinished.flush()
            Path(unfinished.name).replace(path)
        finally:
            Path(unfinished.name).unlink(missing_ok=True)
    return count


def _pages(management: Management, selection: Selection) -> Iterator[list[dict[str, Any]]]:
    ids = iter(sorted(management.ids(selection, None)))  # oldest first, so that a restore keeps their order
    while page := list(islice(ids, PAGE_ENTRIES)):
        yield [_exported(row) for row in management.rows(page)]


def _exported(row: Mapping[str, Any]) -> dict[str, Any]:
    converted = {"answer": row["answer"].decode(), "scope": row["scope"].hex(), "key": row["key"].hex()}
    others = [answer.decode() for answer in row["other_answers"]]
    cells = {**row, **converted, "other_answers": others, "exact_only": row["embedder"] is None, MARKER: 1}
    return {name: cells[name] for name in SCHEMA.names}


def _write_parquet(schema: pa.Schema, pages: Iterable[list[dict[str, Any]]], file: IO[bytes]) -> int:
    count = 0
    with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for page in pages:
            writer.write_table(pa.Table.from_pylist(page, schema))
            count += len(page)
    return count


def _write_json_lines(pages: Iterable[list[dict[str, Any]]], file: IO[bytes]) -> int:
    count = 0
    for page in pages:
        file.write(b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in page))
        count += len(page)
    return count
