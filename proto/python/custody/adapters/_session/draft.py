"""Takes items apart, before anything is stored."""

import json
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from custody.adapters._session.hidden import Hidden, is_hidden, take_fields
from custody.adapters._session.inline import Inline, inline_files
from custody.adapters._session.shape import Item, is_models, to_json
from custody.journal.v1.entry_pb2 import Answer


@dataclass
class Draft:
    """What becomes one entry."""

    item: Item | None
    """The item without what is hidden, or None if this only keeps the place of some reasoning."""
    hidden: Hidden
    files: list[Inline] = field(default_factory=list)
    block: str = ""
    follows: str = ""
    unpaired: bool = False
    answer: Answer | None = None
    sequence: int = 0
    """The entry's sequence, once it is appended."""

    @property
    def is_models(self) -> bool:
        return self.item is not None and is_models(self.item)


def drafts_of(items: Iterable[Any]) -> list[Draft]:
    """Works on a copy. Raises TypeError or ValueError if an item is not a JSON object."""
    drafts: list[Draft] = []
    before: list[Item] = []
    for item in json.loads(to_json(list(items)).encode()):
        if not isinstance(item, dict):
            raise TypeError(f"an item is a dictionary, not a {type(item).__name__}")
        if is_hidden(item):
            before.append(item)
            continue
        if before and not is_models(item):
            drafts.append(Draft(None, Hidden(before)))
            before = []
        drafts.append(Draft(item, Hidden(before, take_fields(item)), inline_files(item)))
        before = []
    if before:
        drafts.append(Draft(None, Hidden(before)))

    reasoning = ""
    for draft in drafts:
        draft.block = str(uuid.uuid4()) if draft.hidden else ""
        if not draft.is_models:
            reasoning = ""
        elif draft.hidden.before:
            reasoning = draft.block
        draft.follows = reasoning
    return drafts


def blocks_of(drafts: list[Draft]) -> list[tuple[str, Hidden, int]]:
    """Returns each appended draft's block, with the sequence of the last item that its reasoning led to."""
    last = {draft.follows: draft.sequence for draft in drafts if draft.sequence}
    return [
        (draft.block, draft.hidden, last.get(draft.block, draft.sequence))
        for draft in drafts
        if draft.block and draft.sequence
    ]
