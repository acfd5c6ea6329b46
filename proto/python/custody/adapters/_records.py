"""How a LangGraph item is stored as a memory: its value is the text, as JSON, and its names are in the metadata."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

from langgraph.store.base import PutOp, SearchItem

from custody.retrieval.v1.memory_pb2 import Memory

_DEPTH = "langgraph.depth"
_NAME = "langgraph.name"
SEARCHABLE = {"langgraph.indexed": "yes"}


def under(prefix: tuple[str, ...]) -> dict[str, str]:
    """The metadata that every item below a prefix has, and no other memory."""
    return {"langgraph": "item"} | {_label(at): label for at, label in enumerate(prefix)}


def address(namespace: tuple[str, ...], key: str) -> dict[str, str]:
    """The metadata that only this item has."""
    return under(namespace) | {_DEPTH: str(len(namespace)), _NAME: key}


def to_memory(put: PutOp) -> Memory:
    memory = Memory(
        text=json.dumps(dict(put.value or {}), ensure_ascii=False, allow_nan=False),
        metadata=address(put.namespace, put.key) | ({} if put.index is False else SEARCHABLE),
    )
    if put.ttl is not None:
        memory.expire_time.FromDatetime(datetime.now(UTC) + timedelta(minutes=put.ttl))
    return memory


def to_item(memory: Memory, score: float | None = None) -> SearchItem:
    return SearchItem(
        namespace=tuple(memory.metadata[_label(at)] for at in range(int(memory.metadata[_DEPTH]))),
        key=memory.metadata[_NAME],
        value=_value(memory.text),
        created_at=memory.create_time.ToDatetime(UTC),
        updated_at=memory.update_time.ToDatetime(UTC),
        score=score,
    )


def _label(at: int) -> str:
    return f"langgraph.{at}"


def _value(text: str) -> dict[str, Any]:
    """Reads a memory's value. It may not be JSON, since a person can edit a memory into plain words."""
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"text": text}
