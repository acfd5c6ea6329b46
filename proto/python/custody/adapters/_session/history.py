"""Puts items together again, and mends a history that has lost some."""

import asyncio
from dataclasses import dataclass

from custody.adapters._session.decode import Stored
from custody.adapters._session.files import Files
from custody.adapters._session.hidden import Hidden
from custody.adapters._session.shape import PLACEHOLDER, Item, is_models, kind_of

# OpenAI takes these calls without their ids. Other calls, such as a hosted search, are nothing without one.
_PLAIN_CALLS = {"apply_patch_call", "custom_tool_call", "function_call", "shell_call"}


@dataclass
class Loaded:
    item: Item
    source: Stored
    is_reasoning: bool = False
    after_lost_placeholder: bool = False


async def load(window: list[Stored], blocks: dict[str, Hidden], files: Files) -> list[Loaded]:
    items = await asyncio.gather(*(stored.item(blocks.get(stored.shape.block), files) for stored in window))
    loaded: list[Loaded] = []
    after_lost_placeholder = False
    for stored, item in zip(window, items, strict=True):
        shape = stored.shape
        before = blocks[shape.block].before if shape.block in blocks else []
        if stored.entry.tool_call.name == PLACEHOLDER:
            after_lost_placeholder = not before
        elif before or item is None or not is_models(item):
            after_lost_placeholder = False
        if item is None and stored.entry.tool_call.name != PLACEHOLDER:
            # OpenAI refuses reasoning that lacks the item that it led to.
            continue
        loaded += [Loaded(each, stored, is_reasoning=True) for each in before]
        if item is not None:
            loaded.append(Loaded(item, stored, after_lost_placeholder=after_lost_placeholder))
    return loaded


def mended(loaded: list[Loaded]) -> list[Loaded]:
    """Returns a history that a model's API accepts. It can begin anywhere, and have lost any of its items."""
    kept: list[Loaded] = []
    reasoning, called = set(), set()
    for each in loaded:
        item, shape = each.item, each.source.shape
        if each.is_reasoning:
            reasoning.add(shape.block)
        elif (each.after_lost_placeholder or (shape.follows and shape.follows not in reasoning)) and not _detach(item):
            continue
        if not kind_of(item).endswith("_call_output"):
            called.add(str(item.get("call_id")))
        elif str(item.get("call_id")) not in called and not shape.unpaired:
            continue
        kept.append(each)
    return kept


def _detach(item: Item) -> bool:
    """OpenAI refuses an id whose reasoning is missing. Removes the id, or returns False if the item needs it."""
    kind = kind_of(item)
    if kind == "message" or kind in _PLAIN_CALLS:
        item.pop("id", None)
    return not (kind.endswith("_call") and "id" in item)
