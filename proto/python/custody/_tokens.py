"""The messages that carry a secret or a token print as a placeholder, and do not pickle."""

import importlib
import pkgutil
from pathlib import Path
from typing import Any, NoReturn

from google.protobuf import message_factory, text_format
from google.protobuf.message import Message


def seal_messages() -> None:
    """Changes every generated class that can hold one, since a message prints its fields without asking them."""
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], "custody."):
        if module.name.endswith("_pb2"):
            for descriptor in importlib.import_module(module.name).DESCRIPTOR.message_types_by_name.values():
                _seal(descriptor)


def _seal(descriptor: Any) -> None:
    if _can_hold_secret(descriptor, set()):
        generated: Any = message_factory.GetMessageClass(descriptor)
        generated.__str__ = generated.__repr__ = _print
        generated.__reduce__ = generated.__getstate__ = _refuse
    for nested in descriptor.nested_types:
        _seal(nested)


def _is_secret(name: str) -> bool:
    return name == "SecretText" or name.endswith("Token")


def _can_hold_secret(descriptor: Any, seen: set[str]) -> bool:
    seen.add(descriptor.full_name)
    inner = (field.message_type for field in descriptor.fields if field.message_type)
    return _is_secret(descriptor.name) or any(
        _can_hold_secret(each, seen) for each in inner if each.full_name not in seen
    )


def _print(message: Message) -> str:
    def placeholder(part: Message, _indent: int, _one_line: bool) -> str | None:
        return f"{part.DESCRIPTOR.name}(..)" if _is_secret(part.DESCRIPTOR.name) else None

    return text_format.MessageToString(message, message_formatter=placeholder)


def _refuse(message: Message) -> NoReturn:
    raise TypeError(f"a {message.DESCRIPTOR.name} can hold a secret, so it cannot be pickled")
