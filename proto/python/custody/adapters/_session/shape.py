"""What an entry keeps, for its author alone, so that its item comes back as it was given."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Self

from custody.adapters._checkpoints import names
from custody.journal.v1 import entry_pb2 as pb

Item = dict[str, Any]
Path = list[str | int]

# The type of a message's data part, or the key in a tool entry's metadata, that holds the shape.
SHAPE = "openai.responses.shape"
# An item that no kind of entry fits is kept as the arguments of a call to this tool.
CARRIER = "openai.responses.item"
# Reasoning is stored with the item that it led to. Where there is none, a call to this tool keeps its place.
PLACEHOLDER = "openai.responses.reasoning"

ROLE_NAMES = {pb.MESSAGE_ROLE_USER: "user", pb.MESSAGE_ROLE_ASSISTANT: "assistant", pb.MESSAGE_ROLE_SYSTEM: "system"}


@dataclass
class Shape:
    rest: Item = field(default_factory=dict)
    """The item, without what is stored elsewhere."""
    slots: list[Item] = field(default_factory=list)
    """Each has a path `at` in the item, and names the `field` of a `part` or `citation` that belongs there."""
    files: list[Item] = field(default_factory=list)
    """Each has a path `at`, the `id` of an artifact, and the `prefix` that goes before its base64."""
    block: str = ""
    """The key of the entry's block."""
    follows: str = ""
    """The key of the block with the reasoning that led to this item."""
    parsed: bool = False
    """True if a result's output is the JSON of the item's output, or a carrier's arguments are the real shape."""
    unpaired: bool = False
    """True for a tool's output that was given without its call."""

    @classmethod
    def of(cls, entry: pb.Entry) -> Self:
        """Trusts only what the reader wrote, since a shape can give an item any role."""
        if entry.HasField("message"):
            own = (part.data for part in entry.message.parts if part.author_only)
            return cls.parse(next((data.json for data in own if data.type == SHAPE), "{}"))
        return cls.parse(entry.metadata.get(SHAPE, "{}"))

    @classmethod
    def parse(cls, text: str) -> Self:
        stored = _respelled(json.loads(text), names.read)
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})

    def text(self) -> str:
        """Returns an empty string if there is nothing to keep."""
        kept = {name: value for name, value in vars(self).items() if value}
        return to_json(_respelled(kept, names.spell)) if kept else ""


def _respelled(shape: Item, change: Callable[[Any], Any]) -> Item:
    """Changes a shape's own ids and positions, which are stored in letters because a pattern can match digits."""
    changed: Item = {name: change(shape[name]) for name in ("block", "follows") if name in shape}
    for name in shape.keys() & {"slots", "files"}:
        changed[name] = [
            {key: value if key == "prefix" else change(value) for key, value in each.items()} for each in shape[name]
        ]
    return shape | changed


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def find(root: Any, path: Path) -> Any:
    for step in path:
        root = root[step]
    return root


def put(root: Any, path: Path, value: Any) -> None:
    find(root, path[:-1])[path[-1]] = value


def take(root: Any, path: Path) -> Any:
    """Returns the value, and leaves None in its place."""
    value = find(root, path)
    put(root, path, None)
    return value


def parts_of(item: Item, name: str) -> list[tuple[Path, Item]]:
    """Returns the objects in the item's list of that name, each with its path."""
    parts = item.get(name)
    if not isinstance(parts, list):
        return []
    return [([name, index], part) for index, part in enumerate(parts) if isinstance(part, dict)]


def kind_of(item: Item) -> str:
    return str(item.get("type") or ("message" if "role" in item else ""))


def is_models(item: Item) -> bool:
    """Returns whether the item is part of a model's response, and not something that the model was told."""
    if kind_of(item) == "message":
        return item.get("role") == "assistant"
    return item.get("execution") == "server" or not kind_of(item).endswith(("_output", "_response"))
