"""A LangGraph store whose items are keyed memories."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile

import grpc
from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
)

from custody import Caller, CustodyError
from custody.adapters._matching import check_labels, namespace_matches, value_matches
from custody.adapters._records import to_item, to_key, to_memory, to_value
from custody.retrieval.v1 import memories_pb2 as pb
from custody.retrieval.v1.memories_pb2_grpc import MemoryServiceStub
from custody.retrieval.v1.memory_pb2 import Memory, MemoryFilter, MemoryScope
from custody.retrieval.v1.search_pb2 import Hit, WaitUntilSearchableRequest
from custody.retrieval.v1.search_pb2_grpc import SearchServiceStub

_MOST_HITS = 100
_MOST_IDS = 1000
_VECTOR_WAIT_SECONDS = 5

# An item's memory, and its score if a query ranked it.
_Found = tuple[Memory, float | None]


class MemoryStore(BaseStore):
    """The items of one scope: a project's keyed memories, or with no `project_id` the member's own.

    A value loses its credentials, and a namespace or a key that holds one is refused.

    Of `index`, only `fields` is used, since Custody embeds with the tenant's model. With `index`, a query's results end
    with the items that have nothing indexed, as in LangGraph's `InMemoryStore`. Without it, they are left out.

    Without `ttl`, a read extends an item's life only if it passes `refresh_ttl=True`.
    """

    supports_ttl = True

    def __init__(
        self,
        caller: Caller,
        *,
        project_id: str | None = None,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        self.index_config = index
        self.ttl_config = TTLConfig(refresh_on_read=False) if ttl is None else ttl
        self._memories = MemoryServiceStub(caller)
        self._scope = MemoryScope(own=True) if project_id is None else MemoryScope(project_id=project_id)
        self._index = SearchServiceStub(caller)
        # Each put makes a new object, so that threads can tell without a lock whether a wait covered the latest.
        self._last_put = self._awaited_put = object()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Checks every operation, and then runs them one by one. Those before a failure are not undone."""
        ops = list(ops)
        for op in ops:
            check_labels(op)
            if isinstance(op, PutOp) and op.value is not None and op.ttl is not None and op.ttl <= 0:
                raise ValueError("ttl must be more than zero minutes, or None")
        return [self._do(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _do(self, op: Op) -> Result:
        match op:
            case GetOp():
                return self._get(op)
            case SearchOp():
                return self._search(op)
            case ListNamespacesOp():
                return self._namespaces(op)
            case PutOp(value=None):
                self._memories.DeleteMemory(pb.DeleteMemoryRequest(scope=self._scope, key=to_key(op)))
            case PutOp():
                self._put(op)
        return None

    def _get(self, get: GetOp) -> SearchItem | None:
        try:
            memory = self._memories.GetMemory(pb.GetMemoryRequest(scope=self._scope, key=to_key(get))).memory
        except CustodyError as error:
            if error.reason == "MEMORY_NOT_FOUND":
                return None
            raise
        if get.refresh_ttl:
            self._renew([memory])
        return to_item(memory)

    def _put(self, put: PutOp) -> None:
        memory = to_memory(put, self.index_config.get("fields") if self.index_config else None)
        try:
            self._memories.SaveMemory(pb.SaveMemoryRequest(scope=self._scope, memory=memory))
        except CustodyError as error:
            if error.metadata.get("field") == "memory.key":
                raise ValueError(error.details()) from error
            raise
        self._last_put = object()

    def _search(self, search: SearchOp) -> list[SearchItem]:
        end = search.offset + search.limit
        found: Iterable[_Found]
        if search.query and search.query.strip():
            found = self._best(search, end)
        else:
            found = ((memory, None) for memory in self._passing(search))
        page = list(islice(found, search.offset, end))
        if search.refresh_ttl:
            self._renew([memory for memory, _ in page])
        return [to_item(memory, score) for memory, score in page]

    def _best(self, search: SearchOp, count: int) -> list[_Found]:
        """Ranks the items that pass the filter. It returns at least the best `count`, if there are so many."""
        self._wait_for_vectors()
        first = self._rank(search, _MOST_HITS if search.filter else count)
        if len(found := _scored(first, search)) >= count:
            return found
        # The best hits were too few, so the other items that pass the filter are ranked by their ids.
        seen = {hit.memory.id for hit in first}
        rest = {memory.id: memory for memory in self._passing(search) if memory.id not in seen}
        hits = list(first)
        for ids in _in_parts([memory.id for memory in rest.values() if not memory.unsearched]):
            unranked, wanted = set(ids), count
            while unranked and wanted > 0 and (more := self._rank(search, wanted, unranked)):
                hits += more
                unranked -= {hit.memory.id for hit in more}
                wanted -= len(more)
        found = _scored(hits, search)
        if self.index_config is not None:
            ranked = {hit.memory.id for hit in hits}
            found += ((memory, None) for memory in rest.values() if memory.id not in ranked)
        return found

    def _passing(self, search: SearchOp) -> Iterator[Memory]:
        return (memory for memory in self._list(search.namespace_prefix) if _passes(memory, search))

    def _rank(self, search: SearchOp, count: int, ids: Iterable[str] = ()) -> Sequence[Hit]:
        request = pb.SearchMemoriesRequest(
            scope=self._scope,
            query=search.query or "",
            filter=MemoryFilter(keyed=True, namespace_prefix=search.namespace_prefix, memory_ids=ids),
            limit=min(count, _MOST_HITS),
            absolute_scores=True,
        )
        return self._memories.SearchMemories(request).hits

    def _wait_for_vectors(self) -> None:
        """Waits for the vectors of what this store has just put. If they are late, queries find it by keyword."""
        if (put := self._last_put) is not self._awaited_put:
            with suppress(CustodyError):
                request = WaitUntilSearchableRequest(memory_scope=self._scope)
                self._index.WaitUntilSearchable(request, timeout=_VECTOR_WAIT_SECONDS)
            self._awaited_put = put

    def _renew(self, memories: list[Memory]) -> None:
        for ids in _in_parts([memory.id for memory in memories if memory.HasField("ttl")]):
            try:
                self._memories.RenewMemories(pb.RenewMemoriesRequest(scope=self._scope, memory_ids=ids))
            except CustodyError as error:
                # A worker that may only read the scope still gets its answer.
                if error.code() not in (grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.FAILED_PRECONDITION):
                    raise

    def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        conditions = op.match_conditions or ()
        prefix = next((condition.path for condition in conditions if condition.match_type == "prefix"), ())
        every = {tuple(memory.key.namespace) for memory in self._list(takewhile(lambda label: label != "*", prefix))}
        matching = (each for each in every if all(namespace_matches(each, condition) for condition in conditions))
        return sorted({each[: op.max_depth] for each in matching})[op.offset : op.offset + op.limit]

    def _list(self, prefix: Iterable[str]) -> Iterator[Memory]:
        request = pb.ListMemoriesRequest(scope=self._scope, filter=MemoryFilter(keyed=True, namespace_prefix=prefix))
        while True:
            page = self._memories.ListMemories(request)
            yield from page.memories
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token


def _passes(memory: Memory, search: SearchOp) -> bool:
    return not search.filter or value_matches(to_value(memory), search.filter)


def _scored(hits: Iterable[Hit], search: SearchOp) -> list[_Found]:
    """Returns the hits that pass the filter, best first. An unindexed item of release 0.1.0 can be among the hits."""
    wanted = (hit for hit in hits if not hit.memory.unsearched and _passes(hit.memory, search))
    return [(hit.memory, hit.score) for hit in sorted(wanted, key=lambda hit: -hit.score)]


def _in_parts(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + _MOST_IDS] for start in range(0, len(ids), _MOST_IDS))
