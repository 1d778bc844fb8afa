"""Chat streams: assembling one into an answer, and replaying an answer as one."""

from typing import Any

from pipeline.protocols.base import Assembler, Json, without
from pipeline.protocols.conversation import field_of
from pipeline.protocols.sse import event

DONE = b"data: [DONE]\n\n"
# Some upstreams repeat these in every chunk. All other strings arrive in pieces.
SENT_WHOLE = frozenset({"role", "id", "type", "name", "finish_reason", "native_finish_reason", "stop_reason"})
PER_CHUNK = ("object", "choices", "obfuscation")


def wants_usage(body: Json) -> bool:
    return bool(field_of(body.get("stream_options"), "include_usage"))


def chunk(envelope: Json, choices: list[Json], **fields: object) -> bytes:
    return event({**envelope, "object": "chat.completion.chunk", "choices": choices, **fields})


def replay(answer: Json, include_usage: bool) -> bytes:
    envelope = without(answer, ("choices", "usage")) | ({"usage": None} if include_usage else {})
    chunks = []
    for position, choice in enumerate(answer["choices"]):
        base = {"index": choice.get("index", position), "logprobs": None, "finish_reason": None}
        delta = {name: value for name, value in choice["message"].items() if value is not None and name != "role"}
        if delta.get("tool_calls"):
            delta["tool_calls"] = [{**call, "index": index} for index, call in enumerate(delta["tool_calls"])]
        opening = {"role": "assistant", "content": "" if "content" in delta else None}
        chunks += [
            chunk(envelope, [{**base, "delta": opening}]),
            chunk(envelope, [{**base, "delta": delta, "logprobs": choice.get("logprobs")}]),
            chunk(envelope, [{**base, **without(choice, ("message", "logprobs")), "delta": {}}]),
        ]
    if include_usage:
        chunks.append(chunk(envelope, [], usage=answer["usage"]))
    return b"".join([*chunks, DONE])


class _Pieces(list[str]):
    """A string that is still arriving. Joining once keeps a long stream linear."""


class ChatAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._envelope: Json = {}
        self._choices: dict[int, Json] = {}
        self._calls: dict[int, dict[int, Json]] = {}

    def _add(self, data: Json) -> None:
        for name, value in data.items():
            if name not in PER_CHUNK and (value or name not in self._envelope):
                self._envelope[name] = value
        for choice in data.get("choices") or ():
            index = choice.get("index", 0)
            calls = self._calls.setdefault(index, {})
            for call in (choice.get("delta") or {}).pop("tool_calls", None) or ():
                # Without an index, a new id starts a new call.
                position = call.pop("index", len(calls) - (not call.get("id")))
                _merge(calls.setdefault(position, {}), call)
            _merge(self._choices.setdefault(index, {"logprobs": None, "finish_reason": None}), choice)

    def _build(self) -> Json:
        choices = []
        for index, merged in sorted(self._choices.items()):
            choice = _joined(merged)
            message = {"role": "assistant", "content": None, **(choice.pop("delta", None) or {})}
            if calls := self._calls[index]:
                message["tool_calls"] = [_joined(calls[position]) for position in sorted(calls)]
            choices.append({**choice, "index": index, "message": message})
        return {**self._envelope, "object": "chat.completion", "choices": choices}


def _merge(whole: Json, delta: Json) -> None:
    for name, value in delta.items():
        whole.setdefault(name, None)
        if isinstance(value, dict):
            whole[name] = whole[name] or {}
            _merge(whole[name], value)
        elif isinstance(value, str) and name not in SENT_WHOLE:
            whole[name] = whole[name] or _Pieces()
            whole[name].append(value)
        elif isinstance(value, list):
            whole[name] = whole[name] or []
            whole[name].extend(value)
        elif value or whole[name] is None:
            whole[name] = value


def _joined(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    return {name: _joined(item) for name, item in value.items()} if isinstance(value, dict) else value
