"""What blocking and asyncio calls share: the route, the metadata, a request id, a deadline and when to try again."""

import random
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import grpc
from google.protobuf.message import Message

from custody._config import SERVICES, Service
from custody._connections import Connections
from custody._error import CustodyError, translate
from custody.journal.v1.run_pb2 import ClaimToken

Metadata = Iterable[tuple[str, str | bytes]]

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.6


@dataclass(frozen=True)
class Route:
    """Who is calling, over which connections, and with what timeout and retries."""

    connections: Connections
    timeout: float
    retries: int
    tenant: str | None = None
    subject: str | None = None
    claim: ClaimToken | None = None
    service: Service | None = None

    def metadata(self) -> Metadata:
        claim = None if self.claim is None else self.claim.value
        names = {"custody-tenant": self.tenant, "custody-member": self.subject, "custody-claim": claim}
        return [(key, quote(value, safe="")) for key, value in names.items() if value is not None]

    def service_of(self, method: str) -> Service:
        """`method` is such as `/custody.journal.v1.EntryService/AppendEntries`."""
        package = method.split(".")[1]
        if service := next((service for service in SERVICES if service == package), self.service):
            return service
        raise ValueError(f'every service has {method}; choose one, as in `caller.at("journal")`')


@dataclass(frozen=True)
class Rpc:
    """One method of a generated stub."""

    route: Route
    shape: str
    """The name of the channel's method that makes it, such as `unary_stream`."""
    method: str
    serializer: Any
    deserializer: Any


class Call:
    """One call, over all its tries. A stream of requests is sent once, since it cannot be read again."""

    def __init__(
        self, rpc: Rpc, request: Any, timeout: float | None = None, metadata: Metadata | None = None, **options: Any
    ) -> None:
        self._rpc, self._service = rpc, rpc.route.service_of(rpc.method)
        self._metadata, self._options = tuple(metadata or ()), options
        is_repeatable = rpc.shape.startswith("unary")
        self._request = _with_request_id(request) if is_repeatable else request
        self._retries_left = rpc.route.retries if is_repeatable else 0
        self._pause = _FIRST_PAUSE
        if timeout is None and rpc.shape == "unary_unary":
            timeout = rpc.route.timeout
        self._deadline = None if timeout is None else time.monotonic() + timeout

    def start_blocking(self) -> Any:
        return self._start(self._rpc.route.connections.blocking(self._service))

    def start_looped(self) -> Any:
        return self._start(self._rpc.route.connections.looped(self._service))

    def commit(self) -> None:
        """Stops further retries, because the caller has seen part of the answer, or has cancelled."""
        self._retries_left = 0

    def pause_after(self, failure: grpc.RpcError) -> float:
        """Returns the seconds to wait before the next try, or raises the call's error."""
        error = translate(failure)
        if error.reason is None:
            self._rpc.route.connections.renew()
        # The jitter keeps callers that were refused together from retrying together.
        pause = max(self._pause, error.retry_delay) * random.uniform(1, 1.5)
        is_late = self._deadline is not None and time.monotonic() + pause >= self._deadline
        if self._retries_left <= 0 or is_late or not _is_transient(error):
            raise error from None
        self._retries_left -= 1
        self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        return pause

    def _start(self, channel: object) -> Any:
        rpc = self._rpc
        send = getattr(channel, rpc.shape)(rpc.method, rpc.serializer, rpc.deserializer)
        timeout = None if self._deadline is None else self._deadline - time.monotonic()
        return send(self._request, timeout=timeout, metadata=(*rpc.route.metadata(), *self._metadata), **self._options)


def _with_request_id(request: Any) -> Any:
    """Sets the request id on a copy, so that sending the caller's message again is a new request."""
    if not isinstance(request, Message):
        raise TypeError(f"a request is a generated message, not a {type(request).__name__}")
    if getattr(request, "request_id", None) != "":
        return request
    copy: Any = type(request)()
    copy.CopyFrom(request)
    copy.request_id = str(uuid.uuid4())
    return copy


def _is_transient(error: CustodyError) -> bool:
    match error.code():
        case grpc.StatusCode.UNAVAILABLE:
            return True
        case grpc.StatusCode.RESOURCE_EXHAUSTED:
            return error.reason != "QUOTA_EXCEEDED"
        case grpc.StatusCode.UNKNOWN | grpc.StatusCode.INTERNAL | grpc.StatusCode.CANCELLED:
            # A service always gives a reason, so these come from a connection that broke in mid-call.
            return error.reason is None
        case _:
            return False
