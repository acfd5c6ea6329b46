"""Collects a call's reply, and turns it into text of a bounded size."""

import re

from custody import CustodyError
from custody.adapters._tools.mcp import read_result
from custody.adapters._tools.result import MAY_HAVE_HAPPENED, Result, failure, refused, repeated
from custody.credential_broker.v1.calls_pb2 import CALL_STATUS_UNKNOWN, InvokeCallResponse

_BINARY_TYPES = re.compile(r"(image/(?!svg)|audio/|video/|font/|application/(pdf|zip|gzip))")


class Reply:
    def __init__(self, *, is_mcp: bool, max_characters: int) -> None:
        self._is_mcp, self._max_characters = is_mcp, max_characters
        self._head = InvokeCallResponse()
        self._body = bytearray()

    @property
    def has_begun(self) -> bool:
        return self._head.reply.status != 0

    @property
    def is_full(self) -> bool:
        """An MCP result must be whole to be parsed. The broker bounds its size."""
        return not self._is_mcp and len(self._body) > 4 * self._max_characters

    def add(self, response: InvokeCallResponse) -> None:
        if response.HasField("receipt"):
            self._head = response
        self._body += response.reply.data

    def result(self) -> Result:
        if not self.has_begun:
            return repeated(self._head.receipt)
        status = self._head.reply.status
        called = read_result(bytes(self._body)) if self._is_mcp and status == 200 else None
        text, is_error = called or (self._text(), not (200 <= status < 300 or status == 303))
        lines = [self._cut(text)] if text else []
        if status >= 300 or not (text or called):
            location = self._header("location")
            lines.insert(0, self._cut(f"HTTP {status}, Location: {location}") if location else f"HTTP {status}")
        if self._head.receipt.status == CALL_STATUS_UNKNOWN:
            lines.append(MAY_HAVE_HAPPENED)
        text = "\n".join(lines) or "The tool returned nothing."
        return failure(text) if is_error else Result(text)

    def broken(self, error: CustodyError) -> Result:
        """The status of a reply that broke off still says what became of the call, so a model need not repeat it."""
        if not self.has_begun:
            return refused(error)
        lines = [f"The call was sent and answered with HTTP {self._head.reply.status}, but its reply broke off."]
        if self._head.receipt.status == CALL_STATUS_UNKNOWN:
            lines.append(MAY_HAVE_HAPPENED)
        return failure("\n".join([*lines, str(error)]))

    def _header(self, name: str) -> str:
        return next((header.value for header in self._head.reply.headers if header.name.lower() == name), "")

    def _text(self) -> str:
        content_type = self._header("content-type").lower()
        charset = re.search(r'charset="?([\w-]+)', content_type)
        try:
            text = self._body.decode(charset[1] if charset else "utf-8", "replace")
        except (LookupError, ValueError):
            text = self._body.decode("utf-8", "replace")
        is_garbled = "\0" in text or text.count("\ufffd") > 1 + len(text) / 20
        if not self._body or not (is_garbled or _BINARY_TYPES.match(content_type)):
            return text
        size = f"{'at least ' if self.is_full else ''}{len(self._body)} bytes"
        return f"[Not shown: {content_type or 'binary data'}, {size}]"

    def _cut(self, text: str) -> str:
        # JSON can hold half of a surrogate pair, which a provider's SDK could not encode.
        kept = text[: self._max_characters].encode(errors="replace").decode()
        return kept if len(kept) == len(text) else f"{kept}\n[Cut off after {self._max_characters} characters.]"
