"""The LLM deployment: the upstreams, and the embedded model."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from deployments.options import LLMOptions
from deployments.stages import assigned_hardware
from deployments.upstream_client import UpstreamClient
from models.errors import ModelError
from pipeline.errors import RequestError
from pipeline.http import UpstreamCall, UpstreamHead
from pipeline.protocols.local_chat import ChatModel, LocalChat
from pipeline.upstreams import LOCAL, Upstream


class LLM:
    async def __init__(self, options: LLMOptions, upstreams: Sequence[Upstream], threads: int) -> None:  # type: ignore[misc]
        self._client = UpstreamClient(upstreams, options.timeout_seconds)
        self._local_name = options.local_model
        self._threads = threads
        self._local: ChatModel | None = None
        self._local_thread = ThreadPoolExecutor(1)

    async def run(self, call: UpstreamCall) -> AsyncIterator[UpstreamHead | bytes | RequestError]:
        try:
            async for item in self._answer_locally(call) if call.upstream == LOCAL else self._client.send(call):
                yield item
        except RequestError as error:
            yield error  # as a value: raised, Serve would log a traceback for each

    async def status(self) -> dict[str, int]:
        return {}

    async def _answer_locally(self, call: UpstreamCall) -> AsyncIterator[UpstreamHead | bytes]:
        if call.request.path != "/chat/completions":
            raise RequestError("The `local` model answers only /v1/chat/completions.", param="model")
        chat = LocalChat(call.request.body)
        items = chat.reply(await asyncio.wrap_future(self._local_thread.submit(self._load)))
        while item := await asyncio.wrap_future(self._local_thread.submit(lambda: next(items, None))):
            yield item

    def _load(self) -> ChatModel:
        if self._local is None:
            from models.local_llm import LocalLLM

            try:
                self._local = LocalLLM(self._local_name, assigned_hardware(self._threads))
            except ModelError as error:
                raise RequestError(str(error), 503, "model_unavailable") from None
        return self._local
