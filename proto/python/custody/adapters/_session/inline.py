"""Finds the pictures and files that an item holds as base64."""

import base64
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from custody.adapters._session.shape import Item, Path, parts_of

_DATA_URL = re.compile(r"data:([\w.+-]{1,100}/[\w.+-]{1,100})?(?:;[\w.=-]{1,100}){0,4};base64,", re.ASCII)


@dataclass
class Inline:
    path: Path
    prefix: str
    """What comes before the base64, such as `data:image/png;base64,`."""
    data: bytes
    media_type: str
    name: str
    item_id: str = ""
    """The artifact, once it is uploaded."""


def inline_files(item: Item) -> list[Inline]:
    places: list[tuple[Path, Any]] = [([], item), (["output"], item.get("output"))]
    places += parts_of(item, "content") + parts_of(item, "output")
    return [file for path, part in places for file in _in_part(path, part)]


def _in_part(path: Path, part: Any) -> Iterator[Inline]:
    match part:
        case {"image_url": str(text)} if text.startswith("data:"):
            yield from _decoded([*path, "image_url"], text, "", "")
        case {"type": "input_file", "file_data": str(text)}:
            name = str(part.get("filename") or "")
            yield from _decoded([*path, "file_data"], text, mimetypes.guess_type(name)[0] or "", name)
        case {"type": "input_audio", "input_audio": {"data": str(text)} as audio}:
            media_type = "audio/wav" if audio.get("format") == "wav" else "audio/mpeg"
            yield from _decoded([*path, "input_audio", "data"], text, media_type, "")
        case {"type": "image_generation_call", "result": str(text)}:
            yield from _decoded([*path, "result"], text, f"image/{part.get('output_format') or 'png'}", "")


def _decoded(path: Path, text: str, media_type: str, name: str) -> Iterator[Inline]:
    """Yields nothing unless the text can be made again from its bytes."""
    header = _DATA_URL.match(text)
    prefix = header[0] if header else ""
    try:
        data = base64.b64decode(text[len(prefix) :], validate=True)
    except ValueError:
        return
    if data and prefix + base64.b64encode(data).decode() == text:
        yield Inline(path, prefix, data, (header and header[1]) or media_type, name)
