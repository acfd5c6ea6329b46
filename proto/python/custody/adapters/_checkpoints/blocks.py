"""Takes providers' blocks out of a model's message, and puts them back.

All of one message's blocks are stored as one ProviderBlock, since a provider wants all of them or none. Its text lists
each with the path at which it belongs. Messages here are plain dictionaries, and are never changed in place.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from custody.adapters._checkpoints.tree import Decoder, Encoder, Tree, to_text
from custody.journal.v1.state_pb2 import ProviderBlock

Fields = dict[str, Any]
Hidden = list[tuple[list[str | int], Any]]

_GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"
_OPENAI_CALL_IDS = "__openai_function_call_ids__"
_KWARGS = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks", _GEMINI_SIGNATURES)
_TYPES = ("reasoning", "reasoning_content", "thinking", "redacted_thinking", "function_call_signature")
_SIGNATURES = ("signature", "thought_signature")
_SEALED = (*_SIGNATURES, "encrypted_content", "data", "redacted_content", _GEMINI_SIGNATURES)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{16,}={0,2}|[A-Za-z0-9_-]{16,}={0,2}")


@dataclass(frozen=True)
class Gone:
    """Stands in a list for reasoning that was outside any message, and has expired or was dropped."""

    was_bound: bool


def is_from_model(fields: Fields) -> bool:
    """A message is also a dictionary in a graph's input, and inside a pydantic model."""
    speaker = fields.get("role", fields.get("type"))
    return "content" in fields and speaker in ("ai", "assistant", "AIMessageChunk")


def is_signed(item: Fields) -> bool:
    """Whether this is a provider's reasoning wherever it is found. A program's own dictionary has no signature."""
    if not _is_reasoning(item):
        return False
    extras = item["extras"] if isinstance(item.get("extras"), dict) else {}
    is_sealed = any((item | extras).get(name) for name in (*_SIGNATURES, "encrypted_content"))
    return is_sealed or item.get("type") == "redacted_thinking" or str(item.get("id")).startswith("rs_")


def take_out(message: Fields) -> tuple[Fields, Hidden]:
    hidden: Hidden = []
    rest = _without(message, _KWARGS, [], hidden)
    if isinstance(kwargs := message.get("additional_kwargs"), dict):
        rest["additional_kwargs"] = _without(kwargs, _KWARGS, ["additional_kwargs"], hidden)
    if isinstance(content := message["content"], list):
        rest["content"] = []
        for at, item in enumerate(content):
            if _is_reasoning(item):
                hidden.append((["content", at], item))
                continue
            if isinstance(item, dict):
                item = _without(item, _SIGNATURES, ["content", at], hidden)
                if isinstance(item.get("extras"), dict):
                    item["extras"] = _without(item["extras"], _SIGNATURES, ["content", at, "extras"], hidden)
            rest["content"].append(item)
    return rest, hidden


def binds_items(hidden: Hidden) -> bool:
    """Whether this is OpenAI's reasoning, without which it refuses the ids of the items that came with it."""
    return any(isinstance(value, dict) and str(value.get("id")).startswith("rs_") for _, value in hidden)


def seal(hidden: Hidden) -> ProviderBlock:
    sealed: list[str] = []

    def lift(tree: Tree, is_sealed: bool) -> Tree:
        if isinstance(tree, dict):
            return {key: lift(value, is_sealed or key in _SEALED) for key, value in tree.items()}
        if isinstance(tree, list):
            return [lift(item, is_sealed) for item in tree]
        if is_sealed and isinstance(tree, str) and _BASE64.fullmatch(tree):
            sealed.append(tree)
            return {"$sealed": len(sealed) - 1}
        return tree

    pieces = [[path, lift(Encoder().tree(value, ""), path[-1] in _SEALED)] for path, value in hidden]
    return ProviderBlock(text=to_text(pieces), sealed=sealed)


def put_back(message: Fields, block: ProviderBlock) -> Fields:
    pieces = json.loads(block.text, object_hook=lambda it: block.sealed[it["$sealed"]] if "$sealed" in it else it)
    for path, tree in pieces:
        message = _inserted(message, path, Decoder().plain(tree))
    return message


def do_without(message: Fields, was_bound: bool) -> Fields:
    """Returns what a provider accepts of a message whose blocks are gone."""
    message = dict(message)
    if was_bound:
        if isinstance(message["content"], list):
            message["content"] = [_unbound(item) for item in message["content"] if not _is_hosted_call(item)]
        if isinstance(kwargs := message.get("additional_kwargs"), dict):
            message["additional_kwargs"] = _without(kwargs, (_OPENAI_CALL_IDS, "tool_outputs"), [], [])
        if str(message.get("id")).startswith("msg_"):
            # LangChain's older format sends the message's own id as the item's.
            message["id"] = "lc_" + message["id"]
    message["content"] = message["content"] or ""
    return message


def without_gone(items: list[Any]) -> list[Any]:
    """Returns what a provider accepts of a list in which some reasoning is gone."""
    left, was_bound = [], False
    for item in items:
        if isinstance(item, Gone):
            was_bound = item.was_bound
        elif not was_bound or _is_reasoning(item):
            left.append(item)
            was_bound = False
        elif not _is_hosted_call(item):
            left.append(_unbound(item))
    return left


def _without(fields: Fields, names: tuple[str, ...], path: list[str | int], hidden: Hidden) -> Fields:
    taken = [name for name in names if fields.get(name)]
    hidden.extend(([*path, name], fields[name]) for name in taken)
    return {name: value for name, value in fields.items() if name not in taken}


def _is_reasoning(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    if item.get("type") == "non_standard":
        return _is_reasoning(item.get("value"))
    is_compacted = item.get("type") == "compaction" and bool(item.get("encrypted_content"))
    return item.get("type") in _TYPES or item.get("thought") is True or is_compacted


def _is_hosted_call(item: Any) -> bool:
    """A call to one of OpenAI's own tools cannot be sent without its id."""
    if not isinstance(item, dict):
        return False
    kind = str(item.get("type"))
    if kind == "non_standard":
        return _is_hosted_call(item.get("value"))
    is_call = kind.endswith("_call") and kind not in ("tool_call", "invalid_tool_call") and "call_id" not in item
    return is_call or kind == "server_tool_result"


def _unbound(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    if item.get("type") == "non_standard":
        return item | {"value": _unbound(item.get("value"))}
    if isinstance(item.get("extras"), dict):
        item = item | {"extras": _without(item["extras"], ("item_id",), [], [])}
    has_item_id = "call_id" in item or item.get("type") in ("message", "text", "output_text", "refusal")
    return _without(item, ("id",), [], []) if has_item_id else item


def _inserted(holder: Any, path: list[Any], value: Any) -> Any:
    step, *rest = path
    if isinstance(holder, dict):
        return holder | {step: _inserted(holder.get(step, {}), rest, value) if rest else value}
    if rest:
        return [*holder[:step], _inserted(holder[step], rest, value), *holder[step + 1 :]]
    return [*holder[:step], value, *holder[step:]]
