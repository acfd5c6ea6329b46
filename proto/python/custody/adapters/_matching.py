"""LangGraph's conditions on values and on namespaces."""

import operator
from collections.abc import Callable
from typing import Any

from langgraph.store.base import InvalidNamespaceError, ListNamespacesOp, MatchCondition, Op, SearchOp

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
        return isinstance(value, dict) and value_matches(_field(value, name), operand)
    if name in ("$eq", "$ne"):
        return bool(value == operand) == (name == "$eq")
    if name not in _ORDERS:
        raise ValueError(f"a filter's operators are $eq, $ne, {', '.join(_ORDERS)}")
    try:
        return _ORDERS[name](value, operand)
    except TypeError:
        return False


def _field(value: dict[str, Any], name: str) -> Any:
    """Returns the field with this name. If there is none, a name with dots is a path through nested dictionaries."""
    if name in value:
        return value[name]
    first, dot, rest = name.partition(".")
    return _field(inner, rest) if dot and isinstance(inner := value.get(first), dict) else None


def check_labels(op: Op) -> None:
    """Applies LangGraph's rule for labels, which `BaseStore` leaves to the store for an operation in a batch."""
    if isinstance(op, ListNamespacesOp):
        labels = [label for condition in op.match_conditions or () for label in condition.path]
    else:
        labels = list(op.namespace_prefix if isinstance(op, SearchOp) else op.namespace)
    if not all(isinstance(label, str) and label and "." not in label and "\0" not in label for label in labels):
        raise InvalidNamespaceError(
            "a namespace's labels must be strings that are not empty, with no period and no NUL"
        )


def namespace_matches(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    size = len(condition.path)
    if len(namespace) < size:
        return False
    part = namespace[:size] if condition.match_type == "prefix" else namespace[len(namespace) - size :]
    return all(wanted in ("*", label) for wanted, label in zip(condition.path, part, strict=True))
