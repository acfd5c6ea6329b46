"""What one saver knows of a thread's parts, and how it builds values from them."""

import json
import math
import time
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol

from custody.adapters._checkpoints import blocks, messages
from custody.adapters._checkpoints.space import Changed
from custody.adapters._checkpoints.tree import Decoder, Tree, only, pack
from custody.journal.v1.state_pb2 import ProviderBlock, StateRecord

PART, VALUE, RUN, BLOCK = "p", "pv", "pl", "pb"


def references(tree: Tree) -> Iterator[str]:
    """Yields the keys of the parts that a tree names."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            for key, value in node.items():
                if key in ("$ref", "$items", "$block"):
                    yield from value.split()
                elif isinstance(value, (dict, list)):
                    pending.append(value)


def digest(record: StateRecord) -> bytes:
    content = record.block.SerializeToString() if record.HasField("block") else record.text.encode()
    return sha256(record.key[: len(VALUE)].encode() + content).digest()


class Parts(Decoder):
    """A cache, which holds for one basis and one generation. It has only text that the server stored as it is here."""

    def __init__(self) -> None:
        self.keys: dict[bytes, str] = {}
        """The part that stands for some content, by a digest of that content before or after redaction."""
        self.size = 0
        self._trees: dict[str, Tree] = {}
        self._blocks: dict[str, tuple[ProviderBlock, float] | None] = {}
        self._plain: dict[str, Any] = {}
        self._next_expiry = math.inf
        self._copiers: dict[str, Callable[[], Any]] = {}

    def add(self, record: StateRecord) -> None:
        self.size += record.ByteSize()
        self.keys[digest(record)] = record.key
        if record.HasField("block"):
            expiry = record.expire_time.ToNanoseconds() / 1e9
            self._blocks[record.key] = ProviderBlock(text=record.block.text, sealed=record.block.sealed), expiry
            self._next_expiry = min(self._next_expiry, expiry)
        else:
            self._trees[record.key] = only(json.loads(record.text))

    def fetch(self, trees: Tree, read: Callable[[list[str]], Iterable[StateRecord]]) -> None:
        """Reads the parts that the trees need and the cache lacks, one level of references at a time."""
        self._expire()
        seen: set[str] = set()
        while level := {key for key in references(trees) if key not in self._plain} - seen:
            seen |= level
            if missing := [key for key in level if key not in self._trees and key not in self._blocks]:
                for record in read(missing):
                    self.add(record)
            for key in missing:
                if key.startswith(BLOCK):
                    self._blocks.setdefault(key, None)
                elif key not in self._trees:
                    raise Changed
            trees = [self._trees.get(key) for key in level]

    def load(self, tree: Tree, serde: SerializerProtocol) -> Any:
        """Builds new objects from a tree that has been fetched."""
        plain = self.plain(tree)
        if isinstance(plain, bytearray):
            return plain.copy()
        if not isinstance(tree, list) or len(keys := self._item_keys(tree)) != len(plain):
            return serde.loads_typed(("msgpack", pack(plain)))
        items = [copy() if (copy := self._copiers.get(key)) else None for key in keys]
        others = [at for at, item in enumerate(items) if item is None]
        for at, item in zip(others, serde.loads_typed(("msgpack", pack([plain[at] for at in others]))), strict=True):
            items[at] = item
            # The next checkpoint will hold this message again.
            if keys[at] and (copy := messages.copier(item)) and (fingerprint := messages.fingerprint(item)):
                self._copiers[keys[at]], self.keys[fingerprint] = copy, keys[at]
        return items

    def sequence(self, tree: list[Tree]) -> list[Any]:
        items = self._items(tree)
        return blocks.without_gone(items) if blocks.Gone in map(type, items) else items

    def _items(self, tree: list[Tree]) -> list[Any]:
        items: list[Any] = []
        for entry in tree:
            match entry:
                case {"$items": keys}:
                    for key in keys.split():
                        items += self._part(key) if key.startswith(RUN) else [self._part(key)]
                case {"$block": key} if "value" not in entry and not self._blocks[key]:
                    items.append(blocks.Gone(entry["bound"]))
                case _:
                    items.append(self.plain(entry))
        return items

    def mapping(self, tree: dict[str, Tree]) -> Any:
        if "$ref" in tree:
            return self._part(tree["$ref"])
        if "$join" in tree:
            return "".join(self.plain(tree["$join"]))
        if "$merge" in tree:
            return {key: value for piece in self.plain(tree["$merge"]) for key, value in piece.items()}
        if "$block" in tree:
            block = self._blocks[tree["$block"]]
            if "value" not in tree:
                return blocks.put_back({}, block[0])["item"] if block else None
            message = self.plain(tree["value"])
            return blocks.put_back(message, block[0]) if block else blocks.do_without(message, tree["bound"])
        return super().mapping(tree)

    def _part(self, key: str) -> Any:
        if key not in self._plain:
            self._plain[key] = (self._items if key.startswith(RUN) else self.plain)(self._trees[key])
        return self._plain[key]

    def _item_keys(self, tree: list[Tree]) -> list[str]:
        """Returns the key of each item of a list, or "" for one that is not a part."""
        keys: list[str] = []
        for entry in tree:
            for key in entry["$items"].split() if isinstance(entry, dict) and "$items" in entry else [""]:
                if key.startswith(RUN):
                    keys += self._item_keys(self._trees[key])
                else:
                    keys.append(key)
        return keys

    def _expire(self) -> None:
        """Forgets expired blocks, so that the server is asked for them, and all that was built from them."""
        if (now := time.time()) >= self._next_expiry:
            self._blocks = {key: block for key, block in self._blocks.items() if not block or block[1] > now}
            self._next_expiry = min((block[1] for block in self._blocks.values() if block), default=math.inf)
            self._plain.clear()
            self._copiers.clear()
