"""Finds the basis on which a run began.

Runs share a saver, so the basis that it read last will not do: a run that loaded a message before its retraction
could store it again after another run's read. LangGraph does not say which run is writing. But a write names the
checkpoint that it follows, and inherits its basis. A first checkpoint follows none, and takes the basis of the read
that found the thread empty. That is kept in a context variable, which LangGraph hands on to all the work of a run.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

T = TypeVar("T")

_MOST_CHECKPOINTS = 256
_MOST_READS = 8
_PATIENCE_SECONDS = 5


class Basis(NamedTuple):
    age: int
    """Lower for a basis that was read earlier."""
    value: str


class TooEarly(Exception):
    """A task's writes belong to a checkpoint that is still on its way to the saver. Try again soon."""


_reads: ContextVar[tuple[tuple["Lineage", Basis], ...]] = ContextVar("custody_reads", default=())


async def in_thread(work: Callable[[], T]) -> T:
    """Is `asyncio.to_thread`, except that the caller's context learns what the work has read."""
    result, reads = await asyncio.to_thread(lambda: (work(), _reads.get()))
    _reads.set(reads)
    return result


class Lineage:
    def __init__(self) -> None:
        self.current = Basis(0, "")
        self._withdrawn: Basis | None = None
        self._bases: dict[str, Basis] = {}
        self._last_write = 0.0

    def observe(self, value: str) -> bool:
        """Takes the basis of a read, and returns whether it is a new one."""
        if self.current.value == value:
            return False
        if self._bases:
            self._withdrawn = self._withdrawn or self.current
        self.current = Basis(self.current.age + 1, value)
        return True

    def confirm(self, value: str) -> None:
        """Takes the basis of a write that succeeded, which shows that nothing has been withdrawn."""
        self.current = Basis(self.current.age, value)
        self._last_write = time.monotonic()

    def begin_run(self) -> None:
        self.end_run()
        _reads.set(((self, self.current), *_reads.get())[:_MOST_READS])

    def end_run(self) -> None:
        _reads.set(tuple(read for read in _reads.get() if read[0] is not self))

    def note(self, key: str, basis: Basis) -> None:
        self._bases.pop(key, None)
        self._bases[key] = basis
        if len(self._bases) > _MOST_CHECKPOINTS:
            del self._bases[next(iter(self._bases))]

    def of_checkpoint(self, follows: Sequence[str]) -> Basis:
        """Takes the keys of its parent, and of the checkpoints of the graphs that its own is inside."""
        bases = [self._bases[key] for key in follows if key in self._bases]
        bases = bases or [basis for lineage, basis in _reads.get() if lineage is self]
        return min([self.current, *bases], key=lambda basis: basis.age)

    def of_writes(self, owner: str, is_stored: Callable[[], bool], asked: float) -> Basis:
        """`asked` is when they were first tried."""
        if owner in self._bases:
            return self.of_checkpoint([owner])
        if not self._withdrawn or is_stored():
            return self.current
        # LangGraph saves in the background, so a checkpoint can come after its writes. If it never comes, an earlier
        # one of its run was refused.
        if time.monotonic() < max(asked, self._last_write) + _PATIENCE_SECONDS:
            raise TooEarly
        return self._withdrawn
