import asyncio
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress import MofNCompleteColumn, Progress

from paracache.commands.shared import Config, err, out, printable, seconds
from pipeline.directives import label, tag_labels
from pipeline.errors import ParacacheError

if TYPE_CHECKING:
    from deployments.environment import Environment
    from paracache.settings import Settings
    from pipeline.entries import NewEntry
    from pipeline.warming import Warming


def warm(
    files: Annotated[list[str], typer.Argument(help="Parquet, CSV, TSV or JSON Lines: files, folders or URIs.")],
    question_column: str = "question",
    answer_column: str = "answer",
    model: Annotated[str | None, typer.Option(help="Answer only requests for this model.")] = None,
    system: Annotated[str, typer.Option(help="Answer only requests with this system prompt.")] = "",
    any_system: Annotated[bool, typer.Option("--any-system", help="Answer whatever the system prompt.")] = False,
    namespace: Annotated[str, typer.Option(help="Answer requests in this namespace.")] = "",
    tag: Annotated[list[str] | None, typer.Option(help="A tag to find or purge the entries by.")] = None,
    ttl: Annotated[
        int | None, typer.Option(parser=seconds, metavar="AGE", help="Expire after 3600, 12h, 30d...")
    ] = None,
    tenant: Annotated[str | None, typer.Option(help="Answer only this tenant.")] = None,
    all_tenants: Annotated[bool, typer.Option("--all-tenants", help="Answer every tenant.")] = False,
    generate: Annotated[bool, typer.Option("--generate", help="Ask the upstream for the answers.")] = False,
    generate_model: Annotated[str | None, typer.Option(help="The model to ask.", show_default="--model")] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=1000, help="Upstream calls at a time.")] = 8,
    config: Config = None,
) -> None:
    """Load questions and answers into the cache, or restore an export. The server may be running or not."""
    from deployments.environment import Environment
    from paracache.settings import read_settings
    from pipeline.files.tables import column_name, read_rows
    from pipeline.warming import Audience, Warming

    settings, environment = read_settings(config), Environment()
    tenants = set((environment.tenants_by_key() or {}).values())
    for mistaken, message in (
        (system and any_system, "Give --system or --any-system, not both."),
        (tenant and all_tenants, "Give --tenant or --all-tenants, not both."),
        (tenant and tenants and tenant not in tenants, f"The keys file has no tenant {tenant!r}."),
        (generate and not (generate_model or model), "--generate needs --generate-model or --model."),
        (generate_model and not generate, "--generate-model needs --generate."),
        (ttl == 0, "--ttl must be at least a second."),
    ):
        if mistaken:
            raise ParacacheError(message)
    audience = Audience(
        label(tenant, "--tenant") if tenant else None,
        label(namespace, "--namespace"),
        model,
        None if any_system else system.strip(),
        tag_labels(tag or [], "--tag"),
        ttl,
    )
    warming = Warming(
        environment.open_store(),
        audience,
        column_name(question_column),
        None if generate else column_name(answer_column),
        settings.max_answer_bytes,
        on_bad_row=lambda row: err.print(printable(row)),
        tenant_is_needed=bool(tenants and not (tenant or all_tenants)),
    )
    required = [name for name in (warming.question_column, warming.answer_column) if name]
    pending = warming.pending(read_rows(files, required))
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=err) as bar:
        if generate:
            task = bar.add_task("Generating", total=None)
            _generate(
                warming,
                pending,
                settings,
                environment,
                generate_model or model or "",
                concurrency,
                lambda: bar.advance(task),
            )
        else:
            _embed_and_store(warming, pending, settings, bar)
    done = warming.progress
    counts = f"{done.stored:,} stored, {done.unchanged:,} already there, {done.repeated:,} repeated, {done.bad:,} bad"
    out.print(f"{done.rows:,} {'row' if done.rows == 1 else 'rows'}: {counts}.", soft_wrap=True)
    raise typer.Exit(1 if done.bad else 0)


def _embed_and_store(
    warming: "Warming",
    pending: Iterator[tuple[str, "NewEntry"]],
    settings: "Settings",
    bar: Progress,
) -> None:
    from deployments.embedder_choice import embedder_fingerprint
    from deployments.warm_job import Spool, embedded

    with TemporaryDirectory(prefix="paracache-") as folder:
        spool = Spool(Path(folder), (entry for _, entry in bar.track(pending, description="Reading")))
        task = bar.add_task("Embedding", total=spool.rows)
        for entries in embedded(spool, settings.embedder, embedder_fingerprint(settings.embedder), settings.languages):
            warming.store(entries)
            bar.advance(task, len(entries))
            if not err.is_terminal and warming.progress.stored < spool.rows:
                err.print(f"Stored {warming.progress.stored:,} of {spool.rows:,}")


def _generate(
    warming: "Warming",
    pending: Iterator[tuple[str, "NewEntry"]],
    settings: "Settings",
    environment: "Environment",
    model: str,
    concurrency: int,
    on_progress: Callable[[], object],
) -> None:
    from deployments.embedder_choice import embedder_fingerprint, this_machine
    from deployments.warm_generation import generate
    from deployments.warm_job import EmbedRows
    from pipeline.upstreams import route

    embed = EmbedRows(settings.embedder, embedder_fingerprint(settings.embedder), settings.languages, this_machine())
    upstream = route(environment.upstreams(settings.upstreams), model)
    asyncio.run(generate(warming, pending, upstream, model, concurrency, embed, on_progress))
