"""Custody behind other libraries' interfaces. Each module needs the extra that has its name."""

__all__ = ["BlockDropped"]


class BlockDropped(UserWarning):
    """A provider's block, such as a model's signed reasoning, was not stored. The rest of its message was."""
