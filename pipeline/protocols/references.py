"""What a request points at outside itself."""

from typing import NamedTuple

STATE_FIELDS = frozenset("file_id file_ids vector_store_ids container container_id skill_id".split())
OWN_TOOLS = (None, "function", "custom")


class References(NamedTuple):
    can_change: bool  # the answer may differ while the request stays the same
    upstream_state: bool  # it names something that belongs to the upstream account


NONE = References(False, False)


def outside_references(parts: object, tools: object = None) -> References:
    if not (parts or tools):
        return NONE
    listed = tools if isinstance(tools, list) else []
    hosted = [tool for tool in listed if isinstance(tool, dict) and tool.get("type") not in OWN_TOOLS]
    remote = state = False
    unread = [parts, hosted]
    while unread:
        value = unread.pop()
        if isinstance(value, list):
            unread += value
        elif isinstance(value, dict):
            for name, inner in value.items():
                state |= name in STATE_FIELDS and bool(inner) and not isinstance(inner, dict)
                remote |= name.endswith("url") and isinstance(inner, str) and not inner.startswith("data:")
                if name not in ("input", "citations", "annotations"):  # what the model wrote is data
                    unread.append(inner)
    return References(remote or state or bool(hosted), state)
