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


class Writer:
    """One write, over all its tries. Its methods can raise `TooEarly`."""

    def __init__(self, config: RunnableConfig, find_thread: Callable[[], Thread], serde: SerializerProtocol) -> None:
        names = config["configurable"]
        self.namespace: str = names.get("checkpoint_ns") or ""
        self._checkpoint_id: str | None = names.get("checkpoint_id")
        outer = (names.get("checkpoint_map") or {}).items()
        self._outer_keys = [roots.checkpoint_key(*pair) for pair in outer if pair[0] != self.namespace and pair[1]]
        self._find_thread, self._serde = find_thread, serde
        self._asked = time.monotonic()
        self._basis: Basis | None = None

    def put(self, checkpoint: Checkpoint, metadata: Mapping[str, Any], new_versions: ChannelVersions) -> Thread:
        thread = self._find_thread()
        parent_key = roots.checkpoint_key(self.namespace, self._checkpoint_id) if self._checkpoint_id else None

        def work() -> None:
            basis = self._inherit(thread, [*self._outer_keys, *filter(None, [parent_key])])
            # If this is refused, so is whatever follows it.
            thread.lineage.note(roots.checkpoint_key(self.namespace, checkpoint["id"]), basis)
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
            root = Root(self.namespace, checkpoint["id"], self._checkpoint_id, bookkeeping, rest, values)
            thread.write(draft, [root.put()], basis)
            thread.remember(root)

        thread.run(work)
        return thread

    def put_writes(self, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str) -> None:
        if not self._checkpoint_id:
            raise ValueError("the config needs the checkpoint_id that these writes belong to")
        thread = self._find_thread()
        owner = roots.checkpoint_key(self.namespace, self._checkpoint_id)

        def work() -> None:
            basis = self._inherit(thread, [*self._outer_keys, owner])
            draft = Draft(thread.parts)
            trees = [(channel, draft.dump(value, channel, self._serde)) for channel, value in writes]
            thread.write(draft, roots.write_puts(owner, task_id, task_path, trees), basis)

        if writes:
            thread.run(work)

    def _inherit(self, thread: Thread, keys: list[str]) -> Basis:
        """A later try keeps the basis of the first."""
        if self._basis is None:
            self._basis = thread.lineage.inherit(keys, lambda key: thread.find(key) is not None, self._asked)
        return self._basis
