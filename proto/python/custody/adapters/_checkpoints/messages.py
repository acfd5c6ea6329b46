"""LangChain's own message classes, which make up most of a thread."""

from collections.abc import Callable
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


def fingerprint(*messages: Any) -> bytes | None:
    """Digests all that messages now hold, much faster than they can be serialized. Returns None if it cannot."""
    packed = _pack(*messages)
    return packed and sha256(packed).digest()


def copier(message: Any) -> Callable[[], Any] | None:
    """Returns a maker of deep copies of a loaded message as it is now, which is faster than loading it again."""
    if not (packed := _pack(message)):
        return None
    kind, given = type(message), frozenset(message.model_fields_set)

    def copy() -> Any:
        [(_, fields, extra)] = ormsgpack.unpackb(packed)
        made: Any = object.__new__(kind)
        made.__setstate__(
            {
                "__dict__": fields,
                "__pydantic_extra__": extra,
                "__pydantic_fields_set__": set(given),
                "__pydantic_private__": None,
            }
        )
        return made

    return copy


def _pack(*messages: Any) -> bytes | None:
    if not CLASSES.issuperset(map(type, messages)):
        return None
    states = [(type(message).__name__, message.__dict__, message.__pydantic_extra__) for message in messages]
    try:
        return ormsgpack.packb(states, option=_SIMPLE_ONLY)
    except TypeError:
        return None
