"""OpenAI's /v1/chat/completions."""

import time
import uuid

from pipeline.keys import PlainRequest
from pipeline.protocols import chat_stream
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
from pipeline.protocols.conversation import Conversation
from pipeline.protocols.references import outside_references

END_USER = ("user", "safety_identifier")
NO_EFFECT = frozenset(
    "stream stream_options metadata service_tier prompt_cache_key prompt_cache_options prompt_cache_retention".split()
)
SAMPLING = frozenset("temperature top_p top_k seed frequency_penalty presence_penalty reasoning_effort".split())
OUTSIDE_CONTEXT = NO_EFFECT | {*END_USER, "messages", "store", "prediction"}
ALLOWED_WHEN_PLAIN = OUTSIDE_CONTEXT | SAMPLING | {"model", "stop", "max_tokens", "max_completion_tokens"}
AS_IF_ABSENT = {"n": 1, "logprobs": False, "tools": [], "response_format": {"type": "text"}, "modalities": ["text"]}
STATEFUL = frozenset({"web_search_options", "audio", "moderation"})
COMPLETE = ("stop", "length", "tool_calls", "function_call")
NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


class ChatAdapter(Adapter):
    name = "chat"

    def parse(self, body: Json) -> Parsed:
        model, stream = required_model(body), wants_stream(body)
        conversation = Conversation(body.get("messages"), "messages")
        outside = outside_references(conversation.attachments, body.get("tools"))
        reads_state = outside.upstream_state or any(message.get("audio") for message in conversation.messages)
        return Parsed(
            body,
            model,
            conversation.question,
            context=(without(body, OUTSIDE_CONTEXT), conversation.context),
            end_user=[*map(body.get, END_USER)],
            stream=stream,
            wire_form=(stream, chat_stream.wants_usage(body)),
            plain=_plain(body, conversation),
            exact_only=bool(body.get("logprobs")),
            stateful=reads_state or outside.can_change or _is_stateful(body),
            reads_upstream_state=reads_state,
        )

    def assembler(self) -> Assembler:
        return chat_stream.ChatAssembler()

    def assess(self, answer: Json, request: Parsed) -> Assessment:
        choices = answer["choices"]
        messages = [choice["message"] for choice in choices]
        calls = [message.get("tool_calls") or message.get("function_call") for message in messages]
        storable = (
            not answer.get("error")
            and len(choices) == (request.body.get("n") or 1)
            and all(choice["finish_reason"] in COMPLETE for choice in choices)
            and all(message.get("content") or call for message, call in zip(messages, calls, strict=True))
            and not any(message.get("refusal") for message in messages)
        )
        return Assessment(storable, any(calls), *token_counts(answer, "prompt_tokens", "completion_tokens"))

    def for_storage(self, answer: Json) -> Json:
        # A stream may carry no usage, and programs read it from a plain reply without checking.
        return without(answer, ("metadata",)) | {"usage": answer.get("usage") or NO_USAGE}

    def from_text(self, text: str, model: str) -> Json:
        message = {"role": "assistant", "content": text, "refusal": None}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
        return {**new_envelope(model), "object": "chat.completion", "choices": [choice], "usage": NO_USAGE}

    def text_of(self, answer: Json) -> str:
        message = answer["choices"][0]["message"]
        return str(message.get("content") or message.get("tool_calls") or message.get("function_call"))

    def events(self, answer: Json, request: Parsed) -> bytes:
        return chat_stream.replay(answer, chat_stream.wants_usage(request.body))


def new_envelope(model: str) -> Json:
    return {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}


def _is_stateful(body: Json) -> bool:
    return (
        bool(body.get("store"))
        or any(body[name] is not None for name in body.keys() & STATEFUL)
        or body.get("modalities") not in (None, ["text"])
    )


def _plain(body: Json, conversation: Conversation) -> PlainRequest | None:
    if not has_only(body, ALLOWED_WHEN_PLAIN, AS_IF_ABSENT):
        return None
    return conversation.plain(None, body.get("stop"), body.get("max_completion_tokens") or body.get("max_tokens"))
