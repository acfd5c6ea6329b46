"""Moves files to and from the Library."""

import asyncio
import base64
import contextlib
import uuid
from collections.abc import Iterator

from custody import Caller, CustodyError
from custody._call import _is_transient
from custody.adapters._session.inline import Inline
from custody.journal.v1 import library_pb2 as pb
from custody.journal.v1.item_pb2 import ItemSelector
from custody.journal.v1.library_pb2_grpc import LibraryServiceStub
from custody.journal.v1.resource_pb2 import RESOURCE_KIND_ARTIFACT

_PIECE = 1 << 20
_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6)
_AT_ONCE = 4
_FORBIDDEN = {"NOT_GRANTED", "PROFILE_FORBIDS"}
_UNREADABLE = _FORBIDDEN | {"ITEM_NOT_FOUND", "REVISION_NOT_GRANTED", "ROOM_LACKS_ACCESS"}


class Files:
    """Make one for each operation of a session, since it belongs to one event loop."""

    def __init__(self, caller: Caller) -> None:
        self._library = LibraryServiceStub(caller.aio)
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def upload(self, file: Inline) -> None:
        """Sets the file's `item_id`, unless the caller is a claim that may not make artifacts."""
        header = pb.UploadHeader(
            request_id=str(uuid.uuid4()),
            kind=RESOURCE_KIND_ARTIFACT,
            title=one_line(file.name) or "Attachment",
            media_type=file.media_type,
            size_bytes=len(file.data),
        )
        for pause in (*_PAUSES, None):
            try:
                file.item_id = (await self._library.UploadItem(_pieces(header, file.data))).item.id
                return
            except CustodyError as error:
                if error.reason in _FORBIDDEN:
                    return
                if pause is None or not _is_transient(error):
                    raise
                await asyncio.sleep(max(pause, error.retry_delay))

    async def discard(self, file: Inline) -> None:
        """Removes an upload that no entry came to name. A claim cannot."""
        if file.item_id:
            with contextlib.suppress(CustodyError):
                await self._library.DeleteItem(pb.DeleteItemRequest(item_id=file.item_id))

    async def download(self, item_id: str, version: int, most_bytes: int | None = None) -> str | None:
        """Returns the file in base64, or None if it is gone, closed to the caller, or too large."""
        request = pb.DownloadItemRequest(item=ItemSelector(item_id=item_id, version=version))
        data = bytearray()
        async with self._turns:
            stream = self._library.DownloadItem(request)
            try:
                async for piece in stream:
                    if most_bytes is not None and piece.item.version.size_bytes > most_bytes:
                        stream.cancel()
                        return None
                    data += piece.data
            except CustodyError as error:
                if error.reason not in _UNREADABLE:
                    raise
                return None
        return base64.b64encode(data).decode()


def one_line(name: str) -> str:
    """Returns a name that the journal accepts, which may be empty. One that is too long is not cut through a secret."""
    line = "".join(letter if letter.isprintable() else " " for letter in name).strip()
    return line if len(line.encode()) <= 512 else ""


def _pieces(header: pb.UploadHeader, data: bytes) -> Iterator[pb.UploadItemRequest]:
    for start in range(0, len(data), _PIECE):
        end = start + _PIECE
        yield pb.UploadItemRequest(header=None if start else header, data=data[start:end], last=end >= len(data))
