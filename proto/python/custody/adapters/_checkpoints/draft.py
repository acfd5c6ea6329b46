"""Divides values into parts, so that what a thread already holds is not stored again."""

import secrets
from collections.abc import Sequence
from hashlib import sha256
from itertools import groupby
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol

from custody.adapters._checkpoints import blocks, messages, pieces
from custody.adapters._checkpoints.names import letters
from custody.adapters._checkpoints.parts import BLOCK, RUN, VALUE, Parts, digest
from custody.adapters._checkpoints.tree import Encoder, Extension, Tree, to_text, unpack
from custody.journal.v1.state_pb2 import StateRecord

_LARGEST_INLINE = 1024
_LARGEST_BLOCK = 2_000_000
_LONGEST_LABEL = 128
_MOST_KEYS = 256
# A run is full at 16 parts, or at 2,048 characters of smaller items.
_RUN_WEIGHT, _PART_WEIGHT = 2048, 128
_RUN_PARTS = _RUN_WEIGHT // _PART_WEIGHT


class _Key(str):
    """A list's entry that is a part, and not a tree."""


class Draft(Encoder):
    """The new parts of one write. The cache learns of them only once they are stored."""

    def __init__(self, parts: Parts) -> None:
        self.records: list[StateRecord] = []
        """Each comes after the parts that it names."""
        self.keys: dict[bytes, str] = {}
        self.oversized_blocks = 0
        self._stored = parts.keys

    def dump(self, value: Any, label: str, serde: SerializerProtocol) -> Tree:
        if type(value) is list and value and type(value[0]) in messages.CLASSES:
            return self._small(self._messages(value, label, serde), label)
        form, data = serde.dumps_typed(value)
        if form in ("null", "bytes", "bytearray"):
            return self.tree(value, label)
        if form != "msgpack":
            raise TypeError(f"a {type(value).__name__} can be stored only as {form}, which redaction cannot read")
        return self.tree(unpack(data), label)

    def tree(self, plain: Any, label: str) -> Tree:
        return self._small(super().tree(plain, label), label)

    def text(self, text: str, label: str) -> Tree:
        if len(text) > pieces.PIECE and len(to_text(text).encode()) > 6 * pieces.PIECE:
            return {"$join": self.sequence([self._small(piece, label) for piece in pieces.cut(text)], "")}
        return self._small(text, label)

    def sequence(self, items: list[Tree], label: str) -> Tree:
        return self._runs([_entry(item) for item in items], label)

    def mapping(self, plain: dict[Any, Any], label: str) -> Tree:
        if blocks.is_from_model(plain):
            rest, hidden = blocks.take_out(plain)
            if hidden:
                value = super().mapping(rest, label)
                return {"$block": self._block(hidden), "bound": blocks.binds_items(hidden), "value": value}
        elif blocks.is_signed(plain):
            hidden = [(["item"], plain)]
            return {"$block": self._block(hidden), "bound": blocks.binds_items(hidden)}
        if len(plain) <= _MOST_KEYS:
            return super().mapping(plain, label)
        pairs = list(plain.items())
        return {"$merge": self.tree([dict(pairs[at : at + _MOST_KEYS]) for at in range(0, len(pairs), _MOST_KEYS)], "")}

    def extension(self, packed: Extension, label: str) -> Tree:
        """A message is always a part, since it will be in a list that grows."""
        fingerprint = sha256(packed.data).digest()
        if key := self._known(fingerprint):
            return {"$ref": key}
        tree = super().extension(packed, label)
        if tree["$"] not in messages.MODULES:
            return tree
        key = self.keys[fingerprint] = self._part(VALUE, tree, "")
        return {"$ref": key}

    def _messages(self, items: list[Any], label: str, serde: SerializerProtocol) -> Tree:
        """Gives what `sequence` would, but recognizes a stored run of messages at once."""
        runs: list[Tree] = []
        for start in range(0, len(items) - _RUN_PARTS + 1, _RUN_PARTS):
            run = items[start : start + _RUN_PARTS]
            if not (fingerprint := messages.fingerprint(*run)):
                break
            if not (key := self._stored.get(fingerprint)):
                key = self._part(RUN, _listed([self._item(item, label, serde) for item in run]), label)
                if fingerprint == messages.fingerprint(*run):
                    self.keys[fingerprint] = key
            runs.append(_Key(key))
        rest = [self._item(item, label, serde) for item in items[len(runs) * _RUN_PARTS :]]
        return self._runs(rest, label, runs)

    def _item(self, item: Any, label: str, serde: SerializerProtocol) -> Tree:
        fingerprint = messages.fingerprint(item)
        if fingerprint and (key := self._stored.get(fingerprint)):
            return _Key(key)
        entry = _entry(self.dump(item, label, serde))
        # Saving runs beside the graph, which may have changed the message meanwhile, as by giving it an id.
        if fingerprint and isinstance(entry, _Key) and fingerprint == messages.fingerprint(item):
            self.keys[fingerprint] = entry
        return entry

    def _runs(self, entries: list[Tree], label: str, earlier: Sequence[Tree] = ()) -> Tree:
        """Stores each full run of entries as a part, and then each full run of those. A longer list reuses them."""
        runs = list(earlier)
        start = weight = 0
        for end, entry in enumerate(entries, 1):
            weight += _PART_WEIGHT if type(entry) is _Key else len(to_text(entry))
            # Redaction reads ["--password", "..."] as a pair.
            is_flag = type(entry) is str and entry.startswith("--") and weight < 2 * _RUN_WEIGHT
            if weight >= _RUN_WEIGHT and not is_flag:
                runs.append(_Key(self._part(RUN, _listed(entries[start:end]), label)))
                start, weight = end, 0
        return [*(self._runs(runs, label) if runs else []), *_listed(entries[start:])]

    def _small(self, tree: Tree, label: str) -> Tree:
        if isinstance(tree, (str, list, dict)) and len(to_text(tree)) > _LARGEST_INLINE:
            return {"$ref": self._part(VALUE, tree, label)}
        return tree

    def _part(self, kind: str, tree: Tree, label: str) -> str:
        """The label goes along, so that redaction still sees `password` beside its value."""
        label = label.lstrip("$") if len(label) <= _LONGEST_LABEL else ""
        return self._add(StateRecord(key=kind, text=to_text({label: tree})))

    def _block(self, hidden: blocks.Hidden) -> str:
        return self._add(StateRecord(key=BLOCK, block=blocks.seal(hidden)))

    def _add(self, record: StateRecord) -> str:
        """Takes a record whose key is only its kind."""
        content = digest(record)
        if key := self._known(content):
            return key
        record.key = self.keys[content] = record.key + letters(secrets.randbits(128), 13)
        if record.block.ByteSize() > _LARGEST_BLOCK:
            self.oversized_blocks += 1
        else:
            self.records.append(record)
        return record.key

    def _known(self, content: bytes) -> str | None:
        return self._stored.get(content) or self.keys.get(content)


def _entry(tree: Tree) -> Tree:
    return _Key(tree["$ref"]) if isinstance(tree, dict) and "$ref" in tree else tree


def _listed(entries: list[Tree]) -> list[Tree]:
    listed: list[Tree] = []
    for kind, group in groupby(entries, type):
        alike = list(group)
        listed += [{"$items": " ".join(alike)}] if kind is _Key else alike
    return listed
