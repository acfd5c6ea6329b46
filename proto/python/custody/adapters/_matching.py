"""LangGraph's conditions on values and on namespaces."""

import operator
from collections.abc import Callable
from typing import Any

from langgraph.store.base import MatchCondition

_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


def value_matches(value: Any, wanted: Any) -> bool:
    """A dictionary is matched by its operators and by the fields that it names, and anything else by equality."""
    if isinstance(wanted, dict):
        return all(_holds(value, name, operand) for name, operand in wanted.items())
    return bool(value == (list(wanted) if isinstance(wanted, tuple) else wanted))


def _holds(value: Any, name: str, operand: Any) -> bool:
    if not name.startswith("$"):
        return isinstance(value, dict) and value_matches(value.get(name), operand)
    if name in ("$eq", "$ne"):
        return bool(value == operand) == (name == "$eq")
    if name not in _ORDERS:
        raise ValueError(f"a filter's operators are $eq, $ne, {', '.join(_ORDERS)}")
    try:
        return _ORDERS[name](value, operand)
    except TypeError:
        return False


def namespace_matches(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    size = len(condition.path)
    if len(namespace) < size:
        return False
    part = namespace[:size] if condition.match_type == "prefix" else namespace[len(namespace) - size :]
    return all(wanted in ("*", label) for wanted, label in zip(condition.path, part, strict=True))
