"""What a DeltaChannel needs of a checkpoint's ancestors: its last stored value, and each write since."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from custody.adapters._checkpoints.roots import Root, checkpoint_key
from custody.adapters._checkpoints.thread import Thread
from custody.adapters._checkpoints.tree import Tree, only


@dataclass
class _Trail:
    writes: list[tuple[str, Tree]] = field(default_factory=list)
    """Task ids and values, newest first."""
    seed: list[Tree] = field(default_factory=list)
    past: Tree = None


def collect(
    thread: Thread, start: Root, channels: Iterable[str], find: Callable[[str], Root | None]
) -> dict[str, list[Any]]:
    """Returns, for each channel, the plain value `[seeds, writes]`. `Root.past` holds the same.

    There is one seed or none, and each write is `[task_id, value]`. A value is under its channel's name, for redaction.
    """
    trails = {channel: _Trail() for channel in channels}
    remaining, visited = dict(trails), {start.key}
    root: Root | None = start
    while root and remaining:
        for channel in remaining.keys() & root.past.keys():
            remaining.pop(channel).past = root.past[channel]
        key = checkpoint_key(root.namespace, root.parent_id) if root.parent_id and remaining else None
        if root := find(key) if key and key not in visited else None:
            visited.add(root.key)
            for write in reversed(root.writes):
                if write.channel in remaining:
                    remaining[write.channel].writes.append((write.task_id, write.value))
            for channel in remaining.keys() & root.values.keys():
                remaining.pop(channel).seed = [root.values[channel]]

    thread.fetch([[trail.past, trail.seed, [tree for _, tree in trail.writes]] for trail in trails.values()])
    plain, found = thread.parts.plain, {}
    for channel, trail in trails.items():
        seeds, earlier = plain(trail.past) if trail.past else ([{channel: plain(seed)} for seed in trail.seed], [])
        later = [[task_id, {channel: plain(tree)}] for task_id, tree in reversed(trail.writes)]
        found[channel] = [seeds, [*earlier, *later]]
    return found


def for_langgraph(channel: str, loaded: list[Any]) -> Any:
    seeds, writes = loaded
    history = {"writes": [(task_id, channel, only(value)) for task_id, value in writes]}
    return history | {"seed": only(seeds[0])} if seeds else history
