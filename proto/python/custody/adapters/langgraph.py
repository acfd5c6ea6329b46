"""LangGraph's checkpointer and store, over private state and memories."""

from custody.adapters._saver import CustodySaver
from custody.adapters._store import MemoryStore

__all__ = ["CustodySaver", "MemoryStore"]
