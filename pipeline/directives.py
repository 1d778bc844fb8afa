"""What a request's headers ask of the cache."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args
from urllib.parse import unquote_to_bytes

from pipeline.errors import RequestError

Mode = Literal["exact", "strict", "broad"]
MODES: tuple[Mode, ...] = get_args(Mode)
MAX_LABEL_CHARACTERS = 128
MAX_TAGS = 32


@dataclass(slots=True)
class Directives:
    mode: Mode = "strict"
    read: bool = True
    write: bool = True
    only_if_cached: bool = False
    max_age: int | None = None
    ttl: int | None = None
    namespace: str = ""
    question: str | None = None
    tags: tuple[str, ...] = ()


def parse_directives(headers: Mapping[str, str], default_mode: Mode) -> Directives:
    directives = Directives(default_mode)
    if "cache-control" in headers:
        pairs = (part.strip().lower().partition("=") for part in headers["cache-control"].split(","))
        control = {name.strip(): value.strip('" ') for name, _, value in pairs}
        directives.read = "no-cache" not in control
        directives.write = "no-store" not in control
        directives.only_if_cached = "only-if-cached" in control
        if "max-age" in control:
            directives.max_age = _seconds(control["max-age"], "Cache-Control: max-age")
    if "x-cache-mode" in headers:
        mode = headers["x-cache-mode"].strip().lower()
        if mode not in MODES:
            raise RequestError(f"X-Cache-Mode must be one of {', '.join(MODES)}.", param="X-Cache-Mode")
        directives.mode = mode
    if "x-cache-ttl" in headers:
        directives.ttl = _seconds(headers["x-cache-ttl"], "X-Cache-TTL")
        directives.write &= directives.ttl > 0
    if "x-cache-namespace" in headers:
        directives.namespace = label(headers["x-cache-namespace"], "X-Cache-Namespace")
    if "x-cache-tags" in headers:
        directives.tags = tag_labels(headers["x-cache-tags"].split(","), "X-Cache-Tags")
    if "x-cache-question" in headers:
        directives.question = _question(headers["x-cache-question"])
    return directives


def label(value: str, source: str) -> str:
    if len(value) > MAX_LABEL_CHARACTERS or not value.isprintable():
        raise RequestError(f"{source} must be at most {MAX_LABEL_CHARACTERS} printable characters.", param=source)
    return value.strip()


def tag_labels(values: list[str], source: str) -> tuple[str, ...]:
    if len(values) > MAX_TAGS:
        raise RequestError(f"{source} takes at most {MAX_TAGS} tags.", param=source)
    return tuple(sorted({label(value, source) for value in values} - {""}))


def _seconds(value: str, source: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", value.strip()):
        raise RequestError(f"{source} must be a whole number of seconds, of at most 10 digits.", param=source)
    return int(value)


def _question(value: str) -> str:
    try:
        question = unquote_to_bytes(value).decode()
    except UnicodeDecodeError:
        question = ""
    if not question.strip():
        raise RequestError("X-Cache-Question must be a question in percent-encoded UTF-8.", param="X-Cache-Question")
    return question
