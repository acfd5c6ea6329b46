"""Removes checkpoints with the parts that only they need, and copies threads."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace

from custody.adapters._checkpoints import history, roots
from custody.adapters._checkpoints.draft import Draft
from custody.adapters._checkpoints.parts import PART, references
from custody.adapters._checkpoints.roots import DELTA_COUNTERS, ROOT, Root
from custody.adapters._checkpoints.thread import Thread
from custody.adapters._checkpoints.tree import pack, unpack
from custody.journal.v1.state_pb2 import ReadStateRequest, StatePut, StateRecord


def all_but_latest(found: list[Root]) -> list[Root]:
    latest = {root.namespace: root for root in reversed(found)}
    return [root for root in found if root is not latest[root.namespace]]


def remove(thread: Thread, choose: Callable[[list[Root]], list[Root]], *, always_sweep: bool) -> None:
    """`choose` gets every checkpoint, the latest of each namespace first, and returns those to remove."""
    has_begun = always_sweep

    def work() -> None:
        nonlocal has_begun
        records = list(thread.records(ReadStateRequest(key_prefix=ROOT, backwards=True)))
        found = {root.key: root for root in roots.gather(records)}
        doomed = {root.key for root in choose(list(found.values()))}
        has_begun |= bool(doomed)
        if not has_begun or not thread.generation:
            return
        _keep_histories(thread, found, doomed)
        # Writes with no checkpoint stay only if it may still be on its way.
        latest = {key.partition(" ")[0]: key for key in reversed(found)}
        owners = {roots.owner_key(record.key) for record in records}
        doomed |= {key for key in owners - found.keys() if key < latest.get(key.partition(" ")[0], "")}
        generation = thread.delete([it.key for it in records if roots.owner_key(it.key) in doomed], renew=True)
        # From here on, a writer can reuse only what a surviving root needs, or a part that is newer than this.
        records = list(thread.records(ReadStateRequest()))
        needed = _needed(records)
        unused = [it for it in records if it.key.startswith(PART) and it.key not in needed and it.version < generation]
        thread.delete([record.key for record in unused], renew=False)

    thread.run(work)


def copy(source: Thread, target: Thread) -> None:
    # The target's basis is read first, so that a retraction after the source is read fails the write.
    target.run(lambda: list(target.records(ReadStateRequest(page_size=1, keys=[ROOT]))))
    basis = target.lineage.current
    records = source.run(lambda: list(source.records(ReadStateRequest())))
    needed = _needed(records)
    wanted = [it for it in records if it.key in needed] + [it for it in records if it.key.startswith(ROOT)]
    for record in wanted:
        record.ClearField("version")
        record.ClearField("expire_time")
    puts = [StatePut(record=record, keep_existing=record.key in needed) for record in wanted]
    if puts:
        target.run(lambda: target.write(Draft(target.parts), puts, basis))


def _keep_histories(thread: Thread, found: dict[str, Root], doomed: set[str]) -> None:
    """Gives each checkpoint that is about to lose its parent what its DeltaChannels need of its ancestors."""
    for root in found.values():
        if root.key in doomed or roots.checkpoint_key(root.namespace, root.parent_id or "") not in doomed:
            continue
        if channels := (root.own_metadata.get(DELTA_COUNTERS) or {}).keys() - root.values.keys():
            histories = history.collect(thread, root, channels, found.get)
            draft = Draft(thread.parts)
            past = {channel: draft.tree(unpack(pack(plain)), "") for channel, plain in histories.items()}
            thread.write(draft, [replace(root, past=past).put()], thread.lineage.current)


def _needed(records: Iterable[StateRecord]) -> set[str]:
    """Returns the keys of the parts that the roots among these records lead to."""
    texts = {record.key: record.text for record in records}
    needed: set[str] = set()
    pending = [key for key in texts if key.startswith(ROOT)]
    while pending:
        if text := texts.get(pending.pop()):
            found = set(references(json.loads(text))) - needed
            needed |= found
            pending += found
    return needed
