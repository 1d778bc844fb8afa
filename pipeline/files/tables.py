"""Streams rows from Parquet, CSV, TSV and JSON Lines, given as files, folders or URIs."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import orjson
import pyarrow as pa
from pyarrow import fs, parquet

from pipeline.errors import ParacacheError

FORMATS = {".parquet": "parquet", ".pq": "parquet", ".jsonl": "json", ".ndjson": "json", ".json": "json"}
FORMATS |= {".csv": "text", ".tsv": "text", ".txt": "text"}
COMPRESSIONS = (".gz", ".bz2", ".zst")
SEPARATORS = (",", "\t", ";", "|")
HEADER_WITHIN_LINES = 50
MAX_CELL_CHARACTERS = 8 * 2**20
NOT_UTF8 = "it is not UTF-8 text; save the file as UTF-8"

_UNDECODED = re.compile("[\udc80-\udcff]")


class Row(NamedTuple):
    place: str
    cells: dict[str, Any]  # by column_name()


class BadRow(NamedTuple):
    place: str
    problem: str

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}"


def column_name(heading: str) -> str:
    return heading.strip().casefold()


def open_location(location: str) -> tuple[Any, str]:
    try:
        return (
            fs.FileSystem.from_uri(location)
            if "://" in location
            else (fs.LocalFileSystem(), str(Path(location).expanduser()))
        )
    except (pa.ArrowException, OSError) as error:
        raise ParacacheError(f"Cannot open {location}: {error}") from None


def read_rows(locations: Iterable[str], required: Sequence[str]) -> Iterator[Row | BadRow]:
    """Empty rows are passed over. A file that cannot be read at all is one bad row."""
    for files, path in [found for location in locations for found in _find(location)]:
        try:
            if _format(path) == "parquet":
                yield from _parquet_rows(files, path, required)
                continue
            with io.TextIOWrapper(files.open_input_stream(path), "utf-8-sig", "surrogateescape", newline="") as lines:
                yield from _json_rows(lines, path) if _format(path) == "json" else _text_rows(lines, path, required)
        except (pa.ArrowException, OSError) as error:
            yield BadRow(path, f"cannot be read: {error}")


def _format(path: str) -> str | None:
    name = PurePosixPath(path.lower())
    return FORMATS.get(name.with_suffix("").suffix if name.suffix in COMPRESSIONS else name.suffix)


def _find(location: str) -> list[tuple[Any, str]]:
    files, path = open_location(location)
    kind = files.get_file_info(path).type
    if kind == fs.FileType.NotFound:
        raise ParacacheError(f"There is no file or folder {location}.")
    paths = [path]
    if kind == fs.FileType.Directory:
        inside = (info.path for info in files.get_file_info(fs.FileSelector(path, recursive=True)) if info.is_file)
        paths = sorted(found for found in inside if not re.search(r"(?:^|/)[._~]", found[len(path) :]))
        if sheet := next((found for found in paths if found.lower().endswith((".xlsx", ".xls", ".ods"))), None):
            raise ParacacheError(f"{sheet} is a workbook. Save it as CSV, or move it out of the folder.")
    if not (readable := [(files, found) for found in paths if _format(found)]):
        raise ParacacheError(f"{location} is not, and does not hold, a file ending in {', '.join(FORMATS)}.")
    return readable


def _no_header(path: str, required: Sequence[str], found: str) -> BadRow:
    return BadRow(path, f"needs one column each named {' and '.join(map(repr, required))}, but has {found[:200]!r}")


def _has_columns(names: Sequence[str], required: Sequence[str]) -> bool:
    return all(names.count(name) == 1 for name in required)


def _parquet_rows(files: Any, path: str, required: Sequence[str]) -> Iterator[Row | BadRow]:
    with files.open_input_file(path) as file:
        table = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        names = [column_name(name) for name in table.schema_arrow.names]
        if not _has_columns(names, required):
            yield _no_header(path, required, ", ".join(names))
            return
        rows = chain.from_iterable(batch.rename_columns(names).to_pylist() for batch in table.iter_batches(1024))
        for number, cells in enumerate(rows, 1):
            if any(cell not in (None, "") for cell in cells.values()):
                yield Row(f"{path}, row {number}", cells)


def _json_rows(lines: Iterable[str], path: str) -> Iterator[Row | BadRow]:
    for number, line in enumerate(lines, 1):
        place = f"{path}, line {number}"
        if not line.strip():
            continue
        if number == 1 and (line.lstrip().startswith("[") or _is_other_encoding(line)):
            yield BadRow(path, NOT_UTF8 if _is_other_encoding(line) else "is a JSON array; write one object a line")
            return
        try:
            yield Row(place, {column_name(name): cell for name, cell in orjson.loads(line).items()})
        except (orjson.JSONDecodeError, AttributeError):
            yield BadRow(place, NOT_UTF8 if _UNDECODED.search(line) else "it is not a JSON object")


def _is_other_encoding(first_line: str) -> bool:
    return "\0" in first_line


def _text_rows(lines: Iterator[str], path: str, required: Sequence[str]) -> Iterator[Row | BadRow]:
    """Python's reader, unlike pyarrow's, knows each row's line and notices a quote that is never closed."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    top = list(islice(lines, HEADER_WITHIN_LINES))
    if not (header := _find_header(top, required)):
        first = "".join(top).strip().partition("\n")[0]
        yield BadRow(path, NOT_UTF8) if _is_other_encoding(first) else _no_header(path, required, first.strip())
        return
    above, separator, names = header
    padded = separator != "\t" and f"{separator} " in top[above - 1]
    reader = csv.reader(chain(top[above:], lines), delimiter=separator, strict=True, skipinitialspace=padded)
    while True:
        start = above + reader.line_num + 1
        place = f"{path}, line {start}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield BadRow(place, f"its quotes or its size are wrong ({error}), up to line {above + reader.line_num}")
            continue
        text = "".join(cells)
        if not text.isascii() and _UNDECODED.search(text):
            yield BadRow(place, NOT_UTF8)
        elif "".join(cells[len(names) :]).strip():
            yield BadRow(place, f"it has more cells than the header; put text that holds {separator!r} in quotes")
        elif text.strip() and not (column_name(cells[0]) == names[0] and [*map(column_name, cells)] == names):
            yield Row(
                place, {name: cell.replace("\r\n", "\n").strip() for name, cell in zip(names, cells, strict=False)}
            )


def _find_header(top: Sequence[str], required: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """The header's line number, separator and names. Titles may stand above it."""
    for number, line in enumerate(top, 1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line[:MAX_CELL_CHARACTERS]], delimiter=separator, skipinitialspace=True), [])
            if _has_columns(names := [column_name(cell) for cell in cells], required):
                return number, separator, names
    return None


def text_cell(row: Row, name: str) -> str:
    """Raises ValueError, with the problem as its message."""
    cell = row.cells.get(name)
    if isinstance(cell, bool) or not isinstance(cell, str | int | float | None):
        raise ValueError(f"its {name} is a {type(cell).__name__}, not text")
    if cell is None or cell != cell or not str(cell).strip():  # NaN is how data frames write a gap
        raise ValueError(f"it has no {name}")
    return str(cell)
