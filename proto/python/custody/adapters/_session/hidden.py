"""Finds a model's hidden reasoning in items, in each form that the SDK gives it."""

from dataclasses import dataclass, field
from typing import Any

from custody.adapters._session.shape import Item, Path, find, kind_of, parts_of, take

_FIELDS = {
    "encrypted_content",
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "thinking_blocks",
    "thought_signature",
    "thought_signatures",
}
_PROVIDERS_FIELDS = {"provider_data", "provider_specific_fields", "extra_content", "google"}
_PARTS = ("reasoning", "reasoning_text", "redacted_thinking", "thinking")
# LiteLLM can put Gemini's signature at the end of a call's id, after this.
SIGNED_ID = "__thought__"


@dataclass
class Hidden:
    """What one entry's block holds."""

    before: list[Item] = field(default_factory=list)
    """The items of reasoning that come just before the entry's item."""
    fields: list[Item] = field(default_factory=list)
    """Each has a path `at` in the entry's item, and what to `set` in the object there, or a `part` to put there."""

    def __bool__(self) -> bool:
        return bool(self.before or self.fields)


def is_hidden(item: Item) -> bool:
    """Returns whether all of the item is hidden. A compaction is, since it is a ciphertext of the history."""
    kind = kind_of(item)
    return kind == "reasoning" or (bool(item.get("encrypted_content")) and kind not in ("message", "function_call"))


def take_fields(item: Item) -> list[Item]:
    """Removes what is hidden from an item that is otherwise visible, and returns it."""
    taken = _take_named(item, [])
    for path, part in parts_of(item, "content"):
        if part.get("type") in _PARTS or part.get("encrypted_content"):
            taken.append({"at": path, "part": take(item, path)})
            continue
        taken += _take_named(part, path)
        if isinstance(logprobs := part.get("logprobs"), list) and logprobs:
            # These spell the text in pieces too small for redaction. With the whole beside them, it can drop the block.
            spelled = "".join(str(each.get("token", "")) for each in logprobs if isinstance(each, dict))
            taken.append({"at": path, "set": {"logprobs": logprobs}, "spelled": spelled})
            part["logprobs"] = []
    if isinstance(call_id := item.get("call_id"), str) and SIGNED_ID in call_id:
        item["call_id"], signature = call_id.split(SIGNED_ID, 1)
        taken.append({"at": [], "signature": signature})
    return taken


def restore_fields(item: Item, taken: list[Item]) -> None:
    for each in taken:
        match each:
            case {"at": [*parent, last], "part": part}:
                find(item, parent)[last] = part
            case {"at": path, "set": values}:
                find(item, path).update(values)
            case {"signature": signature}:
                item["call_id"] += SIGNED_ID + signature


def _take_named(holder: dict[str, Any], path: Path) -> list[Item]:
    values = {name: holder.pop(name) for name in list(holder) if name in _FIELDS and holder[name]}
    taken = [{"at": path, "set": values}] if values else []
    for name, inner in holder.items():
        if name in _PROVIDERS_FIELDS and isinstance(inner, dict):
            taken += _take_named(inner, [*path, name])
    return taken
