"""Bytes and inline files as JSON strings.

Whatever may be text is stored as text, where redaction reads it. Pictures, sounds and the like are spelled in letters
alone, since redaction now and then finds a key in a megabyte of base64 and would corrupt the file.
"""

import base64
import codecs
import re

_MEDIA = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....(?:WEBP|WAVE|AVI )|....ftyp|%PDF-\d|OggS\0|fLaC[\0\x80]"
    rb"|ID3[\x02-\x04]|\xff[\xf2\xf3\xfb]|\x1a\x45\xdf\xa3|II\*\0|MM\0\*|PK\x03\x04|\x1f\x8b\x08",
    re.DOTALL,
)
_INLINE_FILE = re.compile(r"(data:[\w.+/-]{1,100};base64,)?([A-Za-z0-9+/]{256,}={0,2})")
_MARKS = {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_ESCAPES = [(character, "Z" + letter) for character, letter in zip("Z+/=0123456789", "abcdefghijklmn", strict=True)]


def as_text(data: bytes) -> tuple[str, str] | None:
    """Returns the bytes as text, with the name of its encoding, or None if they are a known kind of binary file."""
    if _MEDIA.match(data) and not data.isascii():
        return None
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and len(data) >= 8 and data[1::2].count(0) == len(data) / 2:
        encoding = "utf-16-le"
    try:
        return data.decode(encoding), encoding
    except UnicodeDecodeError:
        return data.decode("latin-1"), "latin-1"


def inline_file(text: str) -> tuple[str, str] | None:
    """If the text is a known kind of binary file in base64, returns its `data:` prefix, if any, and the base64."""
    found = _INLINE_FILE.fullmatch(text)
    if found and _MEDIA.match(base64.b64decode(found[2][:32])):
        return found[1] or "", found[2]
    return None


def to_letters(encoded: str) -> str:
    for character, escape in _ESCAPES:
        encoded = encoded.replace(character, escape)
    return encoded


def from_letters(letters: str) -> str:
    for character, escape in reversed(_ESCAPES):
        letters = letters.replace(escape, character)
    return letters
