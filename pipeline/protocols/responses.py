"""OpenAI's /v1/responses."""

import time
from collections.abc import Iterator

from pipeline.errors import RequestError
from pipeline.protocols.base import (
    Adapter,
    Assembler,
    Assessment,
    Json,
    Parsed,
    has_only,
    required_model,
    token_counts,
    wants_stream,
    without,
)
from pipeline.protocols.chat import END_USER, NO_EFFECT
from pipeline.protocols.conversation import Conversation, field_of
from pipeline.protocols.references import outside_references
from pipeline.protocols.responses_stream import ResponseAssembler, replay
from pipeline.protocols.sse import event

OUTSIDE_CONTEXT = NO_EFFECT | {*END_USER, "input", "store", "previous_response_id"}
ALLOWED_WHEN_PLAIN = OUTSIDE_CONTEXT | set("model instructions max_output_tokens temperature top_p reasoning".split())
AS_IF_ABSENT = {"tools": [], "include": [], "text": {"format": {"type": "text"}}, "background": False}
READS_STATE = ("conversation", "prompt", "background_options", "storage_routing")
WRITES_STATE = ("store", "background", "moderation")
# A response repeats these from its request, and they are not in the scope.
ECHOED = (*END_USER, "metadata", "prompt_cache_key", "prompt_cache_retention", "store")
OF_FIRST_CALLER = (*ECHOED, "id", "previous_response_id", "prompt_cache_options", "prompt_cache_diagnostics")
CALLS = ("function_call", "custom_tool_call")
NO_USAGE = {
    **dict.fromkeys(("input_tokens", "output_tokens", "total_tokens"), 0),
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens_details": {"reasoning_tokens": 0},
}


class ResponsesAdapter(Adapter):
    name = "responses"

    def parse(self, body: Json) -> Parsed:
        model, stream, items = required_model(body), wants_stream(body), input_items(body)
        reads_state = reads_account_state(body)
        stateful = reads_state or any(upstream_ids(body)) or _is_stateful(body)
        if stateful and not items:
            return Parsed(
                body, model, "", None, None, stream, object(), stateful=True, reads_upstream_state=reads_state
            )
        turns = [without(item, ("type",)) if field_of(item, "type") == "message" else item for item in items]
        conversation = Conversation(turns, "input", "input_text")
        plain = has_only(body, ALLOWED_WHEN_PLAIN, AS_IF_ABSENT)
        return Parsed(
            body,
            model,
            conversation.question,
            context=(without(body, OUTSIDE_CONTEXT), conversation.context),
            end_user=[body.get(name) for name in END_USER],
            stream=stream,
            wire_form=object(),  # the upstream's bytes hold their caller's id and metadata, so no other gets them
            plain=conversation.plain(body.get("instructions"), None, body.get("max_output_tokens")) if plain else None,
            exact_only=bool(body.get("top_logprobs")),
            stateful=stateful or outside_references(items, body.get("tools")).can_change,
            reads_upstream_state=reads_state,
        )

    def assembler(self) -> Assembler:
        return ResponseAssembler()

    def assess(self, answer: Json, request: Parsed) -> Assessment:
        calls = any(item["type"] in CALLS for item in answer["output"])
        parts = list(_message_parts(answer))
        storable = (
            (
                answer["status"] == "completed"
                or field_of(answer.get("incomplete_details"), "reason") == "max_output_tokens"
            )
            and not answer.get("error")
            and (calls or any(part.get("text") for part in parts))
            and all(part["type"] == "output_text" for part in parts)
        )
        exact_only = calls or any(part.get("logprobs") for part in parts)
        return Assessment(storable, exact_only, *token_counts(answer, "input_tokens", "output_tokens"))

    def for_storage(self, answer: Json) -> Json:
        return without(answer, OF_FIRST_CALLER) | {"usage": answer.get("usage") or NO_USAGE}

    def from_text(self, text: str, model: str) -> Json:
        part = {"type": "output_text", "text": text, "annotations": []}
        message = {"id": "msg", "type": "message", "role": "assistant", "status": "completed", "content": [part]}
        envelope = {"object": "response", "created_at": int(time.time()), "model": model, "status": "completed"}
        settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        return {
            **envelope,
            **settings,
            "error": None,
            "incomplete_details": None,
            "output": [message],
            "usage": NO_USAGE,
        }

    def text_of(self, answer: Json) -> str:
        return "".join(part.get("text") or "" for part in _message_parts(answer)) or str(answer["output"])

    def events(self, answer: Json, request: Parsed) -> bytes:
        return replay(answer)

    def stream_error(self, error: RequestError) -> bytes:
        """Flat, as this API documents it, and nested, which is what its SDKs raise."""
        nested = self.error(error)
        return event({**nested["error"], **nested, "type": "error"}, "error")


def input_items(body: Json) -> list[Json]:
    given = body.get("input")
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    if given is not None and not (isinstance(given, list) and all(isinstance(item, dict) for item in given)):
        raise RequestError("`input` must be a string or a list of items.", param="input")
    return [item if item.get("type") or item.get("role") else item | {"type": "item_reference"} for item in given or ()]


def upstream_ids(body: Json) -> Iterator[object]:
    """The responses and items that the upstream would fetch from its own store."""
    yield from filter(None, [body.get("previous_response_id")])
    yield from filter(None, [field_of(body.get("prompt_cache_options"), "comparison_response_id")])
    for item in input_items(body):
        is_kept_upstream = item.get("type") == "reasoning" and not item.get("encrypted_content")
        is_bare = "id" in item and item.keys() <= {"id", "type", "role", "status"}
        if is_kept_upstream or is_bare or item.get("type") == "item_reference":
            yield item.get("id")


def reads_account_state(body: Json) -> bool:
    """Whether it names state whose owner cannot be known."""
    return any(map(body.get, READS_STATE)) or outside_references(body.get("input"), body.get("tools")).upstream_state


def _is_stateful(body: Json) -> bool:
    return (
        any(map(body.get, WRITES_STATE))
        or bool(field_of(body.get("prompt_cache_options"), "prewarm"))
        or bool(field_of(field_of(body.get("reasoning"), "experimental"), "persistent"))
    )


def _message_parts(answer: Json) -> Iterator[Json]:
    return (part for item in answer["output"] if item["type"] == "message" for part in item["content"])
