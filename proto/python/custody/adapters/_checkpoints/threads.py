"""Finds where each thread is kept, and bounds what a saver remembers of them."""

import json
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import partial

import grpc

from custody import Caller, CustodyError
from custody.adapters._checkpoints import names
from custody.adapters._checkpoints.space import Space
from custody.adapters._checkpoints.thread import EXACT_ID, GENERATION, MARK, Thread
from custody.journal.v1 import state_pb2 as pb
from custody.journal.v1.state_pb2_grpc import StateServiceStub

_PREFIX = "langgraph/"
_TIE = "!t"
_MOST_THREADS = 10_000
_MOST_WARM = 256
_MOST_BYTES = 64 << 20
_OUT_OF_REACH = ("CONVERSATION_NOT_FOUND", "NOT_GRANTED")


class Threads:
    """A thread's space is named by a digest of its id, so any string will do.

    Some of LangGraph's calls give only a thread's id. So when a saver that has no conversation of its own stores a
    thread in one, it notes that in the member's private space of the same name.
    """

    def __init__(self, caller: Caller, conversation_id: str | None) -> None:
        self.conversation_id = conversation_id
        self._stub = StateServiceStub(caller)
        self._lock = threading.Lock()
        self._threads: OrderedDict[tuple[str, str], Thread] = OrderedDict()
        self._warm: OrderedDict[Thread, None] = OrderedDict()
        self._homes: OrderedDict[str, str] = OrderedDict()
        self._last_named: OrderedDict[str, str] = OrderedDict()

    def one(self, thread_id: str, conversation_id: str | None = None, *, is_subgraph: bool = False) -> Thread:
        if self.conversation_id and conversation_id not in (None, self.conversation_id):
            raise ValueError("the config names another conversation than the saver's")
        if named := self.conversation_id or conversation_id:
            self._keep(self._last_named, thread_id, named)
            return self.at(named, thread_id)
        home = self._homes.get(thread_id)
        if home == "" and not self.at(home, thread_id).generation:
            home = None  # It had no records, and may have been tied since.
        if home is None and is_subgraph:
            # LangGraph leaves the caller's config behind when it reads a subgraph's state.
            home = self._last_named.get(thread_id)
        if home is None:
            found = self._places(thread_id)
            if len(found) > 1 and found[0]:
                raise ValueError("several conversations have a thread with this id; give a conversation_id")
            home = found[0] if found else ""
            self._keep(self._homes, thread_id, home)
        return self.at(home, thread_id)

    def named(self, thread_id: str) -> list[Thread]:
        """Returns every thread that has this id."""
        places = [self.conversation_id] if self.conversation_id else self._places(thread_id)
        return [self.at(place, thread_id) for place in places]

    def every(self, conversation_id: str | None = None) -> Iterator[Thread]:
        here = self.conversation_id or conversation_id or ""
        request = pb.ListStateSpacesRequest(conversation_id=here, name_prefix=_PREFIX)
        while True:
            page = self._stub.ListStateSpaces(request)
            for space in page.spaces:
                yield from self._listed(here, space.name)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def delete(self, thread_id: str) -> None:
        threads = [thread for thread in self.named(thread_id) if thread.space.address.conversation_id]
        if not self.conversation_id:
            # This goes last, since it says where the others are.
            threads.append(self.at("", thread_id))
        for thread in threads:
            with thread.lock:
                thread.space.delete()
                thread.forget()
                thread.lineage.end_run()

    def target_of_copy(self, source: Thread, thread_id: str) -> Thread:
        """Never leads from a conversation to a private thread, which its retractions would not reach."""
        target, tie = self.one(thread_id), source.space.address.conversation_id
        if not tie or target.space.address.conversation_id:
            return target
        if self._places(thread_id):
            raise ValueError("a thread that is tied to a conversation cannot be copied into a private one")
        self._keep(self._homes, thread_id, tie)
        return self.at(tie, thread_id)

    def at(self, conversation_id: str, thread_id: str, name: str = "") -> Thread:
        key = conversation_id, name or _name(thread_id)
        with self._lock:
            thread = self._threads.pop(key, None)
            if thread is None:
                thread = Thread(Space(self._stub, *key), thread_id, self._tie(*key))
            elif not name:
                thread.id = thread_id
            self._threads[key] = thread
            if len(self._threads) > _MOST_THREADS:
                self._threads.popitem(last=False)
            self._warm[thread] = None
            self._warm.move_to_end(thread)
            self._trim()
        return thread

    def _trim(self) -> None:
        """Empties the caches that were used longest ago. The latest may be four times as large as all the others."""
        *others, latest = self._warm
        size = sum(thread.parts.size for thread in others)
        for thread in others:
            if size <= _MOST_BYTES and len(self._warm) <= _MOST_WARM:
                break
            size -= thread.parts.size
            if _forget_if_idle(thread):
                del self._warm[thread]
        if latest.parts.size > 4 * _MOST_BYTES:
            _forget_if_idle(latest)

    def _keep(self, memory: OrderedDict[str, str], thread_id: str, conversation_id: str) -> None:
        with self._lock:
            memory[thread_id] = conversation_id
            memory.move_to_end(thread_id)
            if len(memory) > _MOST_THREADS:
                memory.popitem(last=False)

    def _places(self, thread_id: str) -> list[str]:
        """Returns the conversations that a thread is tied to, after "" if there is a private one."""
        name = _name(thread_id)
        marks = self._marks("", name)
        tied = [key.removeprefix(_TIE) for key in marks if key.startswith(_TIE)]
        if names.UUID.fullmatch(thread_id) and thread_id not in tied:
            tied.append(thread_id)
        private = [""] if GENERATION in marks else []
        return private + [place for place in tied if self._reachable_marks(place, name) is not None]

    def _listed(self, here: str, name: str) -> Iterator[Thread]:
        marks = self._marks(here, name)
        found = {here: marks}
        for place in (key.removeprefix(_TIE) for key in marks if key.startswith(_TIE) and not here):
            # For a claim, the private space is the one in its conversation.
            if (theirs := self._reachable_marks(place, name)) and theirs != marks:
                found[place] = theirs
        for place, marks in found.items():
            if GENERATION in marks:
                exact = (key.removeprefix(EXACT_ID) for key in marks if key.startswith(EXACT_ID))
                yield self.at(place, next(exact, json.loads(marks[GENERATION])), name)

    def _marks(self, conversation_id: str, name: str) -> dict[str, str]:
        pages = Space(self._stub, conversation_id, name).pages(pb.ReadStateRequest(key_prefix=MARK))
        return {record.key: record.text for page in pages for record in page.records}

    def _reachable_marks(self, conversation_id: str, name: str) -> dict[str, str] | None:
        try:
            return self._marks(conversation_id, name)
        except CustodyError as error:
            if error.reason in _OUT_OF_REACH or error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                return None
            raise

    def _tie(self, conversation_id: str, name: str) -> Callable[[], object] | None:
        if self.conversation_id or not conversation_id:
            return None
        note = pb.StatePut(record=pb.StateRecord(key=_TIE + conversation_id, text="{}"), keep_existing=True)
        return partial(Space(self._stub, "", name).write, [note], "")


def _name(thread_id: str) -> str:
    return _PREFIX + names.short_name(thread_id, 32)


def _forget_if_idle(thread: Thread) -> bool:
    if not thread.lock.acquire(blocking=False):
        return False
    thread.forget()
    thread.lock.release()
    return True
