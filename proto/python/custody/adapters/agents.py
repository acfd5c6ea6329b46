"""A `Session` of the OpenAI Agents SDK that is a conversation in the journal."""

from collections.abc import AsyncIterator
from typing import cast

from agents import SessionSettings, TResponseInputItem

from custody import Caller, CustodyError
from custody.adapters._items import Item, to_entry, to_item, without_orphans
from custody.journal.v1.entries_pb2 import AppendEntriesRequest, ListEntriesRequest
from custody.journal.v1.entries_pb2_grpc import EntryServiceStub
from custody.journal.v1.entry_pb2 import Entry, Retraction

_MOST_ENTRIES = 1000


class JournalSession:
    """The history of one conversation, as its caller may read it. `speaker` names the user in what is added.

    Nothing is rewritten: popping and clearing append retractions, which hide entries from every participant for
    good. Only the conversation's owner can retract another member's entry, and a claim can retract none.
    """

    def __init__(
        self,
        caller: Caller,
        conversation_id: str,
        *,
        speaker: str = "",
        session_settings: SessionSettings | None = None,
    ) -> None:
        self.session_id = conversation_id
        self.session_settings = session_settings
        self._entries = EntryServiceStub(caller.aio)
        self._speaker = speaker

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Returns at most the latest `limit` items, oldest first."""
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        items: list[Item] = []
        if limit != 0:
            async for entry, _ in self._latest_first(_MOST_ENTRIES if limit is None or limit < 0 else limit):
                if (item := to_item(entry)) is not None:
                    items.append(item)
                if len(items) == limit:
                    break
        return cast(list[TResponseInputItem], without_orphans(items[::-1]))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Appends all of the items, or none."""
        if entries := [entry for item in items if (entry := to_entry(item, self._speaker)) is not None]:
            await self._append(entries)

    async def pop_item(self) -> TResponseInputItem | None:
        """Retracts the latest item, and returns it."""
        while True:
            try:
                return cast(TResponseInputItem | None, await self._pop())
            except CustodyError as error:
                if error.reason != "HEAD_MOVED":
                    raise

    async def clear_session(self) -> None:
        """Retracts every entry, a thousand at a time."""
        retractions = [
            _retraction(entry)
            async for entry, _ in self._latest_first(_MOST_ENTRIES)
            if not entry.retracted and not entry.HasField("retraction")
        ]
        for start in range(0, len(retractions), _MOST_ENTRIES):
            await self._append(retractions[start : start + _MOST_ENTRIES])

    async def _pop(self) -> Item | None:
        async for entry, head in self._latest_first(16):
            if (item := to_item(entry)) is not None:
                # `expected_head` keeps two concurrent pops from both returning this item.
                await self._append([_retraction(entry)], expected_head=head)
                return item
        return None

    async def _append(self, entries: list[Entry], expected_head: int | None = None) -> None:
        request = AppendEntriesRequest(conversation_id=self.session_id, entries=entries, expected_head=expected_head)
        await self._entries.AppendEntries(request)

    async def _latest_first(self, first_page: int) -> AsyncIterator[tuple[Entry, int]]:
        """Yields each entry with the conversation's head when the reading began."""
        request = ListEntriesRequest(
            conversation_id=self.session_id, backwards=True, page_size=min(first_page, _MOST_ENTRIES)
        )
        head = 0
        while True:
            page = await self._entries.ListEntries(request)
            head = head or page.head
            for entry in page.entries:
                yield entry, head
            if not page.next_page_token:
                return
            request.page_token, request.page_size = page.next_page_token, _MOST_ENTRIES


def _retraction(entry: Entry) -> Entry:
    return Entry(retraction=Retraction(sequence=entry.sequence))
