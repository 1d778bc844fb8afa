"""Labelled pairs of questions."""

from collections.abc import Iterable
from typing import NamedTuple

from pipeline.errors import ParacacheError
from pipeline.files.tables import BadRow, Row, read_rows, text_cell

LABELS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y", "same"), True)
LABELS |= dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n", "different"), False)
PROBLEMS_SHOWN = 10


class Pair(NamedTuple):
    a: str
    b: str
    same: bool
    kind: str = ""


def read_pairs(locations: Iterable[str]) -> list[Pair]:
    """Any bad row is an error: figures from part of a file would mislead."""
    rows = [row if isinstance(row, BadRow) else _pair(row) for row in read_rows(locations, ("a", "b", "same"))]
    if bad := [str(row) for row in rows if isinstance(row, BadRow)]:
        more = [f"and {len(bad) - PROBLEMS_SHOWN} more"] if len(bad) > PROBLEMS_SHOWN else []
        raise ParacacheError("\n".join([*bad[:PROBLEMS_SHOWN], *more]))
    if not rows:
        raise ParacacheError("There are no pairs. Each row needs `a`, `b` and `same`.")
    return [row for row in rows if isinstance(row, Pair)]


def _pair(row: Row) -> Pair | BadRow:
    label = str(row.cells.get("same")).strip().lower()
    if label not in LABELS:
        return BadRow(row.place, f"its `same` must be 1, 0, true, false, yes or no, not {row.cells.get('same')!r}")
    try:
        return Pair(text_cell(row, "a"), text_cell(row, "b"), LABELS[label], str(row.cells.get("kind") or "").strip())
    except ValueError as problem:
        return BadRow(row.place, str(problem))
