"""OpenAI's /v1/chat/completions."""

import time
import uuid

from pipeline.keys import PlainRequest
from pipeline.protocols import chat_stream
from pipeline.protocols.base import Adapter, Assembler, Assessment, Json, Parsed, required_model, wants_stream, without
from pipeline.protocols.conversation import Conversation, field_of, is_remote, uses_hosted_tool

END_USER = ("user", "safety_identifier")
NO_EFFECT = frozenset(
    "stream stream_options metadata service_tier prompt_cache_key prompt_cache_options prompt_cache_retention".split()
)
SAMPLING = frozenset("temperature top_p top_k seed frequency_penalty presence_penalty reasoning_effort".split())
OUTSIDE_CONTEXT = NO_EFFECT | {*END_USER, "messages", "store", "prediction"}
ALLOWED_WHEN_PLAIN = OUTSIDE_CONTEXT | SAMPLING | {"model", "stop", "max_tokens", "max_completion_tokens"}
AS_IF_ABSENT = {"n": 1, "logprobs": False, "tools": [], "response_format": {"type": "text"}, "modalities": ["text"]}
STATEFUL = ("web_search_options", "audio", "moderation")
COMPLETE = ("stop", "length", "tool_calls", "function_call")
NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


class ChatAdapter(Adapter):
    name = "chat"

    def parse(self, body: Json) -> Parsed:
        model, stream = required_model(body), wants_stream(body)
        conversation = Conversation(body.get("messages"), "messages")
        parts = [part for part in conversation.parts() if part.get("type") != "text"]
        reads_state = any(field_of(part.get("file"), "file_id") for part in parts) or any(
            message.get("audio") for message in conversation.messages
        )
        return Parsed(
            body,
            model,
            conversation.question,
            context=(without(body, OUTSIDE_CONTEXT), conversation.context),
            end_user=[body.get(name) for name in END_USER],
            stream=stream,
            wire_form=(stream, chat_stream.wants_usage(body)),
            plain=_plain(body, conversation),
            exact_only=bool(body.get("logprobs")),
            stateful=reads_state or _is_stateful(body, parts),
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
        return Assessment(storable, any(calls), int(field_of(answer.get("usage"), "total_tokens") or 0))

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


def _is_stateful(body: Json, attachments: list[Json]) -> bool:
    return (
        bool(body.get("store"))
        or any(body.get(name) is not None for name in STATEFUL)
        or body.get("modalities") not in (None, ["text"])
        or uses_hosted_tool(body.get("tools"))
        or any(
            is_remote(field_of(value, "url") or value)
            for part in attachments
            for name, value in part.items()
            if name.endswith("_url")
        )
    )


def _plain(body: Json, conversation: Conversation) -> PlainRequest | None:
    if any(body[name] not in (None, AS_IF_ABSENT.get(name)) for name in body.keys() - ALLOWED_WHEN_PLAIN):
        return None
    return conversation.plain(None, body.get("stop"), body.get("max_completion_tokens") or body.get("max_tokens"))
