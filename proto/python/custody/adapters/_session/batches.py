"""Splits a list so that each request is within the journal's default limits."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

MOST = 1000
_MOST_BYTES = 6 << 20


def batches(values: Iterable[T], size_of: Callable[[T], int] = lambda _: 0) -> list[list[T]]:
    made: list[list[T]] = []
    used = 0
    for value in values:
        size = size_of(value)
        if not made or len(made[-1]) == MOST or used + size > _MOST_BYTES:
            made.append([])
            used = 0
        made[-1].append(value)
        used += size
    return made
