"""The stages that a look-up calls, whether behind Serve handles or in the same process."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple, Protocol


class SearchRequest(NamedTuple):
    vector: bytes
    scopes: tuple[bytes, ...]
    top_k: int
    floor: float
    seen_seq: int  # the newest change that the caller knows of in these scopes


class Neighbour(NamedTuple):
    similarity: float
    entry_id: int


class Index(Protocol):
    """One replica of one shard."""

    def start(self) -> None:
        """Begins to follow the store."""

    async def search(self, requests: Sequence[SearchRequest]) -> list[list[Neighbour]]: ...

    def status(self) -> dict[str, int]: ...


class Overview(Protocol):
    """The deployments, by name."""

    replicas: Mapping[str, int]  # how many were running a moment ago

    async def statuses(self) -> Mapping[str, Mapping[str, int] | None]:
        """What one replica of each reports, or None if none answers."""


# A packed vector, or None for text that the model cannot read whole.
Embed = Callable[[str], Awaitable[bytes | None]]
# The top k of each scope.
Search = Callable[[SearchRequest], Awaitable[list[Neighbour]]]
# "Same answer" and "same intent" from 0 to 1, or None for a pair that the model cannot read whole.
Evaluate = Callable[[tuple[str, str]], Awaitable[tuple[float, float] | None]]
