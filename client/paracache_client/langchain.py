"""LangChain's cache, kept in Paracache: `set_llm_cache(SemanticCache())`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from langchain_core.caches import BaseCache
from langchain_core.messages import message_to_dict, messages_from_dict
from langchain_core.outputs import ChatGeneration, Generation

from paracache_client.client import Client, Mode, ParacacheError, Scope, log

TAG = "langchain"
UNFINISHED = ("content_filter", "refusal", "error", "SAFETY")
# These differ from run to run while the conversation stays the same.
BOOKKEEPING = ("id", "response_metadata", "usage_metadata")


class _Asked(NamedTuple):
    question: str
    scope: Scope
    is_user_text: bool = True


class SemanticCache(BaseCache):
    """For chat and plain models. The async methods are LangChain's own, which run these in a thread."""

    def __init__(self, client: Client | None = None, mode: Mode | None = None, ttl: int | None = None) -> None:
        self._client = client or Client()
        self._mode = mode
        self._ttl = ttl

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        if not (asked := _read(prompt, llm_string)):
            return None
        try:
            hit = self._client.lookup(asked.question, asked.scope, self._mode if asked.is_user_text else "exact")
        except ParacacheError as error:  # a cache must not fail the call that it serves
            log.warning("%s", error)
            return None
        return [_generation(stored) for stored in json.loads(hit.answer)] if hit else None

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if not (asked := _read(prompt, llm_string)) or not return_val or not all(map(_is_an_answer, return_val)):
            return
        exact_only = not asked.is_user_text or any(map(_calls_tools, return_val))
        answer = json.dumps([_stored(generation) for generation in return_val], default=_plain)
        try:
            self._client.store(asked.question, answer, asked.scope, self._ttl, [TAG], exact_only)
        except ParacacheError as error:
            log.warning("%s", error)

    def clear(self, **kwargs: Any) -> None:
        self._client.purge(tag=TAG)


def _read(prompt: str, llm_string: str) -> _Asked | None:
    """The last human message's text is the question, and all else is the scope. None if it must not be cached."""
    messages = _messages(prompt)
    if not messages:
        return _Asked(prompt, Scope(context=[llm_string])) if prompt else None
    parts = [part for message in messages if isinstance(message["content"], list) for part in message["content"]]
    attachments = json.dumps([part for part in parts if isinstance(part, dict) and part.get("type") != "text"])
    if any(sign in attachments for sign in ('"http://', '"https://', '"file_id"')):  # what it points at can change
        return None
    *earlier, last = messages
    content = [{"type": "text", "text": last["content"]}] if isinstance(last["content"], str) else last["content"]
    texts = [part for part in content if isinstance(part, dict) and part.get("type") == "text"]
    question = "\n\n".join(part["text"] for part in texts)
    if not question or "human" not in (last.get("type"), last.get("role")):
        return _Asked("(not a question)", Scope(context=[llm_string, messages]), is_user_text=False)
    rest = last | {"content": [None if part in texts else part for part in content]}
    return _Asked(question, Scope(context=[llm_string, earlier, rest]))


def _messages(prompt: str) -> list[dict[str, Any]]:
    """A chat model's prompt is its messages as JSON."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        fields = [{"content": "", **message["kwargs"]} for message in json.loads(prompt) if message["lc"]]
        return [{name: value for name, value in message.items() if name not in BOOKKEEPING} for message in fields]
    return []


def _calls_tools(generation: Generation) -> bool:
    message = getattr(generation, "message", None)
    return bool(message and (getattr(message, "tool_calls", None) or message.additional_kwargs.get("function_call")))


def _is_an_answer(generation: Generation) -> bool:
    facts = dict(generation.generation_info or {})
    if isinstance(generation, ChatGeneration):
        facts |= generation.message.response_metadata | generation.message.additional_kwargs
    unfinished = facts.get("refusal") or any(facts.get(name) in UNFINISHED for name in ("finish_reason", "stop_reason"))
    return not unfinished and bool(generation.text or _calls_tools(generation))


def _stored(generation: Generation) -> dict[str, Any]:
    if not isinstance(generation, ChatGeneration):
        return {"text": generation.text, "generation_info": generation.generation_info}
    # With its id, a repeated answer would replace the earlier one in a LangGraph conversation.
    message = message_to_dict(generation.message.model_copy(update={"id": None}))
    return {"message": message, "generation_info": generation.generation_info}


def _plain(value: object) -> object:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _generation(stored: dict[str, Any]) -> Generation:
    if "message" not in stored:
        return Generation(**stored)
    return ChatGeneration(message=messages_from_dict([stored["message"]])[0], generation_info=stored["generation_info"])
