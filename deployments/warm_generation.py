"""Warm-up from questions alone: asks the upstream for the answers."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any

import openai

from deployments.environment import server_key
from deployments.warm_job import EmbedRows
from pipeline.entries import NewEntry
from pipeline.errors import ParacacheError
from pipeline.files.tables import BadRow
from pipeline.freshness import is_about_the_present
from pipeline.upstreams import Upstream
from pipeline.warming import Warming

RETRIES = 6  # the SDK backs off from half a second, and obeys Retry-After


async def generate(
    warming: Warming,
    pending: Iterator[tuple[str, NewEntry]],
    upstream: Upstream,
    model: str,
    concurrency: int,
    embed: EmbedRows,
    on_progress: Callable[[], object],
) -> None:
    """Each answer was paid for, so each is committed as it arrives."""
    system = [{"role": "system", "content": warming.audience.system}] if warming.audience.system else []

    async def ask(client: openai.AsyncOpenAI, entry: NewEntry) -> str | None:
        if is_about_the_present(entry.question):
            return "it asks about the present moment, so its answer would go stale"
        messages: list[Any] = [*system, {"role": "user", "content": entry.question}]
        try:
            choice = (await client.chat.completions.create(model=model, messages=messages)).choices[0]
        except (openai.AuthenticationError, openai.NotFoundError, openai.APIConnectionError) as error:
            raise ParacacheError(f"The upstream {upstream.name!r} cannot answer: {error}") from None
        except (openai.APIError, AttributeError, IndexError, TypeError) as error:
            return f"the upstream failed: {error}"
        if choice.finish_reason != "stop" or choice.message.refusal or not choice.message.content:
            return f"the upstream refused or did not finish (finish reason: {choice.finish_reason})"
        entry.answer = choice.message.content.encode()
        return None

    async def work(client: openai.AsyncOpenAI) -> None:
        for place, entry in pending:
            if problem := None if entry.answer else await ask(client, entry):
                warming.reject(BadRow(place, problem))
            else:
                if entry.embedder is not None:
                    entry.embedder, (entry.vector,) = embed.fingerprint, embed.vectors([entry.question])
                warming.store([entry])
            on_progress()

    async with openai.AsyncOpenAI(
        base_url=upstream.url, api_key=server_key(upstream) or "none", max_retries=RETRIES
    ) as client:
        await asyncio.gather(*(work(client) for _ in range(concurrency)))
