"""LangGraph's persistence, kept in Custody."""

from custody.adapters._store import MemoryStore

__all__ = ["MemoryStore"]
