"""Finds the basis on which a run began.

Runs share a saver, so the basis that it read last will not do: a run that loaded a message before its retraction
could store it again after another run's read. LangGraph does not say which run is writing, but each write names the
checkpoints that it follows, and inherits their basis.
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

_MOST_CHECKPOINTS = 256
_PATIENCE_SECONDS = 5


class Basis(NamedTuple):
    age: int
    """Lower for a basis that was read earlier."""
    value: str


class TooEarly(Exception):
    """A write follows a checkpoint that is still on its way to the saver. Try it again soon."""


class Lineage:
    def __init__(self) -> None:
        self.current: Basis | None = None
        self._withdrawn: Basis | None = None
        self._bases: dict[str, Basis] = {}
        self._last_write = 0.0

    def observe(self, value: str) -> bool:
        """Takes the basis of a read, and returns whether it is a new one."""
        if self.current and self.current.value == value:
            return False
        if self._bases:
            self._withdrawn = self._withdrawn or self.current
        self.current = Basis(self.current.age + 1 if self.current else 0, value)
        return True

    def confirm(self, value: str) -> Basis:
        """Takes the basis of a write that succeeded, which shows that nothing has been withdrawn."""
        self.current = Basis(self.current.age if self.current else 0, value)
        self._last_write = time.monotonic()
        return self.current

    def note(self, key: str, basis: Basis) -> None:
        self._bases.pop(key, None)
        self._bases[key] = basis
        if len(self._bases) > _MOST_CHECKPOINTS:
            del self._bases[next(iter(self._bases))]

    def inherit(self, keys: Sequence[str], is_stored: Callable[[str], bool], asked: float) -> Basis:
        """Returns the oldest basis among these checkpoints'. `asked` is when the write was first tried."""
        assert self.current is not None
        bases = [self.current]
        for key in keys:
            if key in self._bases:
                bases.append(self._bases[key])
            elif self._withdrawn and not is_stored(key):
                # LangGraph saves in the background, so a checkpoint can come after what follows it. If it never
                # comes, an earlier one of its run was refused.
                if time.monotonic() < max(asked, self._last_write) + _PATIENCE_SECONDS:
                    raise TooEarly
                bases.append(self._withdrawn)
        return min(bases, key=lambda basis: basis.age)
