"""Turns an entry into an item."""

import json
from dataclasses import dataclass
from typing import Self

from custody.adapters._session.files import Files
from custody.adapters._session.hidden import Hidden, restore_fields
from custody.adapters._session.shape import CARRIER, PLACEHOLDER, ROLE_NAMES, Item, Shape, put
from custody.journal.v1 import entry_pb2 as pb

SUMMARY_LABEL = "[summary of earlier messages]\n"
_PICTURES = {"image/gif", "image/jpeg", "image/png", "image/webp"}
# A model's API refuses a whole request for one file that it cannot take, and anyone in a room can attach anything.
_MOST_SHARED_BYTES = 20 << 20


@dataclass
class Stored:
    """An entry that a model is shown."""

    entry: pb.Entry
    shape: Shape

    @classmethod
    def of(cls, entry: pb.Entry) -> Self | None:
        """Returns None for a retraction or its target, a summary, and what only another member may read."""
        message, kind = entry.message, entry.WhichOneof("content")
        if (
            entry.retracted
            or kind in (None, "retraction", "summary")
            or entry.tool_call.withheld
            or entry.tool_result.withheld
        ):
            return None
        shape = Shape.of(entry)
        if entry.tool_call.name == CARRIER and shape.parsed:
            shape = Shape.parse(entry.tool_call.arguments)
        elif entry.tool_call.name == CARRIER:
            shape.rest = json.loads(entry.tool_call.arguments)
        is_blank = kind == "message" and not (shape.rest or message.text or _shared_files(message))
        return None if is_blank else cls(entry, shape)

    async def item(self, hidden: Hidden | None, files: Files) -> Item | None:
        """Returns None for a placeholder, and for an item that is nothing without a file that is gone."""
        entry, item = self.entry, self.shape.rest
        call, result = entry.tool_call, entry.tool_result
        if entry.HasField("summary"):
            return {"role": "user", "content": SUMMARY_LABEL + entry.summary.text}
        if entry.HasField("message") and not item:
            return await _plain_message(entry.message, files)
        if call.name == PLACEHOLDER:
            return None
        if entry.HasField("tool_result"):
            output = json.loads(result.output) if self.shape.parsed else result.output
            item = {"type": "function_call_output", "call_id": result.call_id, "output": output} | item
        elif call.name not in ("", CARRIER):
            item = {
                "type": "function_call",
                "call_id": call.call_id,
                "name": call.name,
                "arguments": call.arguments,
            } | item
        for slot in self.shape.slots:
            put(item, slot["at"], _text_for(slot, entry.message))
        if hidden is not None:
            restore_fields(item, hidden.fields)
        for file in self.shape.files:
            if (data := await files.download(file["id"], 1)) is not None:
                put(item, file["at"], file["prefix"] + data)
            elif len(file["at"]) > 2:
                put(item, file["at"][:2], _mention(""))
            else:
                return None
        if hidden is None and self.shape.block and isinstance(item.get("content"), list):
            item["content"] = [part for part in item["content"] if part is not None]
        return item


def _text_for(slot: Item, message: pb.Message) -> str:
    if "citation" in slot:
        return str(getattr(message.citations[slot["citation"]], slot["field"]))
    part = message.parts[slot["part"]]
    return str(getattr(part if slot["field"] == "text" else part.file, slot["field"]))


def _shared_files(message: pb.Message) -> bool:
    return any(part.HasField("file") and not part.author_only for part in message.parts)


async def _plain_message(message: pb.Message, files: Files) -> Item:
    """Reads a message that has no shape: another member's, or one that another program wrote."""
    role = ROLE_NAMES[message.role]
    if role != "user" or not _shared_files(message):
        return {"role": role, "content": message.text}
    content = [
        await _file_part(part.file, files) if part.HasField("file") else {"type": "input_text", "text": part.text}
        for part in message.parts
        if not part.author_only and not part.HasField("data")
    ]
    return {"role": role, "content": content}


async def _file_part(file: pb.FilePart, files: Files) -> Item:
    is_picture = file.media_type in _PICTURES
    if file.uri:
        if file.uri.startswith(("https://", "http://")) and (is_picture or file.media_type == "image/*"):
            return {"type": "input_image", "image_url": file.uri, "detail": "auto"}
        return _mention(file.uri)
    is_readable = is_picture or file.media_type == "application/pdf"
    if not is_readable or not (data := await files.download(file.item.id, file.item.revision, _MOST_SHARED_BYTES)):
        return _mention(file.name)
    url = f"data:{file.media_type};base64,{data}"
    if is_picture:
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    return {"type": "input_file", "file_data": url, "filename": file.name or "file.pdf"}


def _mention(name: str) -> Item:
    return {"type": "input_text", "text": f"[a file that is not shown{name and ': ' + name}]"}
