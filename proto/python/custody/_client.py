"""Connections to a fleet, and the callers that share them."""

from dataclasses import replace
from typing import Self

from custody._call import Route
from custody._channel import Caller
from custody._config import Config
from custody._connections import Connections
from custody.journal.v1.run_pb2 import ClaimToken


class Client:
    """Connections to a fleet under one workload's certificate. Threads and event loops may share one.

    `timeout` is the seconds that a call with no stream may take, with up to `retries` further tries.
    """

    def __init__(self, config: Config, *, timeout: float = 30, retries: int = 6) -> None:
        self._route = Route(Connections(config), timeout, retries)

    def member(self, tenant: str, subject: str) -> Caller:
        """Acts for the person whom the platform knows as `subject`. The certificate must be a gateway's."""
        return Caller(replace(self._route, tenant=tenant, subject=subject))

    def claim(self, tenant: str, token: ClaimToken) -> Caller:
        """Acts through a claim that was made with the same certificate."""
        return Caller(replace(self._route, tenant=tenant, claim=ClaimToken(value=token.value)))

    def workload(self, tenant: str | None = None) -> Caller:
        """Acts as the certificate alone: an operator, or a worker that has no claim yet."""
        return Caller(replace(self._route, tenant=tenant))

    def close(self) -> None:
        self._route.connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
