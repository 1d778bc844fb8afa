"""The list of messages that every chat API has: its question, and the rest."""

from collections.abc import Iterator
from typing import Any

from pipeline.errors import RequestError
from pipeline.keys import PlainRequest
from pipeline.protocols.base import Json

PROMPT_CACHE_HINTS = ("prompt_cache_breakpoint", "cache_control")
SYSTEM_ROLES = ("system", "developer")


class Conversation:
    def __init__(self, messages: object, field: str, text_type: str = "text") -> None:
        if not isinstance(messages, list) or not messages:
            raise RequestError(f"`{field}` is required, and must be a list that is not empty.", param=field)
        self._text_type = text_type
        self.messages = [self._normal(message, field, at) for at, message in enumerate(messages)]
        self.attachments = [part for part in self.parts() if not self._is_text(part)]
        last = self.messages[-1]
        parts = last.get("content") or [] if last.get("role") == "user" else []
        texts = [part for part in parts if self._is_text(part)] if self.attachments else parts
        self.question = "\n\n".join([part["text"] for part in texts])
        self.context = self.messages
        if self.question:
            blanked = [{**part, "text": None} if texts is parts or self._is_text(part) else part for part in parts]
            self.context = [*self.messages[:-1], {**last, "content": blanked}]

    def parts(self) -> Iterator[Json]:
        for message in self.messages:
            yield from message.get("content") or ()

    def system_turns(self, system: object) -> list[Json]:
        """A system prompt that its API keeps apart from the messages, as one of them."""
        return [self._normal({"role": "system", "content": system}, "system", 0)] if system else []

    def plain(self, system: object, stops: object, max_tokens: object) -> PlainRequest | None:
        """The request as warmed entries see it, if it is one turn of text after at most a system prompt."""
        if not self.question or self.attachments or len(self.messages) + bool(system) > 2:
            return None
        text = ""
        for turn in self.system_turns(system) or self.messages[:-1]:
            parts = turn.get("content") or ()
            if turn.get("role") not in SYSTEM_ROLES or not all(map(self._is_text, parts)):
                return None
            text = "\n\n".join(part["text"] for part in parts)
        stop_list = [stops] if isinstance(stops, str) else stops or []
        if not isinstance(stop_list, list) or not (max_tokens is None or isinstance(max_tokens, int)):
            return None
        return PlainRequest(text.strip(), tuple(map(str, stop_list)), max_tokens)

    def _is_text(self, part: Json) -> bool:
        return part.get("type") == self._text_type and isinstance(part.get("text"), str)

    def _normal(self, message: Any, field: str, at: int) -> Json:
        if not isinstance(message, dict) or not isinstance(message.get("role") or message.get("type"), str):
            raise RequestError(f"`{field}[{at}]` must be an object with a `role`.", param=f"{field}[{at}]")
        content = message.get("content")
        if isinstance(content, str):
            return {**message, "content": [{"type": self._text_type, "text": content}]}
        if isinstance(content, list) and all(isinstance(part, dict) for part in content):
            parts = [{name: part[name] for name in part if name not in PROMPT_CACHE_HINTS} for part in content]
            return {**message, "content": parts}
        if content is None and message.get("role") != "user":
            return message
        place = f"{field}[{at}].content"
        raise RequestError(f"`{place}` must be a string or a list of parts.", param=place)


def field_of(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None
