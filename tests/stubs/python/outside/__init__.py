"""What the broker calls in these tests, all on loopback: an OAuth issuer, MCP servers and an OpenAPI service."""

from outside.issuer import Issuer
from outside.notes import Notes
from outside.shop import Shop

KINDS = ["stateless-json", "stateless-events", "sessions-json", "sessions-events"]


class Outside:
    def __init__(self):
        self.issuer, self.shop = Issuer(), Shop()
        self.notes = {
            kind: Notes(self.issuer, has_sessions=kind.startswith("sessions"), is_json=kind.endswith("json"))
            for kind in KINDS
        }
        self._servers = [self.issuer, self.shop, *self.notes.values()]
        self.origins = [server.origin for server in self._servers]

    def reset(self):
        for server in self._servers:
            server.reset()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.close()
