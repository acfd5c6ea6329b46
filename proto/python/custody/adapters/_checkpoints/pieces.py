"""Cuts a text that is too long for one record. Each piece is redacted alone, so a cut must not divide a credential."""

import re
from collections.abc import Iterator

# A character takes at most six bytes of JSON, which leaves room in a record of 2 MiB for markers.
PIECE = 300_000

_CUE = re.compile(r"pass|pwd|secret|token|key|auth|cred|cookie|bearer|sig|session|://| -", re.IGNORECASE)
_CUE_REACH = 300
_SEPARATORS = ("\n", " ", ",", '"')
_SHORTEST = PIECE // 2


def cut(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > PIECE:
        end = start + _best_cut(text[start : start + PIECE])
        yield text[start:end]
        start = end
    yield text[start:]


def _best_cut(window: str) -> int:
    """Prefers the end of a line, away from any word that could name a credential, and outside a key's block."""
    opened = window.rfind("-----BEGIN", _SHORTEST)
    if opened > 0:
        return opened
    for is_careful in (True, False):
        for separator in _SEPARATORS:
            at = len(window)
            while (at := window.rfind(separator, _SHORTEST, at)) > 0:
                cue = _CUE.search(window, at - _CUE_REACH, at) if is_careful else None
                if cue is None:
                    return at + 1
                at = cue.start()
    return len(window)
