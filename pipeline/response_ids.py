"""The ids that hits get in the Responses API, which the upstream has never heard of."""

import re
import secrets
from typing import NamedTuple

from pipeline.keys import digest
from pipeline.protocols.base import Json, without

MARK = "_pc_"
_OURS = re.compile(rf"[a-z]+{MARK}([0-9a-f]{{32}})([0-9a-f]{{4}})[0-9a-f]{{8}}")


class OwnId(NamedTuple):
    thread: str  # equal for hits with the same history, which is therefore stored once
    position: int  # of an item in the output


def own_id(value: object) -> OwnId | None:
    parts = _OURS.fullmatch(value) if isinstance(value, str) else None
    return OwnId(parts[1], int(parts[2], 16)) if parts else None


def record_key(tenant: str, name: object) -> bytes:
    """Another tenant's id finds nothing."""
    return digest("response", tenant, name)


def with_own_ids(answer: Json, thread: str) -> Json:
    unique = secrets.token_hex(4)
    output = [
        item | {"id": f"{str(item.get('id') or 'item').partition('_')[0].lower()}{MARK}{thread}{position:04x}{unique}"}
        for position, item in enumerate(answer["output"])
    ]
    return answer | {"id": f"resp{MARK}{thread}0000{unique}", "output": output}


def as_input(item: Json) -> list[Json]:
    """An output item of a hit, as the upstream can take it. Reasoning that only it could fetch is left out."""
    return [] if item.get("type") == "reasoning" and not item.get("encrypted_content") else [without(item, ("id",))]
