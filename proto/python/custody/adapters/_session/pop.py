"""Retracts a session's latest item."""

from dataclasses import dataclass, field

from custody import Caller, CustodyError
from custody.adapters._session.blocks import Blocks
from custody.adapters._session.decode import Stored
from custody.adapters._session.entries import Entries, retraction_of
from custody.adapters._session.files import Files
from custody.adapters._session.hidden import Hidden
from custody.adapters._session.history import load
from custody.adapters._session.shape import Item


@dataclass
class Leftover:
    """Reasoning that the journal removed along with a popped item, since it could repeat that item.

    The session holds it in memory until the conversation changes, so that a program which pops as many items as it
    added does not go on to retract earlier ones.
    """

    head: int = -1
    popped: Item | None = None
    reasoning: list[Item] = field(default_factory=list)
    """The items that came just before the popped one."""
    blocks: dict[str, Hidden] = field(default_factory=dict)
    """Reasoning that led to both the popped item and earlier ones."""

    def at(self, head: int) -> "Leftover":
        return self if head == self.head else Leftover()


async def pop(caller: Caller, conversation_id: str, leftover: Leftover) -> Item | None:
    """Updates `leftover`."""
    while True:
        try:
            return await _try(caller, conversation_id, leftover)
        except CustodyError as error:
            if error.reason != "HEAD_MOVED":
                raise


async def _try(caller: Caller, conversation_id: str, leftover: Leftover) -> Item | None:
    entries = Entries(caller, conversation_id)
    async for entry in entries.latest_first(16):
        held = leftover.at(entries.head)
        if held.reasoning:
            held.popped = held.reasoning.pop()
            return held.popped
        if (stored := Stored.of(entry)) is None:
            continue
        keys = {stored.shape.block, stored.shape.follows} - {""}
        blocks = await Blocks(caller, conversation_id).read(keys) | held.blocks
        if items := [each.item for each in await load([stored], blocks, Files(caller))]:
            # `expected_head` keeps two concurrent pops from both returning this item.
            reply = await entries.append([retraction_of(entry)], expected_head=entries.head)
            leftover.head, leftover.blocks = reply.head, blocks
            leftover.reasoning, leftover.popped = items[:-1], items[-1]
            return items[-1]
    return None
