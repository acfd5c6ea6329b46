"""One thread's records, read and written under one basis and one generation."""

import json
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from custody import CustodyError
from custody.adapters import BlockDropped
from custody.adapters._checkpoints import pieces, roots
from custody.adapters._checkpoints.draft import Draft
from custody.adapters._checkpoints.lineage import Basis, Lineage
from custody.adapters._checkpoints.parts import Parts
from custody.adapters._checkpoints.roots import Root
from custody.adapters._checkpoints.space import MOST_KEYS, Changed, Space, batches
from custody.adapters._checkpoints.tree import Tree
from custody.journal.v1 import state_pb2 as pb

T = TypeVar("T")

MARK, GENERATION, EXACT_ID = "!", "!g", "!n "

_TRIES = 10
_MOST_RECENT = 32
_CAUSES = {
    pb.DROP_CAUSE_NEEDS_REDACTION: "it holds something that the tenant redacts",
    pb.DROP_CAUSE_TENANT_REFUSES: "the tenant refuses such blocks",
}


class Thread:
    """Use its other methods only within `run`."""

    def __init__(self, space: Space, thread_id: str, announce: Callable[[], object] | None) -> None:
        """`announce` is called before the first write, and again if the thread may have been deleted since."""
        self.space, self.id, self._announce = space, thread_id, announce
        self.lineage = Lineage()
        self.lock = threading.RLock()
        self._drops: list[str] = []
        self.forget()

    def forget(self) -> None:
        """Empties the cache."""
        self.parts = Parts()
        self.generation: int | None = None
        self._recent: dict[str, Root] = {}
        self._is_announced = False

    def run(self, work: Callable[[], T]) -> T:
        """Does the work alone, and starts it again if the thread is pruned or emptied meanwhile."""
        with self.lock:
            result = self._retry(work)
            drops, self._drops = self._drops, []
        for cause in drops:
            warnings.warn(f"a provider's block was not stored, because {cause}", BlockDropped, stacklevel=2)
        return result

    def records(self, request: pb.ReadStateRequest) -> Iterator[pb.StateRecord]:
        for page in self.space.pages(request):
            if self.lineage.observe(page.basis):
                raise Changed
            yield from page.records

    def scan(self, prefix: str, before: str = "", page_size: int = 4) -> Iterator[Root]:
        """Yields checkpoints in descending order of key. The pages grow, since most callers want only the first."""
        return roots.gather(self._backwards(prefix, before, page_size))

    def find(self, key: str) -> Root | None:
        return next((root for root in self.scan(key, page_size=MOST_KEYS) if root.key == key), None)

    def fetch(self, trees: Tree) -> None:
        self.parts.fetch(trees, self._read_keys)

    def remember(self, root: Root) -> None:
        """Notes a checkpoint that a run may go on from. Its parts must be known to the cache."""
        self.lineage.note(root.key, self.lineage.current)
        self._recent[root.key] = root
        if len(self._recent) > _MOST_RECENT:
            del self._recent[next(iter(self._recent))]

    def parent(self, key: str) -> Root | None:
        """Returns a checkpoint, and makes sure that the cache knows its parts, for the next one to reuse."""
        root = self._recent.get(key)
        if root is None and (root := self.find(key)):
            self.fetch(list(root.values.values()))
        return root

    def write(self, draft: Draft, puts: Sequence[pb.StatePut], basis: Basis) -> None:
        if self._announce and not self._is_announced:
            self._announce()
            self._is_announced = True
        changed: set[str] = set()
        for batch in batches([*(pb.StatePut(record=record) for record in draft.records), *puts]):
            response = self._send(batch, [], basis, renew=False)
            changed.update(response.redacted_keys)
            self._drops += [_CAUSES.get(drop.cause, "the server dropped it") for drop in response.dropped]
        self._drops += ["it is too large"] * draft.oversized_blocks
        self.parts.keys.update(draft.keys)
        for record in draft.records:
            # The others are read when they are needed: only the server knows their text, or when they expire.
            if record.HasField("text") and record.key not in changed:
                self.parts.add(record)

    def delete(self, keys: Sequence[str], *, renew: bool) -> int:
        """Returns the generation, which is a new one if `renew` is set."""
        for at in range(0, len(keys), MOST_KEYS):
            self._send([], keys[at : at + MOST_KEYS], self.lineage.current, renew=renew)
        if renew and not keys:
            self._send([], [], self.lineage.current, renew=True)
        self.parts, self._recent = Parts(), {}
        return self.generation or 0

    def _retry(self, work: Callable[[], T]) -> T:
        for _ in range(_TRIES):
            try:
                if self.generation is None:
                    [page] = self.space.pages(pb.ReadStateRequest(keys=[GENERATION]))
                    self.lineage.observe(page.basis)
                    self.generation = page.records[0].version if page.records else 0
                return work()
            except Changed:
                self.forget()
            except CustodyError as error:
                self.forget()
                if error.reason != "VERSION_STALE":
                    raise
        raise RuntimeError("the thread keeps changing, or some of its records were deleted by other means")

    def _send(self, puts: list[pb.StatePut], delete: Sequence[str], basis: Basis, renew: bool) -> pb.WriteStateResponse:
        is_new = not self.generation
        text = json.dumps(next(pieces.cut(self.id)) if is_new or renew else "")
        record = pb.StateRecord(key=GENERATION, text=text)
        fence = pb.StatePut(record=record, expected_version=self.generation, keep_existing=not renew)
        response = self.space.write([fence, *puts], basis.value, delete)
        self.lineage.confirm(response.basis)
        if is_new or renew:
            self.generation = response.version
        if is_new and GENERATION in response.redacted_keys:
            # A key is never redacted. It is refused if it holds a credential, and then lists show the redacted id.
            with suppress(CustodyError, UnicodeError):
                exact = pb.StateRecord(key=EXACT_ID + self.id, text="{}")
                self.space.write([pb.StatePut(record=exact)], response.basis)
        return response

    def _backwards(self, prefix: str, before: str, page_size: int) -> Iterator[pb.StateRecord]:
        while True:
            request = pb.ReadStateRequest(key_prefix=prefix, before_key=before, backwards=True, page_size=page_size)
            page = next(self.space.pages(request))
            if self.lineage.observe(page.basis):
                raise Changed
            yield from page.records
            if not page.next_page_token:
                return
            before, page_size = page.records[-1].key, min(page_size * 8, MOST_KEYS)

    def _read_keys(self, keys: list[str]) -> Iterator[pb.StateRecord]:
        for at in range(0, len(keys), MOST_KEYS):
            yield from self.records(pb.ReadStateRequest(keys=keys[at : at + MOST_KEYS]))
