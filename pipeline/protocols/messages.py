"""Anthropic's /v1/messages."""

import uuid
from collections import defaultdict
from collections.abc import Iterator

import orjson

from pipeline.errors import RequestError
from pipeline.protocols.base import (
    Adapter,
    Assembler,
    Assessment,
    Json,
    Parsed,
    error_type,
    has_only,
    required_model,
    token_counts,
    wants_stream,
    without,
)
from pipeline.protocols.conversation import Conversation, field_of
from pipeline.protocols.references import outside_references
from pipeline.protocols.sse import event

NO_EFFECT = frozenset("stream metadata cache_control service_tier speed inference_geo diagnostics".split())
OUTSIDE_CONTEXT = NO_EFFECT | {"messages", "system"}
ALLOWED_WHEN_PLAIN = OUTSIDE_CONTEXT | {"model", "max_tokens", "stop_sequences", "temperature", "top_p", "top_k"}
AS_IF_ABSENT = {"tools": [], "thinking": {"type": "disabled"}}
COMPLETE = ("end_turn", "max_tokens", "stop_sequence", "tool_use")
ENDING = ("stop_reason", "stop_sequence", "stop_details")
ERROR_TYPES = {404: "not_found_error", 413: "request_too_large", 504: "timeout_error"}
PIECES = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


class MessagesAdapter(Adapter):
    name = "messages"
    api = "anthropic"

    def parse(self, body: Json) -> Parsed:
        model, stream, system = required_model(body), wants_stream(body), body.get("system")
        conversation = Conversation(body.get("messages"), "messages")
        outside = outside_references(conversation.attachments, body.get("tools"))
        reads_state = outside.upstream_state or bool(body.get("container"))
        plain = has_only(body, ALLOWED_WHEN_PLAIN, AS_IF_ABSENT)
        return Parsed(
            body,
            model,
            conversation.question,
            context=(without(body, OUTSIDE_CONTEXT), conversation.system_turns(system), conversation.context),
            end_user=field_of(body.get("metadata"), "user_id"),
            stream=stream,
            wire_form=stream,
            plain=conversation.plain(system, body.get("stop_sequences"), body.get("max_tokens")) if plain else None,
            stateful=reads_state or outside.can_change or bool(body.get("mcp_servers")),
            reads_upstream_state=reads_state,
        )

    def assembler(self) -> Assembler:
        return MessageAssembler()

    def assess(self, answer: Json, request: Parsed) -> Assessment:
        calls = any(block["type"] == "tool_use" for block in answer["content"])
        says_something = calls or any(block.get("text") for block in answer["content"])
        storable = answer["stop_reason"] in COMPLETE and says_something
        return Assessment(storable, calls, *token_counts(answer, "input_tokens", "output_tokens"))

    def for_storage(self, answer: Json) -> Json:
        return without(answer, ("diagnostics",))

    def from_text(self, text: str, model: str) -> Json:
        envelope = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model}
        ending = {"stop_reason": "end_turn", "stop_sequence": None, "usage": {"input_tokens": 0, "output_tokens": 0}}
        return {**envelope, "content": [{"type": "text", "text": text}], **ending}

    def text_of(self, answer: Json) -> str:
        return "".join(block.get("text") or "" for block in answer["content"]) or str(answer["content"])

    def events(self, answer: Json, request: Parsed) -> bytes:
        return b"".join(event({"type": name, **fields}, name) for name, fields in _events(answer))

    def error(self, error: RequestError) -> Json:
        kind = ERROR_TYPES.get(error.status) or error_type(error.status)
        return {"type": "error", "error": {"type": kind, "message": str(error)}}

    def stream_error(self, error: RequestError) -> bytes:
        return event(self.error(error), "error")


class MessageAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def _add(self, data: Json) -> None:
        match data["type"]:
            case "message_start":
                self._message = data["message"]
            case "content_block_start":
                self._blocks[data["index"]] = data["content_block"]
            case "content_block_delta":
                self._add_delta(data["index"], data["delta"])
            case "message_delta":
                counted = {name: count for name, count in (data.get("usage") or {}).items() if count is not None}
                self._message |= {**data["delta"], "usage": self._message.get("usage", {}) | counted}
            case "message_stop":
                self.ended = True
            case "error":
                raise ValueError

    def _add_delta(self, index: int, delta: Json) -> None:
        if delta["type"] == "citations_delta":
            block = self._blocks[index]
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        elif delta["type"] == "input_json_delta":
            self._pieces[index, "input"].append(delta["partial_json"])
        else:
            self._pieces[index, PIECES[delta["type"]]].append(delta[PIECES[delta["type"]]])

    def _build(self) -> Json:
        for (index, field), pieces in self._pieces.items():
            block, whole = self._blocks[index], "".join(pieces)
            block[field] = orjson.loads(whole or "{}") if field == "input" else (block.get(field) or "") + whole
        self._pieces.clear()
        return self._message | {"content": [block for _, block in sorted(self._blocks.items())]}


def _events(answer: Json) -> Iterator[tuple[str, Json]]:
    ending, usage = {name: answer[name] for name in ENDING if name in answer}, answer.get("usage") or {}
    opening: Json = {"content": [], "usage": usage | {"output_tokens": 0}, **dict.fromkeys(ending)}
    yield "message_start", {"message": answer | opening}
    for index, block in enumerate(answer["content"]):
        empty, deltas = _in_pieces(block)
        yield "content_block_start", {"index": index, "content_block": block | empty}
        yield from (("content_block_delta", {"index": index, "delta": delta}) for delta in deltas)
        yield "content_block_stop", {"index": index}
    yield "message_delta", {"delta": ending, "usage": {"output_tokens": usage.get("output_tokens", 0)}}
    yield "message_stop", {}


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    """The fields that start empty, and the deltas that fill them."""
    if block["type"] == "tool_use":
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": orjson.dumps(block["input"]).decode()}]
    fields = {kind: field for kind, field in PIECES.items() if field in block}
    deltas = [{"type": "citations_delta", "citation": citation} for citation in block.get("citations") or ()]
    empty: Json = dict.fromkeys(fields.values(), "") | ({"citations": []} if deltas else {})
    return empty, deltas + [{"type": kind, field: block[field]} for kind, field in fields.items()]
