"""Looks for secrets in what a gateway is told, and in the fleet's files."""

import base64
import contextlib
import os
from pathlib import Path

from custody import CustodyError


class Tap:
    """A channel that keeps the bytes of every response and error that passes through a caller."""

    def __init__(self, caller):
        self._caller, self.seen = caller, bytearray()

    def unary_unary(self, method, **codecs):
        send = self._caller.unary_unary(method, **self._keeping(**codecs))

        def call(request):
            with self._errors():
                return send(request)

        return call

    def unary_stream(self, method, **codecs):
        send = self._caller.unary_stream(method, **self._keeping(**codecs))

        def call(request):
            with self._errors():
                yield from send(request)

        return call

    def _keeping(self, response_deserializer, **others):
        def deserialize(data):
            self.seen += data
            return response_deserializer(data)

        return {"response_deserializer": deserialize, **others}

    @contextlib.contextmanager
    def _errors(self):
        try:
            yield
        except CustodyError as error:
            self.seen += f"{error} {error.metadata}".encode()
            raise


def forms_of(text):
    """Returns a text as it is, in hex, and in base64 at each alignment."""
    data = text.encode()
    return [data, data.hex().encode(), *(base64.b64encode(data[skip:])[:-4] for skip in range(3))]


def found_in(data, texts):
    return {text for text in texts if any(form in data for form in forms_of(text))}


def found_in_fleet(texts):
    """Returns each text that is in the fleet's folder outside Vault, with the top folder or file that has it."""
    fleet, found = Path(os.environ["CUSTODY_DIR"]), set()
    for path in fleet.rglob("*"):
        place = path.relative_to(fleet).parts[0]
        # PostgreSQL may remove a file meanwhile.
        with contextlib.suppress(FileNotFoundError):
            if place != "vault" and path.is_file():
                found |= {(text, place) for text in found_in(path.read_bytes().rstrip(b"\0"), texts)}
    return found
