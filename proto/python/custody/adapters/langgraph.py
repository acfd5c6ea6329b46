"""A LangGraph store whose items are memories."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice

from google.protobuf.field_mask_pb2 import FieldMask
from langgraph.store.base import BaseStore, GetOp, ListNamespacesOp, Op, PutOp, Result, SearchItem, SearchOp

from custody import Caller, CustodyError
from custody.adapters._matching import namespace_matches, value_matches
from custody.adapters._records import SEARCHABLE, address, to_item, to_memory, under
from custody.retrieval.v1 import memories_pb2 as pb
from custody.retrieval.v1.memories_pb2_grpc import MemoryServiceStub
from custody.retrieval.v1.memory_pb2 import Memory, MemoryFilter, MemoryScope
from custody.retrieval.v1.search_pb2 import WaitUntilSearchableRequest
from custody.retrieval.v1.search_pb2_grpc import SearchServiceStub

_MOST_HITS = 100
_VECTOR_WAIT_SECONDS = 5


class MemoryStore(BaseStore):
    """The items of one scope: a project's memories, or with no `project_id` the member's own.

    Values are redacted as any memory is. A namespace or a key that redaction would change is refused.
    """

    supports_ttl = True

    def __init__(self, caller: Caller, *, project_id: str | None = None) -> None:
        self._memories = MemoryServiceStub(caller)
        self._scope = MemoryScope(own=True) if project_id is None else MemoryScope(project_id=project_id)
        self._index = SearchServiceStub(caller)
        self._has_written = False

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Runs the operations one by one. Those before a failure are not undone."""
        return [self._do(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _do(self, op: Op) -> Result:
        match op:
            case GetOp():
                copies = self._copies(op.namespace, op.key)
                return to_item(copies[-1]) if copies else None
            case SearchOp():
                return self._search(op)
            case ListNamespacesOp():
                return self._namespaces(op)
            case PutOp(value=None):
                self._delete(self._copies(op.namespace, op.key))
            case PutOp(ttl=int() | float() as ttl) if ttl <= 0:
                raise ValueError("ttl must be more than zero minutes, or None")
            case PutOp():
                while not self._put(op):
                    pass
        return None

    def _put(self, put: PutOp) -> bool:
        """Returns False if another writer came between the read and the write."""
        memory = to_memory(put)
        if not (copies := self._copies(put.namespace, put.key)):
            self._create(put, memory)
            self._has_written = True
            return True
        memory.id, memory.version = copies[-1].id, copies[-1].version
        mask = FieldMask(paths=["text", "metadata", "expire_time"])
        try:
            self._memories.UpdateMemory(pb.UpdateMemoryRequest(scope=self._scope, memory=memory, update_mask=mask))
        except CustodyError as error:
            if error.reason in ("VERSION_STALE", "MEMORY_NOT_FOUND"):
                return False
            raise
        self._has_written = True
        self._delete(copies[:-1])
        return True

    def _create(self, put: PutOp, memory: Memory) -> None:
        saved = self._memories.SaveMemory(pb.SaveMemoryRequest(scope=self._scope, memory=memory)).memory
        if saved.metadata != memory.metadata:
            # Two names that are redacted to the same text would become one item.
            self._delete([saved])
            raise ValueError("the tenant's redaction changes this namespace or key; use an opaque id, such as a UUID")
        # Nothing makes a name unique, so writers who both found none each save one. All agree on which stays.
        self._delete(self._copies(put.namespace, put.key)[:-1])

    def _wait_for_vectors(self) -> None:
        """Waits for the vectors of what this store has just put. If they are late, queries find it by keyword."""
        if self._has_written:
            self._has_written = False
            with suppress(CustodyError):
                request = WaitUntilSearchableRequest(memory_scope=self._scope)
                self._index.WaitUntilSearchable(request, timeout=_VECTOR_WAIT_SECONDS)

    def _search(self, search: SearchOp) -> list[SearchItem]:
        metadata, end = under(search.namespace_prefix), search.offset + search.limit
        if search.query:
            self._wait_for_vectors()
            request = pb.SearchMemoriesRequest(
                scope=self._scope,
                query=search.query,
                filter=MemoryFilter(metadata=metadata | SEARCHABLE),
                limit=_MOST_HITS if search.filter else min(end, _MOST_HITS),
            )
            items = (to_item(hit.memory, hit.score) for hit in self._memories.SearchMemories(request).hits)
        else:
            items = (to_item(memory) for memory in self._list(metadata))
        matching = (item for item in items if value_matches(item.value, search.filter or {}))
        return list(islice(matching, search.offset, end))

    def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        every = {to_item(memory).namespace for memory in self._list(under(()))}
        matching = (each for each in every if all(namespace_matches(each, it) for it in op.match_conditions or ()))
        return sorted({each[: op.max_depth] for each in matching})[op.offset : op.offset + op.limit]

    def _copies(self, namespace: tuple[str, ...], key: str) -> list[Memory]:
        """Returns every memory that holds this item. The last is the current one."""
        copies = self._list(address(namespace, key))
        return sorted(copies, key=lambda memory: (memory.create_time.ToNanoseconds(), memory.id))

    def _list(self, metadata: Mapping[str, str]) -> Iterator[Memory]:
        request = pb.ListMemoriesRequest(scope=self._scope, filter=MemoryFilter(metadata=metadata))
        while True:
            page = self._memories.ListMemories(request)
            yield from page.memories
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def _delete(self, memories: list[Memory]) -> None:
        for memory in memories:
            self._memories.DeleteMemory(pb.DeleteMemoryRequest(scope=self._scope, memory_id=memory.id))
