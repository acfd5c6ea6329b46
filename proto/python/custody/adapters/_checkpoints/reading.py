"""Loads checkpoints as LangGraph wants them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol

from custody.adapters._checkpoints import history, roots
from custody.adapters._checkpoints.parts import Parts
from custody.adapters._checkpoints.roots import Root
from custody.adapters._checkpoints.space import MOST_KEYS
from custody.adapters._checkpoints.thread import Thread
from custody.adapters._checkpoints.tree import pack

_BATCH = 50


def config_of(thread: Thread, namespace: str, checkpoint_id: str) -> RunnableConfig:
    names = {"thread_id": thread.id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    if conversation_id := thread.space.address.conversation_id:
        names["conversation_id"] = conversation_id
    return {"configurable": names}


class Reader:
    def __init__(self, thread: Thread, serde: SerializerProtocol) -> None:
        self._thread, self._serde = thread, serde

    def get(self, namespace: str, checkpoint_id: str | None, *, is_nested: bool) -> CheckpointTuple | None:
        def work() -> CheckpointTuple | None:
            root = self._find(namespace, checkpoint_id)
            if not is_nested:
                self._thread.lineage.begin_run()
            if root:
                found = self._load(root)
                self._thread.remember(root)
                return found
            return None

        return self._thread.run(work)

    def search(
        self, namespace: str | None, checkpoint_id: str | None, before: str | None, filter: Mapping[str, Any]
    ) -> Iterator[CheckpointTuple]:
        """Yields the newest first. It holds no lock while the caller has one."""
        while True:
            parts, batch = self._thread.run(partial(self._batch, namespace, checkpoint_id, before))
            for root in batch:
                if found := self._thread.run(partial(self._load_if_it_matches, root, parts, filter)):
                    yield found
            if namespace is None or len(batch) < _BATCH:
                return
            before = batch[-1].id

    def metadata(self, root: Root) -> dict[str, Any]:
        """Call it within `Thread.run`."""
        return root.own_metadata | self._others(root)[1]

    def histories(self, namespace: str, checkpoint_id: str | None, channels: Sequence[str]) -> dict[str, Any]:
        def work() -> dict[str, Any]:
            before = roots.checkpoint_key(namespace, checkpoint_id) + "~" if checkpoint_id else ""
            older = self._thread.scan(roots.namespace_prefix(namespace), before, page_size=128)

            def find(key: str) -> Root | None:
                root = next((root for root in older if root.key <= key), None)
                return root if root and root.key == key else self._thread.find(key)

            start = find(roots.checkpoint_key(namespace, checkpoint_id)) if checkpoint_id else next(older, None)
            if start is None:
                return {channel: {"writes": []} for channel in channels}
            return {
                channel: history.for_langgraph(channel, self._serde.loads_typed(("msgpack", pack(plain))))
                for channel, plain in history.collect(self._thread, start, channels, find).items()
            }

        return self._thread.run(work)

    def _find(self, namespace: str, checkpoint_id: str | None) -> Root | None:
        if checkpoint_id:
            return self._thread.find(roots.checkpoint_key(namespace, checkpoint_id))
        return next(self._thread.scan(roots.namespace_prefix(namespace)), None)

    def _batch(self, namespace: str | None, checkpoint_id: str | None, before: str | None) -> tuple[Parts, list[Root]]:
        if namespace is None:
            batch = sorted(self._thread.scan(roots.ROOT, page_size=MOST_KEYS), key=lambda root: root.id, reverse=True)
        elif checkpoint_id:
            batch = [root] if (root := self._find(namespace, checkpoint_id)) else []
        else:
            end = roots.checkpoint_key(namespace, before) if before else ""
            batch = list(islice(self._thread.scan(roots.namespace_prefix(namespace), end, 3 * _BATCH), _BATCH))
        wanted = [root for root in batch if checkpoint_id in (None, root.id) and (not before or root.id < before)]
        return self._thread.parts, wanted

    def _load_if_it_matches(self, listed: Root, parts: Parts, filter: Mapping[str, Any]) -> CheckpointTuple | None:
        # If the cache has been emptied since the checkpoint was listed, the checkpoint may be gone.
        root = listed if parts is self._thread.parts else self._thread.find(listed.key)
        if root is None:
            return None
        metadata = self.metadata(root) if filter else {}
        return self._load(root) if all(metadata.get(key) == value for key, value in filter.items()) else None

    def _others(self, root: Root) -> list[dict[str, Any]]:
        if not root.others:
            return [{}, {}]
        self._thread.fetch(root.others)
        return list(self._thread.parts.load(root.others, self._serde))

    def _load(self, root: Root) -> CheckpointTuple:
        thread = self._thread
        thread.fetch([root.others, list(root.values.values()), [write.value for write in root.writes]])
        load = partial(thread.parts.load, serde=self._serde)
        values = {channel: load(tree) for channel, tree in root.values.items()}
        writes = [(write.task_id, write.channel, load(write.value)) for write in root.writes]
        fields, metadata = self._others(root)
        return CheckpointTuple(
            config_of(thread, root.namespace, root.id),
            cast(Checkpoint, root.fields | fields | {"id": root.id, "channel_values": values}),
            cast(CheckpointMetadata, root.own_metadata | metadata),
            config_of(thread, root.namespace, root.parent_id) if root.parent_id else None,
            writes,
        )
