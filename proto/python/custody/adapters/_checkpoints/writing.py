"""Stores checkpoints and tasks' writes, each in one call unless it is very large."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import ChannelVersions, Checkpoint
from langgraph.checkpoint.serde.base import SerializerProtocol

from custody.adapters._checkpoints import roots
from custody.adapters._checkpoints.draft import Draft
from custody.adapters._checkpoints.lineage import Basis
from custody.adapters._checkpoints.roots import Root
from custody.adapters._checkpoints.thread import Thread


def outer_keys(config: RunnableConfig) -> list[str]:
    """For a subgraph, returns the keys of the checkpoints of the graphs that it is inside."""
    names = config["configurable"]
    outer = (names.get("checkpoint_map") or {}).items()
    return [roots.checkpoint_key(*pair) for pair in outer if pair[0] != (names.get("checkpoint_ns") or "") and pair[1]]


class Writer:
    """One write, over all its tries. A later try keeps the basis of the first."""

    def __init__(self, config: RunnableConfig, find_thread: Callable[[], Thread], serde: SerializerProtocol) -> None:
        names = config["configurable"]
        self._namespace: str = names.get("checkpoint_ns") or ""
        self._checkpoint_id: str | None = names.get("checkpoint_id")
        self._outer_keys = outer_keys(config)
        self._find_thread, self._serde = find_thread, serde
        self._asked = time.monotonic()
        self._basis: Basis | None = None

    def put(self, checkpoint: Checkpoint, metadata: Mapping[str, Any], new_versions: ChannelVersions) -> Thread:
        thread = self._find_thread()
        parent_key = roots.checkpoint_key(self._namespace, self._checkpoint_id) if self._checkpoint_id else None

        def work() -> None:
            follows = [*self._outer_keys, *filter(None, [parent_key])]
            basis = self._basis = self._basis or thread.lineage.of_checkpoint(follows)
            # If this is refused, so is whatever follows it.
            thread.lineage.note(roots.checkpoint_key(self._namespace, checkpoint["id"]), basis)
            parent = thread.parent(parent_key) if parent_key else None
            draft, values = Draft(thread.parts), {}
            for channel, value in checkpoint["channel_values"].items():
                version = None if channel in new_versions else checkpoint["channel_versions"].get(channel)
                if parent and version and channel in parent.values and parent.versions.get(channel) == version:
                    values[channel] = parent.values[channel]
                else:
                    values[channel] = draft.dump(value, channel, self._serde)
            bookkeeping, others = roots.divide(checkpoint, metadata)
            rest = draft.dump(others, "", self._serde) if any(others) else None
            root = Root(self._namespace, checkpoint["id"], self._checkpoint_id, bookkeeping, rest, values)
            thread.write(draft, [root.put()], basis)
            thread.remember(root)

        thread.run(work)
        return thread

    def put_writes(self, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str) -> None:
        """Can raise `TooEarly`."""
        if not self._checkpoint_id:
            raise ValueError("the config needs the checkpoint_id that these writes belong to")
        thread = self._find_thread()
        owner = roots.checkpoint_key(self._namespace, self._checkpoint_id)

        def work() -> None:
            self._basis = self._basis or thread.lineage.of_writes(owner, lambda: bool(thread.find(owner)), self._asked)
            draft = Draft(thread.parts)
            trees = [(channel, draft.dump(value, channel, self._serde)) for channel, value in writes]
            thread.write(draft, roots.write_puts(owner, task_id, task_path, trees), self._basis)

        if writes:
            thread.run(work)
