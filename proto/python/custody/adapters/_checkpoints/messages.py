"""LangChain's own message classes, which make up most of a thread."""

from hashlib import sha256
from typing import Any

import ormsgpack
from langchain_core.messages import AIMessage, AIMessageChunk, ChatMessage, HumanMessage, SystemMessage, ToolMessage

CLASSES = frozenset({AIMessage, AIMessageChunk, ChatMessage, HumanMessage, SystemMessage, ToolMessage})
MODULES = {kind.__name__: kind.__module__ for kind in CLASSES}

_DEFAULTS: dict[str, object] = {
    "additional_kwargs": {},
    "response_metadata": {},
    "name": None,
    "id": None,
}
_AI_DEFAULTS = _DEFAULTS | {"tool_calls": [], "invalid_tool_calls": [], "usage_metadata": None}
# With these options, and no fallback, packing fails on anything but the simplest types.
_SIMPLE_ONLY = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_UUID
)


def without_defaults(fields: dict[str, Any]) -> dict[str, Any]:
    defaults = _AI_DEFAULTS if fields.get("type") == "ai" else _DEFAULTS
    return {name: value for name, value in fields.items() if name not in defaults or value != defaults[name]}


def fingerprint(message: Any) -> bytes | None:
    """Digests all that a message now holds, much faster than it can be serialized. Returns None if it cannot."""
    kind = type(message)
    if kind not in CLASSES:
        return None
    try:
        packed = ormsgpack.packb((kind.__name__, message.__dict__, message.__pydantic_extra__), option=_SIMPLE_ONLY)
    except TypeError:
        return None
    return sha256(packed).digest()
