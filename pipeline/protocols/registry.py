"""The adapters, by route and by the format that they store."""

import orjson

from pipeline.protocols.base import Adapter
from pipeline.protocols.chat import ChatAdapter
from pipeline.protocols.messages import MessagesAdapter
from pipeline.protocols.responses import ResponsesAdapter

RESPONSES = ResponsesAdapter()
BY_PATH: dict[str, Adapter] = {
    "/chat/completions": ChatAdapter(),
    "/responses": RESPONSES,
    "/messages": MessagesAdapter(),
}
BY_FORMAT = {adapter.name: adapter for adapter in BY_PATH.values()}


def answer_text(answer: bytes, answer_format: str) -> str:
    adapter = BY_FORMAT.get(answer_format)
    return adapter.text_of(orjson.loads(answer)) if adapter else answer.decode()
