"""Reads and appends one conversation's entries."""

from collections.abc import AsyncIterator

from custody import Caller
from custody.adapters._session.batches import MOST
from custody.adapters._session.decode import Stored
from custody.adapters._session.shape import Shape
from custody.journal.v1 import entries_pb2 as pb
from custody.journal.v1.entries_pb2_grpc import EntryServiceStub
from custody.journal.v1.entry_pb2 import Entry, Retraction

# A summary often ends the reading early, so the first page is not a full one.
_FIRST_PAGE = 250


class Entries:
    """Make one for each operation of a session."""

    def __init__(self, caller: Caller, conversation_id: str) -> None:
        self._stub, self._id = EntryServiceStub(caller.aio), conversation_id
        self.head = 0
        """The conversation's head when the latest reading began."""

    async def latest_first(self, first_page: int = MOST, *, all_branches: bool = False) -> AsyncIterator[Entry]:
        request = pb.ListEntriesRequest(
            conversation_id=self._id, backwards=True, page_size=first_page, branch_sequence=None if all_branches else 0
        )
        while True:
            page = await self._stub.ListEntries(request)
            self.head = self.head if request.page_token else page.head
            for entry in page.entries:
                yield entry
            if not page.next_page_token:
                return
            request.page_token, request.page_size = page.next_page_token, MOST

    async def window(self, limit: int | None) -> list[Stored]:
        """Returns the end of the latest branch, oldest first, with each summary in place of what it covers."""
        found: list[Stored] = []
        summaries: list[Entry] = []
        placed: set[int] = set()
        async for entry in self.latest_first(min(limit or _FIRST_PAGE, _FIRST_PAGE)):
            if entry.HasField("summary") and not entry.retracted:
                first, last = entry.summary.first_sequence, entry.summary.last_sequence
                if not any(_covers(later, first) and _covers(later, last) for later in summaries):
                    summaries.append(entry)
            covering = [summary for summary in summaries if _covers(summary, entry.sequence)]
            for summary in covering:
                if summary.sequence not in placed:
                    placed.add(summary.sequence)
                    found.append(Stored(summary, Shape()))
            if not covering and (stored := Stored.of(entry)):
                found.append(stored)
            if (limit is not None and len(found) >= limit) or any(_covers(summary, 1) for summary in covering):
                break
        return found[::-1]

    async def authors(self) -> dict[str, str]:
        """Returns each author's display name, by their member id."""
        names: dict[str, str] = {}
        request = pb.ListAuthorsRequest(conversation_id=self._id, page_size=MOST)
        while True:
            page = await self._stub.ListAuthors(request)
            names |= {author.member_id: author.display_name for author in page.authors}
            if not page.next_page_token:
                return names
            request.page_token = page.next_page_token

    async def append(
        self, entries: list[Entry], *, expected_head: int | None = None, validate_only: bool = False
    ) -> pb.AppendEntriesResponse:
        request = pb.AppendEntriesRequest(
            conversation_id=self._id, entries=entries, expected_head=expected_head, validate_only=validate_only
        )
        return await self._stub.AppendEntries(request)


def retraction_of(entry: Entry) -> Entry:
    return Entry(retraction=Retraction(sequence=entry.sequence))


def _covers(summary: Entry, sequence: int) -> bool:
    return summary.summary.first_sequence <= sequence <= summary.summary.last_sequence
