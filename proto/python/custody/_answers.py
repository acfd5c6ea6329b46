"""Retries a call until it is answered, with threads or with asyncio. A stream starts when it is first read."""

import asyncio
import time
from typing import Any, Self

import grpc
import grpc.aio

from custody._call import Call
from custody._error import CustodyError


def answer(call: Call) -> Any:
    while True:
        try:
            return call.start_blocking()
        except grpc.RpcError as failure:
            time.sleep(call.pause_after(failure))


async def async_answer(call: Call) -> Any:
    while True:
        try:
            return await call.start_looped()
        except grpc.RpcError as failure:
            await asyncio.sleep(call.pause_after(failure))


class _Cancellable:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._stream: Any = None
        self._cancelled = False

    def cancel(self) -> bool:
        self._cancelled = True
        self._call.commit()
        return self._stream is None or bool(self._stream.cancel())

    def _check(self) -> None:
        if self._cancelled:
            self.cancel()
            raise CustodyError(grpc.StatusCode.CANCELLED, "the caller cancelled the stream")


class Answers(_Cancellable):
    """A stream of responses, which is retried only until its first one arrives. Any thread may cancel it."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        while True:
            if self._stream is None and not self._cancelled:
                self._stream = self._call.start_blocking()
            self._check()
            try:
                response = next(self._stream)
            except grpc.RpcError as failure:
                time.sleep(self._call.pause_after(failure))
                self._stream = None
            else:
                self._call.commit()
                return response


class AsyncAnswers(_Cancellable):
    """The asyncio form of `Answers`: a stream of responses, retried only until its first one arrives."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        response = await self.read()
        if response is grpc.aio.EOF:
            raise StopAsyncIteration
        return response

    async def read(self) -> Any:
        while True:
            self._check()
            if self._stream is None:
                self._stream = self._call.start_looped()
            try:
                response = await self._stream.read()
            except grpc.RpcError as failure:
                await asyncio.sleep(self._call.pause_after(failure))
                self._stream = None
            else:
                self._call.commit()
                return response
