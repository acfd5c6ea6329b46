"""How a LangGraph item is stored as a keyed memory: its value is the text, as JSON."""

import json
from collections.abc import Sequence
from datetime import UTC, timedelta
from itertools import product
from typing import Any

from langgraph.store.base import GetOp, PutOp, SearchItem, tokenize_path

from custody.retrieval.v1.memory_pb2 import Memory, MemoryKey

_WHOLE_VALUE = "$"


def to_key(op: GetOp | PutOp) -> MemoryKey:
    return MemoryKey(namespace=op.namespace, name=op.key)


def to_memory(put: PutOp, usual_fields: Sequence[str] | None) -> Memory:
    """`usual_fields` are searched if the put names none."""
    memory = Memory(key=to_key(put), text=json.dumps(dict(put.value or {}), ensure_ascii=False, allow_nan=False))
    fields = (usual_fields or [_WHOLE_VALUE]) if put.index is None else put.index
    if not fields:
        memory.unsearched = True
    elif all(field not in (_WHOLE_VALUE, "") for field in fields):
        memory.searched_fields.extend(path for field in fields for path in _paths(field))
    if put.ttl is not None:
        memory.ttl.FromTimedelta(timedelta(minutes=put.ttl))
    return memory


def to_item(memory: Memory, score: float | None = None) -> SearchItem:
    return SearchItem(
        namespace=tuple(memory.key.namespace),
        key=memory.key.name,
        value=to_value(memory),
        created_at=memory.create_time.ToDatetime(UTC),
        updated_at=memory.update_time.ToDatetime(UTC),
        score=score,
    )


def to_value(memory: Memory) -> dict[str, Any]:
    """Reads a memory's value. It may not be JSON, since a person can edit a memory into plain words."""
    try:
        value = json.loads(memory.text)
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"text": memory.text}


def _paths(field: str) -> list[str]:
    """Writes one of LangGraph's paths as Custody's: `a[*].{b,c}` becomes `a.*.b` and `a.*.c`."""
    return [".".join(steps) for steps in product(*map(_choices, tokenize_path(field)))]


def _choices(token: str) -> list[str]:
    if token.startswith("{") and token.endswith("}"):
        return [path for field in token[1:-1].split(",") for path in _paths(field.strip())]
    return [token[1:-1] if token.startswith("[") and token.endswith("]") else token]
