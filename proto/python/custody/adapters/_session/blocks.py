"""Keeps hidden reasoning in the member's private state."""

import json
import re
import warnings
from collections.abc import Iterable
from typing import Any

from custody import Caller, CustodyError
from custody.adapters import BlockDropped
from custody.adapters._session.batches import MOST, batches
from custody.adapters._session.hidden import Hidden
from custody.adapters._session.shape import Item, Path, put, to_json
from custody.journal.v1 import state_pb2 as pb
from custody.journal.v1.state_pb2_grpc import StateServiceStub

_SPACE = "openai.responses.blocks"
_SEALED = {"encrypted_content", "signature", "thought_signature", "thought_signatures"}
# Blocks of these types have a ciphertext in `data`.
_SEALED_TYPES = ("reasoning.encrypted", "redacted_thinking")
_BASE64 = re.compile(r"([A-Za-z0-9+/]+|[A-Za-z0-9_-]+)={0,2}")
_CAUSES = {
    pb.DROP_CAUSE_NEEDS_REDACTION: "it holds a credential, or something else that the tenant redacts",
    pb.DROP_CAUSE_TENANT_REFUSES: "the tenant refuses providers' blocks",
}
_MOST_BYTES = 2 << 20


class Blocks:
    def __init__(self, caller: Caller, conversation_id: str) -> None:
        self._state = StateServiceStub(caller.aio)
        self._space = pb.StateSpace(conversation_id=conversation_id, name=_SPACE)

    async def basis(self) -> str:
        """Read this before the entries. A write that gives it fails if any of them has been withdrawn since."""
        return (await self._page(pb.ReadStateRequest(space=self._space, keys=["none"]))).basis

    async def read(self, keys: Iterable[str]) -> dict[str, Hidden]:
        """Leaves out those that were dropped, have expired, or went with an entry."""
        found: dict[str, Hidden] = {}
        for batch in batches(keys):
            request = pb.ReadStateRequest(space=self._space, keys=batch, page_size=MOST)
            while True:
                page = await self._page(request)
                found |= {record.key: _opened(record.block) for record in page.records}
                if not page.next_page_token:
                    break
                request.page_token = page.next_page_token
        return found

    async def write(self, blocks: list[tuple[str, Hidden, int]], basis: str) -> None:
        """Takes each block with its key, and the sequence of the last entry that it could repeat.

        The entries are stored by now, so this warns of a failure. An error would invite adding them twice.
        """
        puts = [
            pb.StatePut(record=pb.StateRecord(key=key, block=_sealed(hidden)), follows_entries=True, last_sequence=last)
            for key, hidden, last in blocks
        ]
        fitting = [each for each in puts if each.record.ByteSize() <= _MOST_BYTES]
        causes = set() if len(fitting) == len(puts) else {"it is too large"}
        for batch in batches(fitting, pb.StatePut.ByteSize):
            try:
                reply = await self._state.WriteState(pb.WriteStateRequest(space=self._space, puts=batch, basis=basis))
                causes |= {_CAUSES.get(each.cause, pb.DropCause.Name(each.cause)) for each in reply.dropped}
            except CustodyError as error:
                causes.add(f"the write failed with {error.reason or error.code().name}")
        for cause in sorted(causes):
            warnings.warn(f"a model's hidden reasoning was not stored: {cause}", BlockDropped, stacklevel=2)

    async def _page(self, request: pb.ReadStateRequest) -> pb.ReadStateResponse:
        try:
            return await self._state.ReadState(request)
        except CustodyError as error:
            # A claim may be allowed to read a conversation, and not its member's state there.
            if error.reason not in ("NOT_GRANTED", "REVISION_NOT_GRANTED"):
                raise
            return pb.ReadStateResponse()


def _sealed(hidden: Hidden) -> pb.ProviderBlock:
    """Moves signatures and ciphertexts out of the readable text."""
    sealed: list[str] = []
    seals: list[Item] = []

    def readable(value: Any, path: Path, is_sealed: bool) -> Any:
        if isinstance(value, dict):
            names = _SEALED | {"data"} if value.get("type") in _SEALED_TYPES else _SEALED
            return {name: readable(inner, [*path, name], name in names) for name, inner in value.items()}
        if isinstance(value, list):
            return [readable(inner, [*path, index], is_sealed) for index, inner in enumerate(value)]
        # The SDK joins Anthropic's signatures with line breaks.
        if is_sealed and isinstance(value, str) and all(map(_BASE64.fullmatch, lines := value.split("\n"))):
            seals.append({"at": path, "from": len(sealed), "to": len(sealed) + len(lines)})
            sealed.extend(lines)
            return None
        return value

    text = to_json(readable(vars(hidden), [], False) | {"seals": seals})
    return pb.ProviderBlock(text=text, sealed=sealed)


def _opened(block: pb.ProviderBlock) -> Hidden:
    stored = json.loads(block.text)
    for seal in stored["seals"]:
        put(stored, seal["at"], "\n".join(block.sealed[seal["from"] : seal["to"]]))
    return Hidden(stored["before"], stored["fields"])
