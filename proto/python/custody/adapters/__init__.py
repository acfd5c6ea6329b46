"""Custody behind other libraries' interfaces. Each module needs the extra that has its name."""

from dataclasses import dataclass

__all__ = ["BlockDropped", "ConnectionNeeded", "SourceUnreadable"]


class BlockDropped(UserWarning):
    """A provider's block, such as a model's signed reasoning, was not stored. The rest of its message was."""


class SourceUnreadable(UserWarning):
    """A source's tools were left out of a list, because the broker cannot read the source now."""


@dataclass(frozen=True)
class ConnectionNeeded:
    """A tool cannot run until the member connects an account. The first three fields are for `StartConnection`."""

    source_id: str
    credential_id: str
    """The connection to renew. Empty if the member has none."""
    scopes: tuple[str, ...]
    """The scopes that the source asked for, if it named any."""
    tool_name: str
