"""The records of checkpoints and of tasks' writes.

A checkpoint's writes sort just after it, so one read backwards gives the latest checkpoint with all of them.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Self

from langgraph.checkpoint.base import WRITES_IDX_MAP

from custody.adapters._checkpoints import names
from custody.adapters._checkpoints.tree import Tree, only, to_text
from custody.journal.v1.state_pb2 import StatePut, StateRecord

ROOT = "c"
DELTA_COUNTERS = "counters_since_delta_snapshot"

_FIELDS = ("v", "ts", "channel_versions", "versions_seen", "updated_channels")
_COUNTERS = ("step", "parents", DELTA_COUNTERS)
_SOURCES = ("input", "loop", "update", "fork")


def namespace_prefix(namespace: str) -> str:
    return f"{ROOT}{names.short_name(namespace, 16) if namespace else ''} "


def checkpoint_key(namespace: str, checkpoint_id: str) -> str:
    return f"{namespace_prefix(namespace)}{checkpoint_id} "


def owner_key(key: str) -> str:
    """Returns the key of the checkpoint to which a root belongs."""
    return key[: key.rindex(" ") + 1]


def divide(checkpoint: Mapping[str, Any], metadata: Mapping[str, Any]) -> tuple[list[Any], list[dict[str, Any]]]:
    """Returns LangGraph's own bookkeeping, and the rest of each argument, which may hold anyone's text."""
    own = {
        name: value
        for name, value in metadata.items()
        if name in _COUNTERS
        or (name == "source" and value in _SOURCES)
        or (name == "run_id" and isinstance(value, str) and names.UUID.fullmatch(value))
    }
    others = [
        {name: value for name, value in checkpoint.items() if name not in (*_FIELDS, "id", "channel_values")},
        {name: value for name, value in metadata.items() if name not in own},
    ]
    return [own, *(checkpoint.get(name, False) for name in _FIELDS)], others


@dataclass(frozen=True)
class Write:
    task_path: str
    task_id: str
    index: int
    channel: str
    value: Tree


@dataclass
class Root:
    """A checkpoint whose values are still trees."""

    namespace: str
    id: str
    parent_id: str | None
    bookkeeping: list[Any]
    others: Tree
    values: dict[str, Tree]
    past: dict[str, Tree] = field(default_factory=dict)
    """For each DeltaChannel, what it needs of the ancestors that have been removed."""
    writes: list[Write] = field(default_factory=list)

    @property
    def key(self) -> str:
        return checkpoint_key(self.namespace, self.id)

    @property
    def fields(self) -> dict[str, Any]:
        """Returns a copy, since LangGraph changes a checkpoint's versions in place."""
        pairs = zip(_FIELDS, deepcopy(self.bookkeeping[1:]), strict=True)
        return {name: value for name, value in pairs if value is not False}

    @property
    def versions(self) -> Mapping[str, Any]:
        return self.bookkeeping[1 + _FIELDS.index("channel_versions")] or {}

    @property
    def own_metadata(self) -> dict[str, Any]:
        return dict(self.bookkeeping[0])

    def put(self) -> StatePut:
        head = names.spell([self.namespace, self.parent_id, *self.bookkeeping])
        text = to_text([head, self.others, _labelled(self.values.items()), _labelled(self.past.items())])
        return StatePut(record=StateRecord(key=self.key, text=text))

    @classmethod
    def parse(cls, record: StateRecord, writes: list[StateRecord]) -> Self:
        head, others, values, past = json.loads(record.text)
        namespace, parent_id, *bookkeeping = names.read(head)
        checkpoint_id = record.key[record.key.index(" ") + 1 : -1]
        values, past = dict(_unlabelled(values)), dict(_unlabelled(past))
        return cls(namespace, checkpoint_id, parent_id, bookkeeping, others, values, past, _parse_writes(writes))


def gather(records: Iterable[StateRecord]) -> Iterator[Root]:
    """Takes roots in descending order. Writes whose checkpoint is not stored are left out."""
    writes: dict[str, list[StateRecord]] = {}
    for record in records:
        owner = owner_key(record.key)
        if record.key == owner:
            yield Root.parse(record, writes.pop(owner, []))
        else:
            writes.setdefault(owner, []).append(record)


def write_puts(owner: str, task_id: str, task_path: str, writes: Sequence[tuple[str, Tree]]) -> list[StatePut]:
    """A task's ordinary writes share a record, and the first to be stored stay. A special one replaces its like."""
    ordinary = {at: write for at, write in enumerate(writes) if write[0] not in WRITES_IDX_MAP}
    special = {WRITES_IDX_MAP[write[0]]: write for write in writes if write[0] in WRITES_IDX_MAP}
    puts = []
    for group in filter(None, [ordinary, *({at: write} for at, write in special.items())]):
        key = owner + names.short_name(f"{task_id} {list(group)}", 13)
        text = to_text([names.spell([task_path, task_id, list(group)]), _labelled(group.values())])
        puts.append(StatePut(record=StateRecord(key=key, text=text), keep_existing=group is ordinary))
    return puts


def _parse_writes(records: list[StateRecord]) -> list[Write]:
    found: dict[tuple[str, int], Write] = {}
    for record in sorted(records, key=lambda record: record.version):
        head, values = json.loads(record.text)
        task_path, task_id, indexes = names.read(head)
        for index, (channel, value) in zip(indexes, _unlabelled(values), strict=True):
            found.setdefault((task_id, index), Write(task_path, task_id, index, channel, value))
    return sorted(found.values(), key=lambda write: (write.task_path, write.task_id, write.index))


def _labelled(values: Iterable[tuple[str, Tree]]) -> list[Tree]:
    """Puts each value under its channel's name, for redaction to see. The name that counts is the one beside it."""
    return [[names.spell(name), {"" if value is None else name.lstrip("$"): value}] for name, value in values]


def _unlabelled(pairs: list[Tree]) -> list[tuple[str, Tree]]:
    return [(names.read(name), only(value)) for name, value in pairs]
