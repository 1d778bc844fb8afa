"""Look-up, store, feedback and purge, over the /cache routes."""

import json
import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

import urllib3

log = logging.getLogger("paracache_client")
Mode = Literal["exact", "strict", "broad"]
DEFAULT_URL = "http://127.0.0.1:8000"
CONNECT_SECONDS = 1
REST_SECONDS = 5  # after a time-out, so that a server that hangs does not delay every call
PURGE_SECONDS = 600


class ParacacheError(Exception):
    """The server refused the request. The message says why."""


class UnavailableError(ParacacheError):
    """The server could not be reached, or could not answer just now."""


@dataclass(frozen=True)
class Scope:
    """Everything beside the question that can change the answer. Only equal scopes share entries."""

    model: str = ""
    system: str = ""
    user: str | None = None
    context: object = None  # any JSON


NO_SCOPE = Scope()


@dataclass(frozen=True)
class Hit:
    answer: str
    entry: int
    question: str  # as it was stored
    match: Literal["exact", "semantic"]
    score: float
    age: float


class Client:
    """Safe to share between threads."""

    def __init__(
        self, url: str | None = None, api_key: str | None = None, namespace: str = "", timeout: float = 5
    ) -> None:
        self._url = (url or os.environ.get("PARACACHE_URL") or DEFAULT_URL).rstrip("/").removesuffix("/v1")
        key = api_key or os.environ.get("PARACACHE_API_KEY")
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        self._pool = urllib3.PoolManager(headers=headers, maxsize=32, retries=False)
        self._namespace = namespace
        self._timeout = timeout
        self._resting_until = 0.0

    def lookup(self, question: str, scope: Scope = NO_SCOPE, mode: Mode | None = None) -> Hit | None:
        """None for a miss, and also if the server is unavailable."""
        found = self._if_available("lookup", self._asked(question, scope) | {"mode": mode})
        return Hit(*(found[field.name] for field in fields(Hit))) if found.get("hit") else None

    def store(
        self,
        question: str,
        answer: str,
        scope: Scope = NO_SCOPE,
        ttl: int | None = None,
        tags: Sequence[str] = (),
        exact_only: bool = False,
    ) -> int | None:
        """The entry's id. None if the server is unavailable, or the question is about the present moment."""
        listed = [tags] if isinstance(tags, str) else list(tags)
        entry = {"answer": answer, "ttl": ttl, "tags": listed, "exact_only": exact_only}
        return self._if_available("entries", self._asked(question, scope) | entry).get("entry")

    def feedback(self, entry: int, question: str, correct: bool) -> None:
        """Says whether `entry` was right for `question`. A wrong pairing is never served again."""
        self._call("POST", "feedback", self._timeout, {"entry": entry, "question": question, "correct": correct})

    def purge(self, entry: int | None = None, tag: str | None = None, everything: bool = False) -> int:
        """Deletes this key's entries in this namespace that meet the conditions, and gives their number."""
        conditions = {name: str(value) for name, value in {"id": entry, "tag": tag}.items() if value is not None}
        if not (conditions or everything):
            raise ValueError("Give `entry` or `tag`, or `everything=True`.")
        query = conditions | {"namespace": self._namespace}
        return int(self._call("DELETE", "entries", PURGE_SECONDS, query=query)["deleted"])

    def _asked(self, question: str, scope: Scope) -> dict[str, object]:
        return {"question": question, "namespace": self._namespace, **vars(scope)}

    def _if_available(self, route: str, body: Mapping[str, object]) -> dict[str, Any]:
        if time.monotonic() < self._resting_until:
            return {}
        started = time.monotonic()
        try:
            return self._call("POST", route, self._timeout, body)
        except UnavailableError as error:
            log.warning("%s", error)
            if time.monotonic() - started >= min(CONNECT_SECONDS, self._timeout):
                self._resting_until = time.monotonic() + REST_SECONDS
            return {}

    def _call(
        self,
        method: str,
        route: str,
        seconds: float,
        body: Mapping[str, object] | None = None,
        query: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        url, timeout = f"{self._url}/cache/{route}", urllib3.Timeout(connect=CONNECT_SECONDS, read=seconds)
        try:
            reply = self._pool.request(
                method, url, body=json.dumps(body) if body else None, fields=query, timeout=timeout
            )
            answer = dict(reply.json())
            problem = None if reply.status == 200 else answer["error"]["message"]
        except (urllib3.exceptions.HTTPError, ValueError, KeyError, TypeError) as error:
            raise UnavailableError(f"Paracache at {self._url} is unavailable: {type(error).__name__}.") from None
        if problem:
            raise (UnavailableError if reply.status == 429 or reply.status >= 500 else ParacacheError)(problem)
        return answer
