"""A transport that sends a model SDK's calls through one of the broker's bindings, which adds the provider's key."""

import asyncio
import functools
import importlib
import threading
from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import Any, cast

import grpc
import httpx2

from custody import Caller, CustodyError
from custody.credential_broker.v1.bindings_pb2 import CallBindingRequest
from custody.credential_broker.v1.bindings_pb2_grpc import BindingServiceStub
from custody.credential_broker.v1.reply_pb2 import Header, Reply

# The broker makes its own connection, and an SDK insists on sending a key even if it is only a placeholder.
_CONNECTION = {"host", "content-length", "transfer-encoding", "connection", "keep-alive", "accept-encoding"}
_CREDENTIALS = {"authorization", "cookie", "api-key", "x-api-key", "x-goog-api-key"}


class BrokerTransport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """For a `Client` or an `AsyncClient`, of httpx2 or of httpx.

    The binding decides the origin, so only a URL's path and query count. The broker's refusal is raised as a
    `TransportError` whose cause is the `CustodyError`. With `conversation_id`, that room's profile applies.
    """

    def __init__(self, caller: Caller, binding_id: str, *, conversation_id: str = "") -> None:
        self._caller, self._binding_id, self._conversation_id = caller, binding_id, conversation_id

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        responses = BindingServiceStub(self._caller).CallBinding(self._message(request, request.read()))
        body = _body(request, responses)
        return body.response(body.next_reply())

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        responses = BindingServiceStub(self._caller.aio).CallBinding(self._message(request, await request.aread()))
        body = _body(request, responses)
        return body.response(await body.anext_reply())

    def _message(self, request: httpx2.Request, body: bytes) -> CallBindingRequest:
        left_out = _CONNECTION | _CREDENTIALS
        return CallBindingRequest(
            binding_id=self._binding_id,
            conversation_id=self._conversation_id,
            method=request.method,
            path=request.url.raw_path.decode("ascii"),
            headers=[
                Header(name=name, value=text) for name, text in request.headers.multi_items() if name not in left_out
            ],
            body=body,
        )


class _Body:
    """A reply as it arrives. The request's read timeout bounds the wait for each piece, as it would on a socket."""

    def __init__(self, library: ModuleType, request: httpx2.Request, responses: Any) -> None:
        self._library, self._responses = library, responses
        self._timeout: float | None = request.extensions.get("timeout", {}).get("read")
        self._first: bytes | None = None

    def response(self, head: Reply | None) -> httpx2.Response:
        if head is None:
            raise self._library.RemoteProtocolError("the broker's stream ended with no reply")
        self._first = head.data
        headers = [(header.name.encode(), header.value.encode()) for header in head.headers]
        response: httpx2.Response = self._library.Response(head.status, headers=headers, stream=self)
        return response

    def next_reply(self) -> Reply | None:
        timer = threading.Timer(self._timeout or 0, self.close)
        if self._timeout is not None:
            timer.start()
        try:
            response = next(self._responses, None)
        except CustodyError as error:
            raise self._failure(error) from error
        finally:
            timer.cancel()
        return response.reply if response else None

    async def anext_reply(self) -> Reply | None:
        try:
            async with asyncio.timeout(self._timeout):
                response = await anext(self._responses, None)
        except (CustodyError, TimeoutError) as error:
            raise self._failure(error) from error
        return response.reply if response else None

    def _failure(self, error: CustodyError | TimeoutError) -> Exception:
        if isinstance(error, TimeoutError) or (error.code() == grpc.StatusCode.CANCELLED and error.reason is None):
            return cast(Exception, self._library.ReadTimeout("the provider's reply did not come in time"))
        kind = self._library.ConnectError if self._first is None else self._library.ReadError
        return cast(Exception, kind(str(error)))

    def __iter__(self) -> Iterator[bytes]:
        yield self._first or b""
        while (reply := self.next_reply()) is not None:
            yield reply.data

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._first or b""
        while (reply := await self.anext_reply()) is not None:
            yield reply.data

    def close(self) -> None:
        self._responses.cancel()

    async def aclose(self) -> None:
        self.close()


def _body(request: httpx2.Request, responses: Any) -> _Body:
    """httpx and httpx2 have one interface, but each accepts only its own classes."""
    library = importlib.import_module(type(request).__module__.partition(".")[0])
    return _body_class(library)(library, request, responses)


@functools.cache
def _body_class(library: ModuleType) -> type[_Body]:
    return type("Body", (_Body, library.SyncByteStream, library.AsyncByteStream), {})
