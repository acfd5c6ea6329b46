"""What a generated stub takes in place of a channel."""

from collections.abc import Callable
from dataclasses import replace
from functools import partialmethod
from typing import TYPE_CHECKING, Any, Self, cast

import grpc
import grpc.aio

from custody._answers import Answers, AsyncAnswers, answer, async_answer
from custody._call import Call, Route, Rpc
from custody._config import Service

Finish = Callable[[Call], Any]


class _Methods:
    """The four methods that a stub calls on its channel."""

    def __init__(self, route: Route, one: Finish = answer, many: Finish = Answers) -> None:
        self._route, self._one, self._many = route, one, many

    def _method(self, shape: str, method: str, request_serializer: Any, response_deserializer: Any, **_: Any) -> Any:
        rpc = Rpc(self._route, shape, method, request_serializer, response_deserializer)
        finish = self._one if shape.endswith("unary") else self._many
        return lambda request, *arguments, **options: finish(Call(rpc, request, *arguments, **options))

    unary_unary: Any = partialmethod(_method, "unary_unary")
    unary_stream: Any = partialmethod(_method, "unary_stream")
    stream_unary: Any = partialmethod(_method, "stream_unary")
    stream_stream: Any = partialmethod(_method, "stream_stream")


if TYPE_CHECKING:
    # A stub is typed as taking a channel, though it uses only those four methods.
    class _Channel(_Methods, grpc.Channel):
        close: Any
        subscribe: Any
        unsubscribe: Any
else:
    _Channel = _Methods


class Caller(_Channel):
    """A channel to the whole fleet, for one member, claim or workload. It is cheap to make.

    It sends each call to the service that its package names, fills in an empty `request_id`, tries again after a
    transient failure, and raises `CustodyError`.
    """

    @property
    def aio(self) -> grpc.aio.Channel:
        """Returns the same caller as a channel for asyncio stubs."""
        return cast(grpc.aio.Channel, _Methods(self._route, async_answer, AsyncAnswers))

    def at(self, service: Service) -> Self:
        """Chooses who answers the RPCs of `custody.common`, which every service has."""
        return type(self)(replace(self._route, service=service))
