"""What an application can say about its tools."""

from collections.abc import Awaitable, Callable
from typing import TypedDict

from custody.adapters import ConnectionNeeded

MAX_CHARACTERS = 20_000


class ToolOptions(TypedDict, total=False):
    query: str
    """Keywords. The best matches come first."""
    source_id: str
    """Only this source's operations."""
    conversation_id: str
    """The conversation in which a member uses the tools. Its profile then applies."""
    limit: int
    """The most tools to return. There is no limit by default."""
    credential_id: str
    """The credential for every call. By default the broker picks the member's for the source, or the grant's."""
    max_characters: int
    """Where a reply is cut off."""
    on_connection_needed: Callable[[ConnectionNeeded], str | Awaitable[str | None] | None]
    """Returns the text for the model, or None for the default. What it raises is raised by the tool."""
    on_unreadable: Callable[[list[str]], object]
    """Gets the ids of the sources that were left out. The default is a `SourceUnreadable` warning."""
