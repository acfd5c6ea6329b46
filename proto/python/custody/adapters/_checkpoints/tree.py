"""Turns the MessagePack of LangGraph's serializer into readable JSON, and back.

That serializer still decides what can be stored, and which classes may be built on loading. Here a value is either
*plain*, as MessagePack has it, or a *tree*, which is JSON. What JSON lacks becomes an object with a tag under `$`.
Its content goes under `value`, which redaction reads as belonging to the key of the object.
"""

import base64
import json
import math
from dataclasses import dataclass
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.jsonplus import EXT_NUMPY_ARRAY, EXT_PYDANTIC_V2

from custody.adapters._checkpoints import arrays, binary, messages

Tree = Any

_SECRET_CLASSES = ("SecretStr", "SecretBytes")


@dataclass(frozen=True)
class Extension:
    """An object that LangGraph's serializer has packed."""

    code: int
    data: bytes


def unpack(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=Extension, option=ormsgpack.OPT_NON_STR_KEYS)


def pack(plain: Any) -> bytes:
    return ormsgpack.packb(plain, option=ormsgpack.OPT_NON_STR_KEYS)


to_text = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def only(labelled: dict[str, Any]) -> Any:
    """Returns the value of an object that has one key, which redaction may have changed."""
    [value] = labelled.values()
    return value


class Encoder:
    """Makes trees. Each method's `label` is the key that redaction would read as the value's name."""

    def tree(self, plain: Any, label: str) -> Tree:
        match plain:
            case str():
                return self.string(plain, label)
            case dict():
                return self.mapping(plain, label)
            case list() | tuple():
                return self.sequence([self.tree(item, label) for item in plain], label)
            case Extension():
                return self.extension(plain, label)
            case bytes():
                return self._bytes(plain, label)
            case bytearray():
                return {"value": self._bytes(bytes(plain), label), "$": "bytearray"}
            case float() if not math.isfinite(plain):
                return {"float": repr(plain), "$": "float"}
        return plain

    def text(self, text: str, label: str) -> Tree:
        return text

    def string(self, text: str, label: str) -> Tree:
        if file := binary.inline_file(text):
            return {"prefix": file[0], "letters": self.text(binary.to_letters(file[1]), ""), "$": "base64"}
        return self.text(text, label)

    def sequence(self, items: list[Tree], label: str) -> Tree:
        return items

    def mapping(self, plain: dict[Any, Any], label: str) -> Tree:
        tree = {}
        for key, value in plain.items():
            name = _escape(key)
            if name.lower() == "value":
                # As in {"name": "DB_PASSWORD", "value": ...}.
                sibling = plain.get("name", plain.get("key"))
                tree[name] = self.tree(value, sibling if isinstance(sibling, str) else label)
            else:
                tree[name] = self.tree(value, name)
        return tree

    def extension(self, packed: Extension, label: str) -> Tree:
        content = unpack(packed.data)
        if packed.code == EXT_NUMPY_ARRAY:
            *form, data = content
            items = self.tree(arrays.to_texts(form[0], data), label) if arrays.has_text(form[0]) else self._file(data)
            return {"value": items, "form": form, "$": "array"}
        if packed.code > EXT_PYDANTIC_V2:
            return {"value": self.tree(content, label), "$": str(packed.code)}
        module, name, argument, *method = content
        if messages.MODULES.get(name) == module:
            return {"value": self.mapping(messages.without_defaults(argument), ""), "$": name}
        tag = " ".join([str(packed.code), module, name, *method])
        if name in _SECRET_CLASSES:
            return {"secret": self.tree(argument, "secret"), "$": tag}
        return {"value": self.tree(argument, label), "$": tag}

    def _bytes(self, data: bytes, label: str) -> Tree:
        if decoded := binary.as_text(data):
            return {"value": self.text(decoded[0], label), "encoding": decoded[1], "$": "bytes"}
        return self._file(data)

    def _file(self, data: bytes) -> Tree:
        return {"letters": self.text(binary.to_letters(base64.b64encode(data).decode()), ""), "$": "file"}


class Decoder:
    """Makes plain values, ready for `pack`."""

    def plain(self, tree: Tree) -> Any:
        if isinstance(tree, dict):
            return self.mapping(tree)
        return self.sequence(tree) if isinstance(tree, list) else tree

    def sequence(self, tree: list[Tree]) -> list[Any]:
        return [self.plain(item) for item in tree]

    def mapping(self, tree: dict[str, Tree]) -> Any:
        if "$" not in tree:
            return {_unescape(key): self.plain(value) for key, value in tree.items()}
        value = self.plain(tree.get("value", tree.get("secret")))
        match tree["$"].split(" "):
            case [name] if name in messages.MODULES:
                content = [messages.MODULES[name], name, value, "model_validate_json"]
                return ormsgpack.Ext(EXT_PYDANTIC_V2, pack(content))
            case ["bytes"]:
                return value.encode(tree["encoding"])
            case ["bytearray"]:
                return bytearray(value)
            case ["float"]:
                return float(tree["float"])
            case ["base64"]:
                return tree["prefix"] + binary.from_letters(self.plain(tree["letters"]))
            case ["file"]:
                return base64.b64decode(binary.from_letters(self.plain(tree["letters"])))
            case ["array"]:
                dtype, *layout = tree["form"]
                if arrays.has_text(dtype):
                    dtype, value = arrays.from_texts(dtype, value)
                return ormsgpack.Ext(EXT_NUMPY_ARRAY, pack([dtype, *layout, value]))
            case [code, module, name, *method]:
                return ormsgpack.Ext(int(code), pack([module, name, value, *method]))
        return ormsgpack.Ext(int(tree["$"]), pack(value))


def _escape(key: Any) -> str:
    """Keys that start with one `$` are ours. A key that is not a string is written as `$=` and its tree."""
    if isinstance(key, str):
        return "$" + key if key.startswith("$") else key
    return "$=" + to_text(Encoder().tree(key, ""))


def _unescape(key: str) -> Any:
    if not key.startswith("$="):
        return key.removeprefix("$")
    try:
        return _hashable(Decoder().plain(json.loads(key[2:])))
    except ValueError:  # Redaction has changed it.
        return key[2:]


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key
