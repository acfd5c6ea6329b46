"""Spells LangGraph's bookkeeping so that redaction has no reason to change it.

Otherwise the namespace `get_token:1f0a...` would read as a credential, as would the version of a channel named
`password`, and a tenant's pattern could match the digits of an id. Only ids, counters, times and the names of nodes and
channels are spelled in this way. Values never are.
"""

import json
import re
from hashlib import sha256
from string import ascii_lowercase
from typing import Any

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_TO_SPELL = re.compile(rf"{UUID.pattern}|[0-9][0-9:.+T-]{{2,}}|[:()]")
_SPELLED = re.compile(r"\(([^()]*)\)")
_PLAIN, _LETTERS = "0123456789:()", "ghijklmnop_qr"
_SPELL, _READ = str.maketrans(_PLAIN, _LETTERS), str.maketrans(_LETTERS, _PLAIN)


def letters(number: int, length: int) -> str:
    return "".join(ascii_lowercase[number // 26**place % 26] for place in range(length))


def short_name(text: str, length: int) -> str:
    """Returns a name that any server accepts, for any text."""
    return letters(int.from_bytes(sha256(text.encode(errors="surrogatepass")).digest()), length)


def spell(value: Any) -> Any:
    """Takes JSON. A dictionary becomes a list of keys and values, so that no key reads as the name of a credential."""
    match value:
        case str():
            return _TO_SPELL.sub(lambda found: f"({found[0].translate(_SPELL)})", value)
        case dict():
            return {"d": [spell(each) for pair in value.items() for each in pair]}
        case list() | tuple():
            return [spell(item) for item in value]
        case int() | float() if len(text := json.dumps(value)) > 2 and not isinstance(value, bool):
            return {"n": spell(text)}
    return value


def read(spelled: Any) -> Any:
    match spelled:
        case str():
            return _SPELLED.sub(lambda found: found[1].translate(_READ), spelled)
        case list():
            return [read(item) for item in spelled]
        case {"d": items}:
            return dict(zip(read(items[::2]), read(items[1::2]), strict=True))
        case {"n": text}:
            return json.loads(read(text))
    return spelled
