"""Stores drafts: first their files, then their entries, and last their blocks."""

import grpc

from custody import Caller, CustodyError
from custody.adapters._session.batches import batches
from custody.adapters._session.blocks import Blocks
from custody.adapters._session.conversation import is_claim
from custody.adapters._session.draft import Draft, blocks_of
from custody.adapters._session.encode import to_entry
from custody.adapters._session.entries import Entries
from custody.adapters._session.files import Files
from custody.adapters._session.shape import kind_of
from custody.journal.v1.entry_pb2 import Entry

# So much base64 fits in an entry, with room for the rest of its item.
_MOST_INLINE_BYTES = 1_400_000
# After these the entries were certainly not stored.
_REFUSALS = {
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.PERMISSION_DENIED,
}


class Append:
    """One call of `add_items`."""

    def __init__(self, caller: Caller, conversation_id: str, speaker: str) -> None:
        self._entries, self._blocks = Entries(caller, conversation_id), Blocks(caller, conversation_id)
        self._files, self._is_claim = Files(caller), is_claim(caller)
        self._speaker, self._attach = speaker, True

    async def run(self, drafts: list[Draft], basis: str) -> None:
        try:
            for draft in drafts:
                await self._upload(draft)
            groups = batches(drafts, lambda draft: self._entry(draft).ByteSize())
            # One append is all or nothing. Of several, each is checked before the first is made.
            for group in groups[1:]:
                await self._send(group, validate_only=True)
            for group in groups:
                await self._send(group)
        except CustodyError as error:
            if error.code() in _REFUSALS:
                for file in (file for draft in drafts if not draft.sequence for file in draft.files):
                    await self._files.discard(file)
            raise
        await self._blocks.write(blocks_of(drafts), basis)

    async def _upload(self, draft: Draft) -> None:
        # A later run cannot read an artifact that is not attached, so a claim leaves a tool's files inline if they fit.
        is_private = draft.item is not None and kind_of(draft.item) != "message"
        if self._is_claim and is_private and sum(len(file.data) for file in draft.files) <= _MOST_INLINE_BYTES:
            return
        for file in draft.files:
            await self._files.upload(file)

    async def _send(self, drafts: list[Draft], validate_only: bool = False) -> None:
        while True:
            entries = [self._entry(draft) for draft in drafts]
            try:
                reply = await self._entries.append(entries, validate_only=validate_only)
                break
            except CustodyError as error:
                if error.reason == "PROFILE_FORBIDS" and self._attach and any(draft.files for draft in drafts):
                    self._attach = False
                elif error.reason != "EARLIER_ENTRY_MISSING" or not await self._mark_unpaired(drafts, entries):
                    raise
        if not validate_only:
            for draft, appended in zip(drafts, reply.entries, strict=True):
                draft.sequence = appended.sequence

    async def _mark_unpaired(self, drafts: list[Draft], entries: list[Entry]) -> bool:
        """Marks the outputs that have no call, which the journal refuses as results. Returns whether there were any."""
        called = {
            entry.tool_call.call_id
            async for entry in self._entries.latest_first(all_branches=True)
            if not entry.tool_call.withheld
        }
        found = False
        for draft, entry in zip(drafts, entries, strict=True):
            called.add(entry.tool_call.call_id)
            if entry.HasField("tool_result") and entry.tool_result.call_id not in called:
                draft.unpaired = found = True
        return found

    def _entry(self, draft: Draft) -> Entry:
        return to_entry(draft, self._speaker, self._attach)
