"""What an adapter provides: request to scope and question, stream to answer, and answer to reply."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from types import NoneType
from typing import Any, NamedTuple

import orjson

from pipeline.errors import RequestError
from pipeline.keys import PlainRequest
from pipeline.protocols.sse import EventParser, event

Json = dict[str, Any]
# What reading a reply of an unexpected shape can raise. Such a reply is passed on, and not stored.
MALFORMED = (KeyError, IndexError, TypeError, AttributeError, ValueError, RecursionError)
MAX_MODEL_CHARACTERS = 2048
ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


@dataclass(slots=True)
class Parsed:
    body: Json
    model: str
    question: str
    context: object  # all else in the body that can change the answer
    end_user: object
    stream: bool
    wire_form: Hashable  # requests with the same key and wire form can be sent the very same bytes
    plain: PlainRequest | None = None
    exact_only: bool = False
    stateful: bool = False
    reads_upstream_state: bool = False

    @property
    def temperature(self) -> float:
        given = self.body.get("temperature")
        return given if isinstance(given, (int, float)) else 1  # every API's default


class Assessment(NamedTuple):
    storable: bool
    exact_only: bool = False
    input_tokens: int = 0
    output_tokens: int = 0


class Assembler(ABC):
    """Builds the plain answer that a stream stands for."""

    def __init__(self) -> None:
        self.ended = False
        self._broken = False
        self._events = EventParser()

    def feed(self, chunk: bytes) -> None:
        for data in self._events.feed(chunk):
            if data == b"[DONE]":
                self.ended = True
            elif not self._broken:
                try:
                    self._add(orjson.loads(data))
                except MALFORMED:
                    self._broken = True

    def answer(self) -> Json | None:
        try:
            return None if self._broken else self._build()
        except MALFORMED:
            return None

    @abstractmethod
    def _add(self, data: Json) -> None: ...

    @abstractmethod
    def _build(self) -> Json: ...


class Adapter(ABC):
    name: str
    api = "openai"

    @abstractmethod
    def parse(self, body: Json) -> Parsed: ...

    @abstractmethod
    def assembler(self) -> Assembler: ...

    @abstractmethod
    def assess(self, answer: Json, request: Parsed) -> Assessment: ...

    @abstractmethod
    def from_text(self, text: str, model: str) -> Json:
        """A warmed answer, as this API would give it."""

    @abstractmethod
    def text_of(self, answer: Json) -> str:
        """What a person would read in an answer."""

    @abstractmethod
    def events(self, answer: Json, request: Parsed) -> bytes: ...

    def for_storage(self, answer: Json) -> Json:
        """The answer without what belongs to its first caller."""
        return answer

    def error(self, error: RequestError) -> Json:
        return openai_error(error)

    def stream_error(self, error: RequestError) -> bytes:
        return event(self.error(error))


def error_type(status: int) -> str:
    return ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")


def openai_error(error: RequestError) -> Json:
    return {
        "error": {"message": str(error), "type": error_type(error.status), "param": error.param, "code": error.code}
    }


def json_object(raw: bytes) -> Json:
    try:
        body = orjson.loads(raw)
    except orjson.JSONDecodeError as error:
        raise RequestError(f"The request body is not valid JSON: {error}", code="invalid_json") from None
    if not isinstance(body, dict):
        raise RequestError("The request body must be a JSON object.", code="invalid_json")
    return body


def required_model(body: Json) -> str:
    model = body.get("model")
    if not isinstance(model, str) or not 0 < len(model) <= MAX_MODEL_CHARACTERS:
        message = f"`model` is required, and must be a string of at most {MAX_MODEL_CHARACTERS:,} characters."
        raise RequestError(message, param="model")
    return model


def wants_stream(body: Json) -> bool:
    if not isinstance(body.get("stream"), (bool, NoneType)):
        raise RequestError("`stream` must be true or false.", param="stream")
    return bool(body.get("stream"))


def without(fields: Mapping[str, Any], left_out: Collection[str]) -> Json:
    """Also makes 1.0 equal 1, since languages write the same setting differently."""
    return {
        name: int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
        for name, value in fields.items()
        if name not in left_out
    }


def token_counts(answer: Json, *names: str) -> list[int]:
    return [int((answer.get("usage") or {}).get(name) or 0) for name in names]


def has_only(body: Json, allowed: Collection[str], as_if_absent: Mapping[str, object]) -> bool:
    others = body.keys() - allowed
    return not others or all(body[name] in (None, as_if_absent.get(name)) for name in others)
