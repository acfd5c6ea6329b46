"""Times several products' searches."""

import sys
import time
from collections.abc import Callable, Sized

Search = Callable[[str], Sized]


def milliseconds(search: Search, query: str) -> float:
    started = time.perf_counter()
    if len(search(query)) != 10:
        sys.exit("a search fell short")
    return (time.perf_counter() - started) * 1000


def in_turns(searches: list[Search], queries: list[str], rounds: int) -> list[list[float]]:
    """Returns the milliseconds of each search. In each round, each in turn takes all the queries."""
    times: list[list[float]] = [[] for _ in searches]
    for _ in range(rounds):
        for search, own in zip(searches, times, strict=True):
            own.extend(milliseconds(search, query) for query in queries)
    return times
