import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from paracache.commands.shared import AsJson, Config, out, printable
from pipeline.directives import Mode

if TYPE_CHECKING:
    from deployments.offline import OfflineMatcher
    from pipeline.comparison import Comparison
    from pipeline.files.pairs import Pair

ModeOption = Annotated[Mode | None, typer.Option(case_sensitive=False, show_default="the configured mode")]
COUNTS = ("same", "different", "same_hit", "different_hit")
MISTAKES_SHOWN = 5


def load_matcher(config: Path | None, mode: Mode | None) -> tuple["OfflineMatcher", Mode]:
    """The configured models, with any thresholds that were changed on the running server."""
    from deployments.environment import Environment
    from deployments.offline import OfflineMatcher
    from paracache.settings import read_settings
    from pipeline.live_settings import apply_thresholds
    from pipeline.store.counters import read_overrides

    settings, environment = read_settings(config), Environment()
    offline = OfflineMatcher(settings)
    if environment.has_store():
        apply_thresholds(offline.matcher, read_overrides(environment.open_store()))
    return offline, mode or settings.mode


def evaluate(
    pairs: Annotated[list[str], typer.Argument(help="Files with the columns a, b and same, and optionally kind.")],
    mode: ModeOption = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Measure the served decision on labelled pairs, with no server."""
    from pipeline.files.pairs import read_pairs

    labelled = read_pairs(pairs)
    offline, mode = load_matcher(config, mode)
    results = list(zip(labelled, offline.compare([(pair.a, pair.b) for pair in labelled], mode), strict=True))
    by_kind: defaultdict[str, Counter[str]] = defaultdict(lambda: Counter(dict.fromkeys(COUNTS, 0)))
    for pair, result in results:
        label = "same" if pair.same else "different"
        by_kind[pair.kind].update({label: 1, f"{label}_hit": int(result.hit)})
    total = {name: sum(counts[name] for counts in by_kind.values()) for name in COUNTS}
    kinds = {kind: dict(counts) for kind, counts in sorted(by_kind.items()) if kind}
    if as_json:
        print(json.dumps({"mode": mode, **total, "by_kind": kinds}))
        return
    table = Table("Kind", '"Same" pairs hit', '"Different" pairs hit', title=f"Mode: {mode}")
    for kind, counts in [*kinds.items(), ("All", total)]:
        table.add_row(printable(kind), *(_share(counts[f"{label}_hit"], counts[label]) for label in COUNTS[:2]))
    out.print(table)
    results.sort(key=lambda row: row[1].judgement.score or 0)
    _print_mistakes("Wrong hits, the most confident first", [row for row in results[::-1] if row[1].hit > row[0].same])
    _print_mistakes("Missed matches, the lowest score first", [row for row in results if row[1].hit < row[0].same])


def explain(
    stored: Annotated[str, typer.Argument(metavar="A", help="The question in the cache.")],
    asked: Annotated[str, typer.Argument(metavar="B", help="The question asked.")],
    mode: ModeOption = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Show each step's verdict on two questions."""
    from pipeline import comparison

    offline, mode = load_matcher(config, mode)
    (result,) = offline.compare([(stored, asked)], mode)
    if as_json:
        print(json.dumps(comparison.explanation(offline.matcher, stored, asked, mode, result)))
        return
    table = Table("Step", "Verdict", "Detail")
    for step in comparison.explain(offline.matcher, stored, asked, mode, result):
        table.add_row(
            step.name, "pass" if step.passed else "fail", printable(step.detail), style=None if step.passed else "red"
        )
    out.print(table, f"{mode}: " + ("hit" if result.hit else f"miss ({result.judgement.refusal})"))


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.1%})" if whole else ""


def _print_mistakes(title: str, mistakes: Sequence[tuple["Pair", "Comparison"]]) -> None:
    if mistakes:
        table = Table("A", "B", "Score", "Why", title=title, show_lines=True)
        for pair, result in mistakes[:MISTAKES_SHOWN]:
            refusal, score, _ = result.judgement
            table.add_row(
                printable(pair.a[:300]), printable(pair.b[:300]), "" if score is None else f"{score:.3f}", refusal
            )
        out.print(table)
