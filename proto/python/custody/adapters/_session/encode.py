"""Turns a draft into an entry."""

import copy
import hashlib
import re
import uuid
from typing import Any

from custody.adapters._session.draft import Draft
from custody.adapters._session.files import one_line
from custody.adapters._session.inline import Inline
from custody.adapters._session.shape import (
    CARRIER,
    PLACEHOLDER,
    ROLE_NAMES,
    SHAPE,
    Item,
    Path,
    Shape,
    kind_of,
    parts_of,
    take,
    to_json,
)
from custody.journal.v1 import entry_pb2 as pb
from custody.journal.v1.resource_pb2 import RESOURCE_KIND_ARTIFACT, Resource

_ROLES = {name: role for role, name in ROLE_NAMES.items()} | {"developer": pb.MESSAGE_ROLE_SYSTEM}
_MESSAGE_ID = re.compile(r"msg_[0-9a-f]{1,128}")
_MOST_ATTACHMENTS = 32
# One more part holds the shape.
_MOST_PARTS = 999
# This leaves room for redaction's markers within an entry's metadata.
_MOST_SHAPE_BYTES = 6000


def to_entry(draft: Draft, speaker: str, attach: bool) -> pb.Entry:
    """Without `attach`, a message's files stay private to its author."""
    if draft.item is None:
        call = pb.ToolCall(call_id=draft.block, name=PLACEHOLDER)
        return pb.Entry(tool_call=call, metadata={SHAPE: Shape(block=draft.block).text()})
    shape = Shape(copy.deepcopy(draft.item), block=draft.block, follows=draft.follows, unpaired=draft.unpaired)
    uploaded = [file for file in draft.files if file.item_id]
    for file in uploaded:
        take(shape.rest, file.path)
        shape.files.append({"at": file.path, "id": file.item_id, "prefix": file.prefix})
    if kind_of(shape.rest) == "message" and str(shape.rest.get("role")) in _ROLES:
        message = _Message(shape, uploaded[:_MOST_ATTACHMENTS] if attach else []).finish(speaker, draft.answer)
        external_id = str(draft.item.get("id"))
        return pb.Entry(message=message, external_id=external_id if _MESSAGE_ID.fullmatch(external_id) else "")
    return _function_entry(shape) or _carrier(shape)


def _call_id_of(item: Item) -> str:
    """Returns the id that pairs the item's entry with another."""
    call_id = item.get("call_id")
    if not isinstance(call_id, str) or not call_id:
        return str(uuid.uuid4())
    return call_id if len(call_id.encode()) <= 128 else hashlib.sha256(call_id.encode()).hexdigest()


def _function_entry(whole: Shape) -> pb.Entry | None:
    shape = copy.copy(whole)
    call_id = _call_id_of(whole.rest)
    match whole.rest:
        case {"type": "function_call", "call_id": str(), "name": str(name), "arguments": str(arguments), **rest} if (
            name not in ("", CARRIER, PLACEHOLDER)
        ):
            entry = pb.Entry(tool_call=pb.ToolCall(call_id=call_id, name=name, arguments=arguments))
        case {"type": "function_call_output", "call_id": str(), "output": output, **rest} if not whole.unpaired:
            shape.parsed = not isinstance(output, str)
            text = to_json(output) if shape.parsed else output
            entry = pb.Entry(tool_result=pb.ToolResult(call_id=call_id, status=pb.TOOL_STATUS_SUCCEEDED, output=text))
        case _:
            return None
    shape.rest = rest if call_id == whole.rest["call_id"] else rest | {"call_id": whole.rest["call_id"]}
    if text := shape.text():
        entry.metadata[SHAPE] = text
    return entry if len(text.encode()) <= _MOST_SHAPE_BYTES else None


def _carrier(shape: Shape) -> pb.Entry:
    """The arguments are the item. If the shape is too large for metadata, they are the shape, which holds the item."""
    item, shape.rest = shape.rest, {}
    call = pb.ToolCall(call_id=_call_id_of(item), name=CARRIER, arguments=to_json(item))
    if len(shape.text().encode()) > _MOST_SHAPE_BYTES:
        shape.rest = item
        call.arguments, shape = shape.text(), Shape(parsed=True)
    return pb.Entry(tool_call=call, metadata={SHAPE: shape.text()} if shape.text() else {})


class _Message:
    """Moves what everyone may read out of a shape, and into a message."""

    def __init__(self, shape: Shape, attached: list[Inline]) -> None:
        self._shape, self._item = shape, shape.rest
        self._attached = {tuple(file.path[:2]): file for file in attached}
        self._message = pb.Message(role=_ROLES[self._item["role"]])

    def finish(self, speaker: str, answer: pb.Answer | None) -> pb.Message:
        message, item, shape = self._message, self._item, self._shape
        message.speaker = speaker if item["role"] == "user" else ""
        if answer is not None and answer.ListFields():
            message.answer.CopyFrom(answer)
        if isinstance(item.get("content"), str):
            is_plain = item.keys() == {"role", "content"} and item["role"] != "developer" and item["content"]
            if is_plain and not (shape.block or shape.follows):
                message.text = item["content"]
                return message
            self._move(["content"], message.parts.add(), "text")
        for path, part in parts_of(item, "content"):
            if len(message.parts) < _MOST_PARTS:
                self._part(path, part)
        message.parts.add(author_only=True, data=pb.DataPart(type=SHAPE, json=shape.text()))
        return message

    def _part(self, path: Path, part: Item) -> None:
        parts = self._message.parts
        match part:
            case {"type": "input_text" | "output_text" | "text", "text": str()}:
                self._move([*path, "text"], parts.add(), "text")
                for inner, annotation in parts_of(part, "annotations"):
                    self._cite([*path, *inner], annotation)
                return
            case {"type": "refusal", "refusal": str()}:
                self._move([*path, "refusal"], parts.add(), "text")
                return
            case _ if file := self._attached.get(tuple(path)):
                resource = Resource(kind=RESOURCE_KIND_ARTIFACT, id=file.item_id)
                shared = parts.add(file=pb.FilePart(item=resource, media_type=file.media_type)).file
            case {"type": "input_image", "image_url": url} if _is_link(url):
                shared = parts.add(file=pb.FilePart(media_type="image/*")).file
                self._move([*path, "image_url"], shared, "uri")
            case {"type": "input_file", "file_url": url} if _is_link(url):
                shared = parts.add().file
                self._move([*path, "file_url"], shared, "uri")
            case _:
                return
        if isinstance(name := part.get("filename"), str) and name == one_line(name):
            self._move([*path, "filename"], shared, "name")

    def _cite(self, path: Path, annotation: Item) -> None:
        title = "title" if "title" in annotation else "filename"
        names = {
            name: to for name, to in {title: "title", "url": "uri"}.items() if isinstance(annotation.get(name), str)
        }
        if names:
            citation = self._message.citations.add()
            for name, to in names.items():
                self._move([*path, name], citation, to)

    def _move(self, path: Path, target: pb.Part | pb.FilePart | pb.Citation, name: str) -> None:
        """Moves a text into a field of the latest part or citation."""
        setattr(target, name, take(self._item, path))
        if isinstance(target, pb.Citation):
            self._shape.slots.append({"at": path, "citation": len(self._message.citations) - 1, "field": name})
        else:
            self._shape.slots.append({"at": path, "part": len(self._message.parts) - 1, "field": name})


def _is_link(url: Any) -> bool:
    return isinstance(url, str) and url.startswith(("https://", "http://"))
