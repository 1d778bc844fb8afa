"""Streams of the Responses API: the answer in one, and an answer as one."""

from collections.abc import Iterator

from pipeline.protocols.base import Assembler, Json
from pipeline.protocols.sse import event

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
# For each kind of call: the field that is streamed, and the name of its events.
CALL_FIELDS = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}
Events = Iterator[tuple[str, Json]]


class ResponseAssembler(Assembler):
    """The last event carries the whole response, though some upstreams leave out its output."""

    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._items: list[Json] = []

    def _add(self, data: Json) -> None:
        if data["type"] == "error":
            raise ValueError
        if data["type"] == "response.output_item.done":
            self._items.append(data["item"])
        self._response = data.get("response", self._response)
        self.ended |= data["type"] in LAST_EVENTS

    def _build(self) -> Json:
        return self._response | {"output": self._response.get("output") or self._items}


def replay(answer: Json) -> bytes:
    return b"".join(
        event({"type": f"response.{name}", **fields, "sequence_number": number}, f"response.{name}")
        for number, (name, fields) in enumerate(_events(answer))
    )


def _events(answer: Json) -> Events:
    started: Json = answer | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield "created", {"response": started}
    yield "in_progress", {"response": started}
    for index, item in enumerate(answer["output"]):
        place = {"output_index": index, "item_id": item.get("id")}
        empty, inner = _in_pieces(item, place)
        yield "output_item.added", {"output_index": index, "item": item | empty}
        yield from inner
        yield "output_item.done", {"output_index": index, "item": item}
    yield answer["status"], {"response": answer}


def _in_pieces(item: Json, place: Json) -> tuple[Json, list[tuple[str, Json]]]:
    """The fields that start empty, and the events that fill them."""
    if item["type"] == "message":
        parts = _parts(item["content"], place, "content", "content_part", "output_text")
        return {"content": [], "status": "in_progress"}, list(parts)
    if item["type"] == "reasoning":
        parts = _parts(item.get("summary") or [], place, "summary", "reasoning_summary_part", "reasoning_summary_text")
        return {"summary": []}, list(parts)
    if item["type"] in CALL_FIELDS:
        field, name = CALL_FIELDS[item["type"]]
        return {field: ""}, [
            (f"{name}.delta", place | {"delta": item[field]}),
            (f"{name}.done", place | {field: item[field]}),
        ]
    return {}, []


def _parts(parts: list[Json], place: Json, field: str, part_event: str, text_event: str) -> Events:
    for index, part in enumerate(parts):
        at, odds = place | {f"{field}_index": index}, {"logprobs": part.get("logprobs") or []}
        yield f"{part_event}.added", at | {"part": part | {"text": ""}}
        yield f"{text_event}.delta", at | odds | {"delta": part["text"]}
        yield f"{text_event}.done", at | odds | {"text": part["text"]}
        yield f"{part_event}.done", at | {"part": part}
