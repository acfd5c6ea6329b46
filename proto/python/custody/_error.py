"""Why a call failed, in a form that a program can act on."""

from collections.abc import Mapping
from typing import Any

import grpc
from google.rpc.error_details_pb2 import ErrorInfo, RetryInfo
from google.rpc.status_pb2 import Status


class CustodyError(grpc.RpcError):
    """A service's refusal, or a failure to reach it."""

    reason: str | None
    """An `ErrorReason` without its prefix, such as "HEAD_MOVED". None if no Custody service gave one."""
    metadata: Mapping[str, str]
    """The details that the reason's documentation lists, such as `field` or `head`."""
    retry_delay: float
    """The seconds that the service asked the caller to wait."""

    def __init__(self, code: grpc.StatusCode, details: str, status: bytes = b"") -> None:
        super().__init__(code, details, status)
        self._code, self._details = code, details
        info, retry = ErrorInfo(), RetryInfo()
        for detail in Status.FromString(status).details:
            if not detail.Unpack(info):
                detail.Unpack(retry)
        is_ours = info.domain == "custody"
        self.reason = info.reason if is_ours else None
        self.metadata = dict(info.metadata) if is_ours else {}
        self.retry_delay = retry.retry_delay.ToNanoseconds() / 1e9

    def code(self) -> grpc.StatusCode:
        return self._code

    def details(self) -> str:
        return self._details

    def __str__(self) -> str:
        return f"{self.reason or self._code.name}: {self._details}"

    def __repr__(self) -> str:
        return f"CustodyError({str(self)!r})"


def translate(error: Any) -> CustodyError:
    """Takes the error of a blocking call or of an asyncio one, which share no type that has these methods."""
    trailers = {key: value for key, value in error.trailing_metadata() or ()}
    return CustodyError(error.code(), error.details() or "", trailers.get("grpc-status-details-bin", b""))
