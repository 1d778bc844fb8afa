import json
import math
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from paracache.commands.shared import AsJson, Config, out
from pipeline.errors import ParacacheError

if TYPE_CHECKING:
    from deployments.offline import OfflineMatcher
    from pipeline.directives import Mode
    from pipeline.files.pairs import Pair
    from pipeline.oversight.calibration import Labelled


def calibrate(
    pairs: Annotated[
        list[str] | None, typer.Argument(help="Files with the columns a, b and same.", show_default="the audited hits")
    ] = None,
    max_wrong: Annotated[float, typer.Option(help="The share of semantic hits that may be wrong.")] = 0.01,
    confidence: Annotated[float, typer.Option(min=0.5, max=0.9999)] = 0.95,
    mode: Annotated[
        Literal["strict", "broad"] | None, typer.Option(case_sensitive=False, show_default="as configured")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Change nothing.")] = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Find the threshold with the most hits within a budget of wrong ones, and apply it with no restart."""
    from deployments.environment import Environment
    from deployments.matching_plan import plan_matching
    from deployments.offline import OfflineMatcher
    from paracache.settings import read_settings
    from pipeline.files.pairs import read_pairs
    from pipeline.live_settings import apply_thresholds, stored_name
    from pipeline.oversight import audit, calibration
    from pipeline.store.counters import read_overrides, set_overrides
    from pipeline.store.transaction import transaction

    if not 0 < max_wrong < 1:
        raise ParacacheError("--max-wrong must be a share between 0 and 1, such as 0.01 for 1%.")
    settings, database = read_settings(config), Environment().open_store()
    chosen: Mode = mode or ("broad" if settings.mode == "broad" else "strict")
    # A repeated row is no new evidence.
    labelled = list(dict.fromkeys(pair._replace(kind="") for pair in read_pairs(pairs))) if pairs else []
    offline = OfflineMatcher(settings, uncalibrated=True) if labelled else None
    matcher = offline.matcher if offline else plan_matching(settings).matcher(None)
    apply_thresholds(matcher, read_overrides(database))
    sample = _scored(offline, labelled, chosen) if offline else audit.audited(database, matcher, chosen)
    labels = len(labelled or sample)
    report: dict[str, object] = {"mode": chosen, "labels": labels, "applied": False}
    if found := calibration.calibrate(sample, max_wrong, confidence):
        if not dry_run:
            values = {f"{chosen}_score": found.threshold, "max_wrong": max_wrong}
            with transaction(database) as changes:
                set_overrides(changes, {stored_name(name, matcher): value for name, value in values.items()})
        report |= found._asdict() | {"applied": not dry_run}
        message = (
            f"thresholds.{chosen}.score: {found.threshold}\n"
            f"{found.hits:,} of the {labels:,} pairs hit, {found.wrong:,} of them wrongly. "
            f"With {confidence:.0%} confidence, at most {found.bound:.2%} of such hits are wrong.\n"
            + ("Nothing was changed." if dry_run else f"Applied, in place of {matcher.thresholds[chosen].score:.4f}.")
        )
    else:
        multiple = calibration.labels_needed(sample, max_wrong, confidence)
        more = math.ceil(labels * (multiple - 1)) if multiple else None
        more = more if sample else calibration.least_hits(max_wrong, 1 - confidence)
        report |= {"threshold": None, "more_labels": more}
        advice = f"It needs about {more:,} more labels." if more else "Too many are wrong even at the highest scores."
        message = f"No threshold is shown to meet {max_wrong:.2%} by {labels:,} labels. {advice} Nothing was changed."
    out.print(json.dumps(report) if as_json else message, soft_wrap=True)
    raise typer.Exit(0 if found else 1)


def _scored(offline: "OfflineMatcher", pairs: list["Pair"], mode: "Mode") -> list["Labelled"]:
    from pipeline.oversight.calibration import Labelled

    results = offline.compare([(pair.a, pair.b) for pair in pairs], mode)
    verdicts = ((result.judgement.verdict, pair.same) for result, pair in zip(results, pairs, strict=True))
    scores = ((offline.matcher.serving_score(verdict, mode), same) for verdict, same in verdicts if verdict)
    return [Labelled(score, same) for score, same in scores if score is not None]
