"""The chat API over a model that runs in our own process."""

import secrets
from collections.abc import Iterator
from typing import Annotated, Any, Protocol

import orjson
from pydantic import BaseModel, Field, ValidationError

from pipeline.errors import RequestError
from pipeline.http import EVENT_STREAM, JSON, UpstreamHead
from pipeline.protocols import chat_stream
from pipeline.protocols.base import Json, json_object
from pipeline.protocols.chat import AS_IF_ABSENT, new_envelope
from pipeline.protocols.conversation import Conversation
from pipeline.upstreams import LOCAL

UNSUPPORTED = ("tools", "functions", "response_format", "logprobs", "logit_bias", "modalities")
DEFAULT_MAX_TOKENS = 256
MAX_CHARACTERS_PER_TOKEN = 50


class ChatModel(Protocol):
    context_tokens: int

    def prompt(self, messages: list[dict[str, str]]) -> list[int]: ...

    def generate(self, prompt: list[int], temperature: float, top_p: float, seed: int) -> Iterator[str]: ...


class Sampling(BaseModel):
    temperature: float = Field(0, ge=0, le=2)  # a model this small is at its best without sampling
    top_p: float = Field(1, gt=0, le=1)
    seed: int = Field(default_factory=lambda: secrets.randbits(32), ge=-(2**62), le=2**62)
    n: int = Field(1, ge=1, le=8)
    stop: Annotated[str, Field(min_length=1)] | list[Annotated[str, Field(min_length=1)]] = []
    max_tokens: int = Field(DEFAULT_MAX_TOKENS, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)


class LocalChat:
    """Checks a request first, so that a bad one never loads the model."""

    def __init__(self, raw: bytes) -> None:
        self._body = body = json_object(raw)
        conversation = Conversation(body.get("messages"), "messages")
        for name in UNSUPPORTED:
            if body.get(name) not in (None, AS_IF_ABSENT.get(name)):
                raise RequestError(f"The `local` model does not support `{name}`.", param=name)
        if not all(isinstance(part.get("text"), str) for part in conversation.parts()):
            raise RequestError("The `local` model reads only text.", param="messages")
        self._messages = [
            {"role": str(turn.get("role")), "content": "\n".join(part["text"] for part in turn.get("content") or ())}
            for turn in conversation.messages
        ]
        try:
            self._sampling = Sampling(**{name: value for name, value in body.items() if value is not None})
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            raise RequestError(f"`{name}`: {error.errors()[0]['msg']}.", param=name) from None

    def reply(self, model: ChatModel) -> Iterator[UpstreamHead | bytes]:
        plausible = (
            sum(len(turn["content"]) for turn in self._messages) < MAX_CHARACTERS_PER_TOKEN * model.context_tokens
        )
        prompt = model.prompt(self._messages) if plausible else None
        if prompt is None or len(prompt) >= model.context_tokens:
            message = f"The `local` model reads at most {model.context_tokens} tokens."
            raise RequestError(message, code="context_length_exceeded", param="messages")
        chunks = self._chunks(model, prompt)
        if self._body.get("stream"):
            yield UpstreamHead(200, EVENT_STREAM, None)
            yield from chunks
            return
        assembler = chat_stream.ChatAssembler()
        for chunk in chunks:
            assembler.feed(chunk)
        yield UpstreamHead(200, JSON, orjson.dumps(assembler.answer()))

    def _chunks(self, model: ChatModel, prompt: list[int]) -> Iterator[bytes]:
        sampling, envelope = self._sampling, new_envelope(LOCAL)
        stops = [sampling.stop] if isinstance(sampling.stop, str) else sampling.stop
        limit = min(sampling.max_completion_tokens or sampling.max_tokens, model.context_tokens - len(prompt))
        held_back = max(map(len, stops), default=1) - 1  # it may yet become a stop sequence
        written = 0

        def chunk(index: int, delta: Json, finish_reason: Any = None) -> bytes:
            return chat_stream.chunk(envelope, [{"index": index, "delta": delta, "finish_reason": finish_reason}])

        for index in range(sampling.n):
            yield chunk(index, {"role": "assistant", "content": ""})
            text, sent, tokens, finish_reason = "", 0, 0, "stop"
            for text in model.generate(prompt, sampling.temperature, sampling.top_p, sampling.seed + index):
                tokens += 1
                if cuts := [text.index(stop) for stop in stops if stop in text]:
                    text = text[: min(cuts)]
                    break
                if tokens == limit:
                    finish_reason = "length"
                    break
                if len(text) - held_back > sent:
                    yield chunk(index, {"content": text[sent : len(text) - held_back]})
                    sent = len(text) - held_back
            written += tokens
            yield chunk(index, {"content": text[sent:]}, finish_reason)
        if chat_stream.wants_usage(self._body) or not self._body.get("stream"):
            usage = {"prompt_tokens": len(prompt), "completion_tokens": written, "total_tokens": len(prompt) + written}
            yield chat_stream.chunk(envelope, [], usage=usage)
        yield chat_stream.DONE
