"""NumPy's arrays of fixed-width strings, as lists of texts. Redaction can make an item wider than its array allows."""

_ENCODINGS = {"<U": "utf-32-le", ">U": "utf-32-be", "|S": "latin-1", "|V": "latin-1"}


def has_text(dtype: str) -> bool:
    return dtype[:2] in _ENCODINGS


def to_texts(dtype: str, data: bytes) -> list[str]:
    text, width = data.decode(_ENCODINGS[dtype[:2]]), int(dtype[2:]) or 1
    return [text[at : at + width].rstrip("\0") for at in range(0, len(text), width)]


def from_texts(dtype: str, texts: list[str]) -> tuple[str, bytes]:
    """Returns a dtype that is wide enough, and the array's bytes."""
    width = max([int(dtype[2:]), *map(len, texts)])
    return f"{dtype[:2]}{width}", "".join(text.ljust(width, "\0") for text in texts).encode(_ENCODINGS[dtype[:2]])
