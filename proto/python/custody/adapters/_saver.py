"""A LangGraph checkpointer over a member's private state."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from custody import Caller
from custody.adapters._checkpoints import upkeep
from custody.adapters._checkpoints.lineage import TooEarly, in_thread
from custody.adapters._checkpoints.reading import Reader, config_of
from custody.adapters._checkpoints.roots import Root
from custody.adapters._checkpoints.thread import Thread
from custody.adapters._checkpoints.threads import Threads
from custody.adapters._checkpoints.writing import Writer, outer_keys

Roots = list[Root]

_PAUSE_SECONDS = 0.02


class CustodySaver(BaseCheckpointSaver[int]):
    """Keeps the threads of one member, or of a claim's member. Threads and event loops may share one.

    A thread is tied to a conversation by `conversation_id`, given here or in the config's `configurable`, or by having
    the conversation's id as its own. Any other is private to the member, and a claim's is in its run's conversation.
    `serde` decides which classes may be loaded.
    """

    def __init__(
        self, caller: Caller, *, conversation_id: str | None = None, serde: JsonPlusSerializer | None = None
    ) -> None:
        if serde is not None and not isinstance(serde, JsonPlusSerializer):
            raise TypeError("serde must be a JsonPlusSerializer, since redaction has to read what is stored")
        super().__init__(serde=serde)
        self._threads = Threads(caller, conversation_id or None)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        reader = Reader(self._thread(config), self.serde)
        return reader.get(_namespace(config), get_checkpoint_id(config), is_nested=bool(outer_keys(config)))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Yields each thread's checkpoints, newest first. With no `thread_id`, it goes through all the threads."""
        names = (config or {}).get("configurable", {})
        if config and "thread_id" in names:
            threads = iter([self._thread(config)])
        else:
            threads = self._threads.every(_conversation(names))
        namespace, checkpoint_id = names.get("checkpoint_ns"), names.get("checkpoint_id") or None
        end = get_checkpoint_id(before) if before else None
        found = (Reader(thread, self.serde).search(namespace, checkpoint_id, end, filter or {}) for thread in threads)
        yield from islice(chain.from_iterable(found), None if limit is None else max(limit, 0))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread = self._writer(config).put(checkpoint, get_checkpoint_metadata(config, metadata), new_versions)
        return config_of(thread, _namespace(config), checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        writer = self._writer(config)
        while True:
            try:
                return writer.put_writes(writes, task_id, task_path)
            except TooEarly:
                time.sleep(_PAUSE_SECONDS)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        reader = Reader(self._thread(config), self.serde)
        return reader.histories(_namespace(config), get_checkpoint_id(config), channels) if channels else {}

    def delete_thread(self, thread_id: str) -> None:
        self._threads.delete(str(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Reads every thread that the saver reaches, since a run's id does not say where it ran."""
        runs = set(map(str, run_ids)) - {""}

        def of_runs(reader: Reader, found: Roots) -> Roots:
            return [root for root in found if str(reader.metadata(root).get("run_id", "")) in runs]

        for thread in self._threads.every() if runs else ():
            upkeep.remove(thread, partial(of_runs, Reader(thread, self.serde)), always_sweep=False)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """A copy of a thread that is tied to a conversation is tied to it too, unless it has one of its own."""
        source = self._threads.one(str(source_thread_id))
        upkeep.copy(source, self._threads.target_of_copy(source, str(target_thread_id)))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in ("keep_latest", "delete"):
            raise ValueError('strategy must be "keep_latest" or "delete"')
        for thread_id in map(str, thread_ids):
            if strategy == "delete":
                self._threads.delete(thread_id)
            else:
                for thread in self._threads.named(thread_id):
                    upkeep.remove(thread, upkeep.all_but_latest, always_sweep=True)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await in_thread(partial(self.get_tuple, config))

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while item := await asyncio.to_thread(lambda: next(found, None)):
            yield item

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        writer = self._writer(config)
        while True:
            try:
                return await asyncio.to_thread(writer.put_writes, writes, task_id, task_path)
            except TooEarly:
                # This waits outside the pool of threads, which the awaited checkpoint needs too.
                await asyncio.sleep(_PAUSE_SECONDS)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await asyncio.to_thread(self.get_delta_channel_history, config=config, channels=channels)

    async def adelete_thread(self, thread_id: str) -> None:
        await in_thread(partial(self.delete_thread, thread_id))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await in_thread(partial(self.prune, thread_ids, strategy=strategy))

    def _thread(self, config: RunnableConfig) -> Thread:
        names = config["configurable"]
        return self._threads.one(str(names["thread_id"]), _conversation(names), is_subgraph=bool(_namespace(config)))

    def _writer(self, config: RunnableConfig) -> Writer:
        return Writer(config, partial(self._thread, config), self.serde)


def _namespace(config: RunnableConfig) -> str:
    return config["configurable"].get("checkpoint_ns") or ""


def _conversation(names: Mapping[str, Any]) -> str | None:
    return str(names["conversation_id"]) if names.get("conversation_id") else None
