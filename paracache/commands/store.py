import json
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from paracache.commands.shared import AsJson, Config, out, printable, seconds
from pipeline.errors import ParacacheError

if TYPE_CHECKING:
    from pipeline.store.management import Management, Selection

Tag = Annotated[str | None, typer.Option(help="Only entries with this tag.")]
Namespace = Annotated[str | None, typer.Option(help="Only entries in this namespace.")]
Tenant = Annotated[str | None, typer.Option(help="Only this tenant's entries.")]
EXAMPLES_SHOWN = 10


def _management() -> "Management":
    from deployments.environment import Environment
    from pipeline.store.management import Management

    return Management(Environment().open_store())


def _selection(**conditions: Any) -> "Selection":
    from pydantic import ValidationError

    from pipeline.store.management import Selection

    try:
        return Selection(**conditions)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ParacacheError(f"--{str(problem['loc'][0]).replace('_', '-')}: {problem['msg']}.") from None


def stats(as_json: AsJson = False) -> None:
    """Show the cache's size, hits and misses."""
    from deployments.environment import Environment
    from pipeline.oversight.statistics import statistics

    figures = statistics(Environment().open_store())
    if as_json:
        print(json.dumps(figures))
        return
    table = Table(show_header=False)
    for name, value in figures.items():
        shown = (
            "\n".join(f"{part}: {count:,}" for part, count in value.items())
            if isinstance(value, dict)
            else f"{round(value, 2):,}"
        )
        table.add_row(name.replace("_", " ").capitalize(), f"{value:.1%}" if name == "hit_rate" else shown or "none")
    out.print(table)


def purge(
    entry: Annotated[int | None, typer.Option("--id", help="Only the entry with this X-Cache-Entry.")] = None,
    tag: Tag = None,
    namespace: Namespace = None,
    tenant: Tenant = None,
    older_than: Annotated[
        int | None, typer.Option(parser=seconds, metavar="AGE", help="Such as 3600, 12h or 30d.")
    ] = None,
    contains: Annotated[str | None, typer.Option(help="Only questions that hold this text.")] = None,
    similar_to: Annotated[str | None, typer.Option(help="Only questions near this one in meaning.")] = None,
    min_similarity: float = 0.8,
    everything: Annotated[bool, typer.Option("--all", help="Allow a purge with no condition.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be deleted.")] = False,
    config: Config = None,
) -> None:
    """Delete the entries that meet all the given conditions, on every replica at once."""
    from itertools import islice

    selection = _selection(
        id=entry,
        tag=tag,
        namespace=namespace,
        tenant=tenant,
        older_than=older_than,
        contains=contains,
        similar_to=similar_to,
        min_similarity=min_similarity,
    )
    like = None
    if similar_to:
        from deployments.embedder_choice import PackedEmbedder, this_machine
        from paracache.settings import read_settings
        from pipeline.listing import unreadable_example

        embed = PackedEmbedder(read_settings(config).embedder, this_machine())
        if not (vector := embed([similar_to])[0]):
            raise unreadable_example()
        like = embed.fingerprint, vector
    management = _management()
    count = management.purge(selection, like, everything, dry_run)
    for row in management.rows(list(islice(management.ids(selection, like), EXAMPLES_SHOWN))) if dry_run else ():
        out.print(f"{row['id']}: {printable(row['question'][:200])}")
    out.print(f"{'Would delete' if dry_run else 'Deleted'} {count:,} {'entry' if count == 1 else 'entries'}.")


def export(
    destination: Annotated[str, typer.Argument(help="A file or URI ending in .parquet or .jsonl.")],
    tag: Tag = None,
    namespace: Namespace = None,
    tenant: Tenant = None,
    labels: Annotated[bool, typer.Option("--labels", help="Write the judged pairs, not the entries.")] = False,
) -> None:
    """Write entries to a file that `paracache warm` restores whole."""
    from deployments.environment import Environment
    from pipeline.files import exports

    if labels and tag:
        raise ParacacheError("Judged pairs have no tags, so --labels takes only --namespace and --tenant.")
    write, one, many = (exports.export_labels, "pair", "pairs") if labels else (exports.export, "entry", "entries")
    count = write(Environment().open_store(), _selection(tag=tag, namespace=namespace, tenant=tenant), destination)
    out.print(f"Exported {count:,} {one if count == 1 else many} to {destination}.", soft_wrap=True)
